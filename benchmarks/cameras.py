"""`python -m benchmarks.cameras`: the camera's error and the moving pixels, on variants of real video."""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

import movesift
from benchmarks.harness import Row, find_real_sets, print_table
from movesift.core.frame import STATIC_BODY_ID
from movesift.io.images import read_mask
from movesift.metrics.bodies import score_camera_trajectory
from movesift.metrics.points import score_mask_files
from tests.support.body_scores import write_scored_files

FRAME_INDICES = {
    "walking": {
        "all": range(120),
        "from 15": range(15, 120),
        "every 2nd": range(0, 120, 2),
        "reversed": range(119, -1, -1),
        "alternating, 833 frames": np.resize(np.r_[0:120, 118:0:-1], 833).tolist(),
    },
    "carpet": {f"from {start}": range(start, 50) for start in (0, 5, 10)},
    "desk": {f"from {start}": range(start, 100) for start in (0, 5, 10, 15, 20)},
}


def score_variant(set_directory: Path, indices: list[int]) -> Row:
    """Return the body count, the IoU, the SA and the camera's errors on the frames at `indices`."""
    source, truth_directory = movesift.load(set_directory / "input"), set_directory / "truth"
    times = np.append(0, np.abs(np.diff(source.times[indices])).cumsum())
    names = [f"{time:.6f}" for time in times]
    readers = [source.readers[index] for index in indices]
    motion = movesift.find_bodies(replace(source, readers=readers, names=names, times=times))
    true_masks = [read_mask(truth_directory / "masks" / f"{source.names[index]}.png") for index in indices]
    true_trajectories = {}
    if (pose_path := truth_directory / "trajectories" / "camera.txt").exists():
        true_poses = movesift.load(set_directory / "input", poses=pose_path).get_poses_or_identity()
        true_trajectories[STATIC_BODY_ID] = (times, true_poses[indices])
    with tempfile.TemporaryDirectory() as temporary_path:
        result, truth = Path(temporary_path, "result"), Path(temporary_path, "truth")
        write_scored_files(result, names, motion.masks, {STATIC_BODY_ID: (times, motion.camera)})
        write_scored_files(truth, names, true_masks, true_trajectories)
        scores = score_mask_files(result, truth)
        if true_trajectories:
            scores |= score_camera_trajectory(result, truth, times)
    cells = (scores.get(key) for key in ("iou", "sa", "camera_ate_m", "camera_error_rad"))
    return [len(motion.bodies), *(f"{cell:.4f}" if cell else "-" for cell in cells)]


def score_variants() -> Iterator[Row]:
    for name, directory in find_real_sets(FRAME_INDICES).items():
        for variant, indices in FRAME_INDICES[name].items():
            yield [name, variant, *score_variant(directory, list(indices))]


if __name__ == "__main__":
    header = ["set", "frames", "bodies", "IoU", "SA", "camera m", "camera rad"]
    print_table("Moving cameras", header, score_variants())
