"""A standing body with a limb that is nowhere intermittent."""

import numpy as np
import pytest

from movesift.segmentation.tracking.accumulation import AccumulatedCloud
from movesift.segmentation.tracking.config import LimbConfig
from movesift.segmentation.tracking.limb_detection import detect_articulated_objects

CELL_SIZE = 0.06
FRAME_COUNT = 24


def build_cloud(height, amplitude, rng, *, is_coherent=True, forearm_frames=range(FRAME_COUNT)):
    """Return a body whose forearm, at y > 0.24, is unstable."""
    y, z = np.meshgrid(np.arange(-0.2, 0.21, 0.05), np.linspace(0.1, height, 40))
    body = np.column_stack([np.zeros(y.size), y.ravel(), z.ravel()])
    frames = []
    for index, phase in enumerate(np.linspace(0, 4 * np.pi, FRAME_COUNT)):
        lengths = np.linspace(0, 0.4, 8 * (index in forearm_frames))
        angles = amplitude * np.sin(phase if is_coherent else rng.uniform(0, 2 * np.pi, len(lengths)))
        y, z = 0.25 + lengths * np.cos(angles), 1.4 + lengths * np.sin(angles)
        frames.append(np.concatenate([body, np.column_stack([0 * y, y, z])]))
    points = np.concatenate(frames).astype(np.float32)
    frame_indices = np.repeat(np.arange(FRAME_COUNT, dtype=np.int32), [len(frame) for frame in frames])
    is_stable = points[:, 1] < 0.24
    normalised_points = points / np.float32(1.5 * CELL_SIZE)
    return AccumulatedCloud(
        points, normalised_points, points[:, 2], frame_indices, np.zeros_like(is_stable), is_stable
    )


def detect_objects(cloud):
    return list(detect_articulated_objects(cloud, CELL_SIZE, LimbConfig(), has_visibility=True))


@pytest.mark.parametrize("height", [1.7, 1.95])
def test_a_small_gesture_moves_its_whole_body(height, rng):
    cloud = build_cloud(height, 0.5, rng)
    (points,) = detect_objects(cloud)
    assert len(np.unique(points, axis=0)) == len(np.unique(cloud.points, axis=0))


def test_flicker_does_not_move_a_body(rng):
    assert not detect_objects(build_cloud(1.7, 0.5, rng, is_coherent=False))


@pytest.mark.parametrize(("frame_stride", "expected_count"), [(1, 1), (2, 0)])
def test_a_limb_without_a_background_must_be_in_most_frames(frame_stride, expected_count, rng):
    cloud = build_cloud(1.7, 0.9, rng, forearm_frames=range(0, FRAME_COUNT, frame_stride))
    assert len(detect_objects(cloud._replace(is_stable=np.ones_like(cloud.is_stable)))) == expected_count
