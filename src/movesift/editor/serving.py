"""Serving the page of a result directory."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from movesift.api.editor import edit
from movesift.api.loading import load_result
from movesift.api.run_metadata import reopen_input
from movesift.api.saved_body_motion import SavedBodyMotion
from movesift.editor.bodies_page import BodiesPage
from movesift.editor.config import DEFAULT_EDITOR_CONFIG, EditorConfig
from movesift.editor.segment_page import SegmentPage
from movesift.editor.server import LoopbackServer
from movesift.editor.viewer import Page
from movesift.runtime.errors import MovesiftError
from movesift.runtime.executors import open_worker_pool

_PORT_LIMIT = 65000  # Leaves room for the search for a free port.


@contextmanager
def serve_editor(
    directory: Path,
    *,
    port: int = 0,
    input: Path | None = None,
    config: EditorConfig = DEFAULT_EDITOR_CONFIG,
) -> Iterator[Page]:
    """Serve a result at `page.viewer.server.url` for the duration of the `with` block.

    Args:
        port: The first port to try. With 0, the operating system chooses.
        input: The current path of the result's input, if it has moved.
    """
    if not 0 <= port < _PORT_LIMIT:
        raise MovesiftError(f"port is {port}. Give a number below {_PORT_LIMIT}, or 0 for any free port.")
    with ExitStack() as stack:

        def start_server() -> LoopbackServer:
            server = LoopbackServer(port)
            stack.callback(server.stop)
            return server

        page: Page
        if isinstance(result := load_result(directory), SavedBodyMotion):
            recording = reopen_input(result.recording, result.run.input, directory, input)
            workers = stack.enter_context(open_worker_pool(None))
            page = BodiesPage(start_server(), replace(result, recording=recording), workers, config)
        else:
            editor = stack.enter_context(edit(directory, input=input))
            page = SegmentPage(start_server(), editor, config)
        stack.callback(page.viewer.close)
        yield page
