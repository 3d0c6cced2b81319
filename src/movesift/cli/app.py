"""The entry point: the table of commands, and the translation of errors into exit statuses."""

import sys
from typing import NoReturn

from cyclopts import App, CycloptsError, Parameter

import movesift
from movesift.cli.commands.bodies import track_bodies
from movesift.cli.commands.count import count_objects
from movesift.cli.commands.edit import edit_result
from movesift.cli.commands.evaluate import evaluate_result
from movesift.cli.commands.info import describe_input
from movesift.cli.commands.packing import pack_result, unpack_frames
from movesift.cli.commands.segment import segment_recording
from movesift.cli.commands.simulation import run_demo, simulate_scene
from movesift.cli.console import print_status
from movesift.cli.startup import reduce_garbage_collection, tune_process
from movesift.runtime.errors import MovesiftError, is_out_of_memory
from movesift.runtime.precompilation import compile_on_idle_cores

_ERROR_STATUS = 2
_INTERRUPT_STATUS = 130
_JOBS_BY_COMMAND = {"segment": ("segment",), "bodies": ("bodies",), "demo": ("segment", "bodies")}

app = App(
    name="movesift",
    help="Segment moving objects and track rigid bodies in 3D recordings.",
    version=movesift.__version__,
    default_parameter=Parameter(negative=(), show_default=False),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)
app.command(segment_recording, name="segment")
app.command(track_bodies, name="bodies")
app.command(describe_input, name="info")
app.command(edit_result, name="edit")
app.command(count_objects, name="count")
app.command(pack_result, name="pack")
app.command(unpack_frames, name="unpack")
app.command(evaluate_result, name="evaluate")
app.command(simulate_scene, name="simulate")
app.command(run_demo, name="demo")


def main(arguments: list[str] | None = None) -> None:
    """Run a command. Bad input or usage ends with one message and exit status 2."""
    try:
        app(arguments, exit_on_error=False, print_error=False)
    except CycloptsError as error:
        _exit_with_message(f"{error} See movesift --help.")
    except MovesiftError as error:
        _exit_with_message(str(error))
    except Exception as error:
        if is_out_of_memory(error):
            _exit_with_message(
                "out of memory. Close other programs, or use fewer points: --max-range, --frames."
            )
        if not isinstance(error, OSError):
            raise
        cause = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        _exit_with_message(f"{cause}. Check the path, its permissions and the free space.")
    except KeyboardInterrupt:
        _exit_with_message("interrupted.", _INTERRUPT_STATUS)


def run() -> None:
    """Run `main` with process-wide optimisations. This is the console script."""
    jobs = _JOBS_BY_COMMAND.get(sys.argv[1], ()) if len(sys.argv) > 1 else ()
    with reduce_garbage_collection(), compile_on_idle_cores(jobs):
        if jobs:
            tune_process()
        main()


def _exit_with_message(message: str, status: int = _ERROR_STATUS) -> NoReturn:
    print_status(f"movesift: {message}")
    sys.exit(status)
