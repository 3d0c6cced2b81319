"""Simulated point clouds with their ground truth, and the perturbations of Sofer et al."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from movesift.core.frame_content import Cloud
from movesift.core.recording import Recording
from movesift.geometry.poses import rotate_vectors, transform_points, twist_to_pose
from movesift.io.clouds.kitti import write_labels, write_scan
from movesift.io.clouds.ply import write_ply
from movesift.io.config import DEFAULT_READER_CONFIG
from movesift.io.time_units import compute_median_step
from movesift.runtime.arrays import FloatArray, IntArray
from movesift.simulation.primitives import SPURIOUS_OBJECT_ID, STATIC_OBJECT_ID
from movesift.storage.result_writer import open_result_writer
from movesift.storage.schemas import SimulateRun

_OUTLIER_LABEL, _STATIC_LABEL, _MOVING_LABEL = 1, 9, 251  # As in SemanticKITTI


class CloudSimulation(NamedTuple):
    """A point cloud recording and its ground truth.

    Attributes:
        object_ids: For each frame, the (N,) ID of each point's moving object; 0 if static, -1 if spurious.
    """

    recording: Recording
    object_ids: list[IntArray]

    def compute_labels(self) -> list[IntArray]:
        """Return each frame's (N,) uint32 labels as in a `.label` file: object ID << 16 | class."""
        return [
            np.select(
                [ids == STATIC_OBJECT_ID, ids == SPURIOUS_OBJECT_ID],
                [_STATIC_LABEL, _OUTLIER_LABEL],
                ids << 16 | _MOVING_LABEL,
            ).astype("<u4")
            for ids in self.object_ids
        ]

    def save(self, folder: Path, *, overwrite: bool = False) -> None:
        """Write the recording to `folder/input/`, and the labels to `folder/truth/`."""
        with open_result_writer(Path(folder), overwrite=overwrite) as writer:
            directory = writer.staging_directory
            _write_recording(directory / "input", self.recording)
            write_labels(directory / "truth" / "labels", self.recording.names, self.compute_labels())
            writer.commit(SimulateRun())


def perturb_recording(
    recording: Recording, *, noise: float = 0, shake: float = 0, seed: int = 0
) -> Recording:
    """Return a copy of a point cloud recording with random perturbations. Its poses are unchanged.

    Args:
        noise: Maximum displacement of each point, in percent of the diagonal of the bounding box of all
            points. It does not affect normals.
        shake: Maximum translation of each frame, in the same unit. Each frame also rotates about the centre
            of the box by up to `shake` / 100 radians.
    """
    rng = np.random.default_rng(seed)
    frames = list(recording)
    all_points = np.concatenate([frame.points for frame in frames])
    lower, upper = all_points.min(axis=0), all_points.max(axis=0)
    centre = (lower + upper) / 2
    metres_per_percent = np.linalg.norm(upper - lower) / 100

    clouds = []
    for frame in frames:
        rotation_vector = _sample_vectors(shake / 100, 1, rng)
        translation = _sample_vectors(shake * metres_per_percent, 1, rng)
        shaken_from_original = twist_to_pose(np.append(rotation_vector, translation), centre)
        displacements = _sample_vectors(noise * metres_per_percent, len(frame.points), rng)
        points = transform_points(shaken_from_original, frame.points) + displacements
        normals = None
        if frame.normals is not None:
            normals = rotate_vectors(shaken_from_original, frame.normals).astype(np.float32, "C")
        clouds.append(Cloud(points.astype(np.float32, "C"), normals, frame.stamps))
    return replace(recording, readers=Recording.from_clouds(clouds).readers, path=None)


def _sample_vectors(max_length: float, count: int, rng: np.random.Generator) -> FloatArray:
    """Return (count, 3) vectors with isotropic directions, and lengths uniform from 0 to `max_length`."""
    directions = rng.normal(size=(count, 3))
    lengths = rng.uniform(0, max_length, count)
    return directions * (lengths / np.linalg.norm(directions, axis=1))[:, None]


def _write_recording(directory: Path, recording: Recording) -> None:
    """Create a directory for `load`: KITTI's layout for coordinates with poses, else a PLY file per frame."""
    directory.mkdir(parents=True)
    for frame in recording:
        if frame.pose is None or frame.normals is not None or frame.stamps is not None:
            write_ply(directory / f"{frame.name}.ply", [frame.get_columns()])
        else:
            (directory / "velodyne").mkdir(exist_ok=True)
            write_scan(directory / "velodyne" / f"{frame.name}.bin", frame.points)
    if recording.poses is not None:
        np.savetxt(directory / "poses.txt", recording.poses[:, :3].reshape(-1, 12), fmt="%.9f")
    # KITTI's file has no header, so there is one only if the steps are too long to imply seconds.
    is_time_lapse = compute_median_step(recording.times) > DEFAULT_READER_CONFIG.max_stream_period_s
    header = "time [s]" if is_time_lapse else ""
    np.savetxt(directory / "times.txt", recording.times, fmt="%.6f", header=header)
