"""`python -m benchmarks.editor [--latency]`: the editor's latency, and the errors that ten edits remove."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import viser
from websockets.sync.client import connect

import movesift
from benchmarks.harness import print_table
from movesift import Bend, Brush, Flip, Lasso
from movesift.editor.serving import serve_editor
from movesift.editor.tools import Tool
from movesift.geometry.poses import transform_points
from tests.support.real_sets import load_into_memory
from tests.support.scripted_user import measure_answer_effect, run_scripted_user

SCENES_WITH_ERRORS = {  # Each is segmented by the paper's preset.
    "waving, and a sliding panel": {"scene": "waving"},
    "circle, 4% noise": {"scene": "circle", "noise": 4},
    "bridge, 2% noise": {"scene": "bridge", "noise": 2},
    "door": {"scene": "door", "frames": 100, "points": 9800},
}


def measure_error_reduction() -> Iterator[list[object]]:
    for name, options in SCENES_WITH_ERRORS.items():
        simulation = movesift.simulate(**options)
        result = movesift.segment(simulation.recording, preset="paper")
        is_truly_moving = np.concatenate(simulation.object_ids) > 0
        with movesift.edit(result) as editor:
            error_counts = run_scripted_user(editor, simulation.object_ids)
            masks = [np.concatenate(list(segmentation.moving)) for segmentation in (result, editor.result())]
        ious = [f"{(mask & is_truly_moving).sum() / (mask | is_truly_moving).sum():.3f}" for mask in masks]
        yield [name, *ious, f"{error_counts[0]:,}", f"{1 - error_counts[-1] / error_counts[0]:.1%}"]


def measure_answers(data_directory: Path) -> Iterator[list[object]]:
    for name, preset in (("pandaset", "default"), ("bridge", "paper")):
        recording, truth = load_into_memory(data_directory / name)
        yield [
            name,
            preset,
            f"{measure_answer_effect(movesift.segment(recording, preset=preset), truth):.1%}",
        ]


def measure_startup_seconds(result_directory: Path) -> float:
    """Return the time from the start of the command until a client has received a megabyte."""
    arguments = [
        sys.executable,
        "-m",
        "movesift",
        "edit",
        str(result_directory),
        "--no-browser",
        "--port",
        "0",
    ]
    start = time.perf_counter()
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as process:
        url = process.stdout.readline().split()[4].rstrip(".")
        protocol = [f"viser-v{viser.__version__}"]
        with connect(
            url.replace("http", "ws"), origin=url, subprotocols=protocol, max_size=None, proxy=None
        ) as client:
            next(message for message in client if len(message) > 1 << 20)
            seconds = time.perf_counter() - start
        process.kill()
    return seconds


def measure_latencies(result_directory: Path) -> Iterator[list[object]]:
    """Each edit is 0.5 m in size, at the door, and timed until its labels are sent, and then its surface."""
    startup_seconds = min(measure_startup_seconds(result_directory) for _ in range(3))
    yield ["the command to the first points", "", f"{1000 * startup_seconds:.0f}", ""]
    result = movesift.load_result(result_directory)
    vertices = result.surface().vertices
    frame_labels = result.state.point_labels[40]
    vertex = vertices[np.linalg.norm(vertices - (0.3, 0.4, 1.2), axis=1).argmin()]
    square = np.array([[0, -1, -1], [0, 1, -1], [0, 1, 1], [0, -1, 1]]) * 0.25
    edits = {
        "bend outwards": Bend(vertex, 0.5, (0, 0.5, 0)),
        "bend inwards": Bend(vertex, 0.5, (0, -0.5, 0)),
        "brush": Brush([vertex], 0.5, "moving"),
        "lasso": Lasso((5, 0, 2), vertex + square, "static"),
        "flip a track": Flip(
            transform_points(
                result.state.profile.world_from_local, frame_labels.points[frame_labels.track_ids > 0]
            )[0],
            result.recording.times[40],
        ),
    }
    with serve_editor(result_directory) as page:
        page.tools.tool_dropdown.value = Tool.BEND.value  # This shows the surface.
        for name, edit in edits.items():
            durations = []
            for _ in range(5):
                page.viewer.submit_task(page.viewer.redraw_points).result()
                if isinstance(edit, Bend):  # The UI extracts the patch on mouse down, before the drag.
                    page.editor.edit_stack.get_surface_patch(edit.point, edit.radius)
                page.viewer.submit_task(lambda: None).result()
                start = time.perf_counter()
                page.viewer.submit_task(page.apply_edit, edit).result()
                label_seconds = time.perf_counter() - start
                page.viewer.submit_task(lambda: None).result()
                durations.append((label_seconds, time.perf_counter() - start))
                changed_count = page.editor.changed[-1]
                page.viewer.submit_task(page.editor.undo)
            yield [
                name,
                f"{changed_count:,}",
                *(f"{1000 * value:.0f}" for value in np.median(durations, axis=0)),
            ]
        page.viewer.submit_task(page.apply_edit, edits["brush"]).result()
        start = time.perf_counter()
        page.editor.save()
        yield ["save", "", f"{1000 * (time.perf_counter() - start):.0f}", ""]


def main() -> None:
    with tempfile.TemporaryDirectory() as temporary_path:
        work_directory = Path(temporary_path)
        movesift.simulate("door").save(work_directory / "door")
        movesift.segment(movesift.load(work_directory / "door" / "input")).save(work_directory / "out")
        print_table(
            "On 9.3 million points",
            ["step", "labels changed", "ms", "ms with the surface"],
            measure_latencies(work_directory / "out"),
        )
    if "--latency" in sys.argv:
        return
    print_table("Ten edits", ["scene", "IoU before", "after", "errors", "removed"], measure_error_reduction())
    if data_path := os.environ.get("MOVESIFT_DATA"):
        header = ["set", "preset", "errors removed"]
        print_table("Ten answers", header, measure_answers(Path(data_path)))


if __name__ == "__main__":
    main()
