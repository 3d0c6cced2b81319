"""Real test sets, loaded into memory, and their reference scorer."""

import io
import json
import os
import runpy
from contextlib import redirect_stdout
from pathlib import Path
from unittest import mock

import numpy as np

import movesift
from movesift.io.clouds.kitti import read_labels
from movesift.io.images import read_mask
from movesift.runtime.arrays import IntArray
from movesift.segmentation.point_labels import mask_to_labels

GNSS_POSES_FILE = "street-gnss-poses.txt"  # Beside the sets: the GNSS/INS poses of "street"


def load_into_memory(directory: Path) -> tuple[movesift.Recording, list[IntArray]]:
    """Return a set's recording, held in memory, and its ground-truth labels for each frame."""
    recording = movesift.load(directory / "input")
    frames = list(recording)
    if frames[0].depth is not None:
        masks = (read_mask(directory / "truth" / "masks" / f"{name}.png") for name in recording.names)
        return movesift.Recording.from_frames(frames), [mask_to_labels(np.minimum(mask, 2)) for mask in masks]
    normals = None if frames[0].normals is None else [frame.normals for frame in frames]
    points = [np.ascontiguousarray(frame.points) for frame in frames]
    truth = [read_labels(directory / "truth" / "labels" / f"{name}.label") for name in recording.names]
    return movesift.Recording.from_arrays(points, recording.poses, normals), truth


def run_reference_scorer(mode: str, result: Path, truth: Path) -> dict[str, float]:
    """Run the script that MOVESIFT_SCORER names in this process, and return the scores that it prints."""
    script = os.environ["MOVESIFT_SCORER"]
    with (
        mock.patch("sys.argv", [script, mode, str(result), str(truth)]),
        redirect_stdout(io.StringIO()) as output,
    ):
        runpy.run_path(script, run_name="__main__")
    return json.loads(output.getvalue())
