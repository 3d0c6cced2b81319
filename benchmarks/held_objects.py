"""`python -m benchmarks.held_objects`: how reliably an object in a real hand is one body."""

import csv
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

import movesift
from benchmarks.harness import Row, find_real_sets, print_table
from movesift.core.frame import NON_RIGID_ID, STATIC_BODY_ID
from movesift.io.images import read_mask, write_image
from movesift.metrics.bodies import score_bodies

START_FRAMES = (0, 3, 7, 11, 15)
LABELS_PATH = Path(__file__).with_name("held_object_labels.csv")
LABEL_RADIUS_PX = 8


def halve_frame(frame: movesift.Frame) -> movesift.Frame:
    colour = np.asarray(Image.fromarray(frame.colour).reduce(2))
    return movesift.Frame(
        depth=frame.depth[::2, ::2], colour=colour, intrinsics=frame.intrinsics.downscale(2)
    )


def score_variant(set_directory: Path, start_frame: int, *, is_halved: bool = False) -> float:
    """Return the segment accuracy on the frames from `start_frame` on."""
    recording = movesift.load(set_directory / "input")[start_frame:]
    if is_halved:
        halved = movesift.Recording.from_frames(map(halve_frame, recording))
        recording = replace(halved, names=recording.names, times=recording.times)
    step = 1 + is_halved
    with tempfile.TemporaryDirectory() as temporary_path:
        result, truth = Path(temporary_path, "result"), Path(temporary_path, "truth")
        movesift.find_bodies(recording).save(result)
        (truth / "masks").mkdir(parents=True)
        (truth / "trajectories").symlink_to(set_directory.resolve() / "truth" / "trajectories")
        for path in (Path("masks", f"{name}.png") for name in recording.names):
            write_image(truth / path, read_mask(set_directory / "truth" / path)[::step, ::step])
        return score_bodies(result, truth)["segment_accuracy"]


def measure_spread() -> Iterator[Row]:
    for name, directory in find_real_sets(["cube", "cup", "bowl"]).items():
        accuracies = [score_variant(directory, start_frame) for start_frame in START_FRAMES]
        accuracies += [score_variant(directory, 0, is_halved=True)] if name != "cube" else []
        cells = [f"{accuracy:.3f}" for accuracy in accuracies] + ["-"] * (name == "cube")
        yield [name, *cells, f"{np.ptp(accuracies):.3f}"]


def get_majority_id(mask: np.ndarray, column: int, row: int) -> int:
    """Return the most frequent value around a pixel, of those with depth."""
    window = mask[
        row - LABEL_RADIUS_PX : row + LABEL_RADIUS_PX, column - LABEL_RADIUS_PX : column + LABEL_RADIUS_PX
    ]
    return int(np.bincount(window[window > 0], minlength=1).argmax())


def measure_identity() -> Iterator[Row]:
    lines = LABELS_PATH.read_text().splitlines()
    labels = list(csv.DictReader(line for line in lines if not line.startswith("#")))
    for name, directory in find_real_sets(dict.fromkeys(label["set"] for label in labels)).items():
        motion = movesift.find_bodies(movesift.load(directory / "input"))
        ids = [
            get_majority_id(motion.masks[int(label["frame"])], int(label["column"]), int(label["row"]))
            for label in labels
            if label["set"] == name
        ]
        counts = Counter(body_id for body_id in ids if STATIC_BODY_ID < body_id < NON_RIGID_ID)
        yield [name, f"{max(counts.values(), default=0)} of {len(ids)}", len(motion.bodies)]


if __name__ == "__main__":
    print_table(
        "Spread",
        ["set", *(f"from {start}" for start in START_FRAMES), "half size", "spread"],
        measure_spread(),
    )
    print_table("Identity", ["set", "frames with the object's ID", "bodies"], measure_identity())
