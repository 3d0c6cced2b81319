"""Fusing the frames of a video into a static map and a point cloud of each body."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from movesift.core.frame import STATIC_BODY_ID
from movesift.core.recording import Recording
from movesift.geometry.poses import compute_rotation_angle, invert_pose, transform_points
from movesift.geometry.tiles import TileStore
from movesift.geometry.voxels import compute_voxel_means
from movesift.rigid.config import DEFAULT_FUSION_CONFIG, FusionConfig
from movesift.rigid.mesh_views import GREY
from movesift.rigid.tracker import TrackingResult
from movesift.runtime.arrays import BodyId, FloatArray, LabelImage, Pose
from movesift.runtime.executors import WorkerPool

_TILE_SIZE_VOXELS = 128
_TILE_MEMORY_FRACTION = 1 / 16
_BATCH_FRAME_COUNT = 32  # Averaged at a time


class _FusionJob(NamedTuple):
    frame_index: int
    mask: LabelImage
    body_from_camera: dict[BodyId, Pose]


class FusedClouds:
    """Coloured points by body ID: the world's in the first camera frame, and a body's in its body frame."""

    def __init__(
        self,
        recording: Recording,
        frames: Sequence[TrackingResult],
        masks: Sequence[LabelImage],
        workers: WorkerPool,
        config: FusionConfig = DEFAULT_FUSION_CONFIG,
    ) -> None:
        self._config = config
        tile_size_m = _TILE_SIZE_VOXELS * config.world_voxel_size_m
        self._tiles: dict[BodyId, TileStore] = defaultdict(
            partial(TileStore, tile_size_m, memory_fraction=_TILE_MEMORY_FRACTION)
        )
        indices = list(select_fusion_frames(frames, config))
        jobs = (
            _FusionJob(index, masks[index], _compute_body_from_camera(frames[index], frames[0].camera))
            for index in indices
        )
        for clouds in workers.map("Fusing", partial(_extract_clouds, recording, config), jobs, len(indices)):
            for body_id, rows in clouds.items():
                self._tiles[body_id].add_rows(rows)

    def iterate_tiles(self, body_id: BodyId) -> Iterator[FloatArray]:
        """Yield (N, 6) float32 for each tile: the mean position, in metres, and RGB of each voxel."""
        tiles, voxel_size = self._tiles[body_id], _get_voxel_size(body_id, self._config)
        return (
            compute_voxel_means(tiles.iterate_batches(key, _BATCH_FRAME_COUNT), voxel_size) for key in tiles
        )


def select_fusion_frames(frames: Sequence[TrackingResult], config: FusionConfig) -> Iterator[int]:
    """Yield the indices of the frames that show a new body or a new view, or that end a long gap."""
    fused_index = -config.max_gap_frames
    fused_poses: dict[BodyId, Pose] = {}
    for index, frame in enumerate(frames):
        poses = _compute_body_from_camera(frame, frames[0].camera)
        has_new_view = any(
            body_id not in fused_poses
            or compute_rotation_angle(pose, fused_poses[body_id]) > config.min_rotation_rad
            or np.linalg.norm(pose[:3, 3] - fused_poses[body_id][:3, 3]) > config.min_translation_m
            for body_id, pose in poses.items()
        )
        if not frame.dropped and (has_new_view or index - fused_index >= config.max_gap_frames):
            fused_index, fused_poses = index, poses
            yield index


def _get_voxel_size(body_id: BodyId, config: FusionConfig) -> float:
    return config.world_voxel_size_m if body_id == STATIC_BODY_ID else config.body_voxel_size_m


def _compute_body_from_camera(frame: TrackingResult, world_from_first_camera: Pose) -> dict[BodyId, Pose]:
    poses = frame.bodies if frame.lost else {STATIC_BODY_ID: world_from_first_camera, **frame.bodies}
    return {
        body_id: invert_pose(world_from_body) @ frame.camera for body_id, world_from_body in poses.items()
    }


def _extract_clouds(recording: Recording, config: FusionConfig, job: _FusionJob) -> dict[BodyId, FloatArray]:
    frame = recording[job.frame_index]
    assert frame.depth is not None
    assert frame.intrinsics is not None
    interior = _erode_mask(job.mask)
    clouds = {}
    for body_id, body_from_camera in job.body_from_camera.items():
        stride = job.mask.shape[1] // config.max_world_samples_per_row + 1 if body_id == STATIC_BODY_ID else 1
        rows, columns = (
            stride * indices + 1 for indices in np.nonzero(interior[::stride, ::stride] == body_id)
        )
        points = frame.intrinsics.backproject_pixels(rows, columns, frame.depth[rows, columns])
        colours = np.full(points.shape, GREY) if frame.colour is None else frame.colour[rows, columns]
        cloud = np.column_stack([transform_points(body_from_camera, points), colours]).astype(np.float32)
        clouds[body_id] = compute_voxel_means([cloud], _get_voxel_size(body_id, config))
    return clouds


def _erode_mask(mask: LabelImage) -> LabelImage:
    """Return (H - 2, W - 2) with 0 at boundaries, where a pixel's depth may lie between two surfaces."""
    centre = mask[1:-1, 1:-1]
    is_interior = (
        (centre == mask[:-2, 1:-1])
        & (centre == mask[2:, 1:-1])
        & (centre == mask[1:-1, :-2])
        & (centre == mask[1:-1, 2:])
    )
    return np.where(is_interior, centre, 0)
