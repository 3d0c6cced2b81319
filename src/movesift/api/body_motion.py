"""The result of `find_bodies`."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np

from movesift.api.body_files import BodiesContent, iterate_world_map_tiles, save_bodies
from movesift.api.body_warnings import generate_body_warnings
from movesift.core.frame import STATIC_BODY_ID
from movesift.core.recording import Recording
from movesift.geometry.poses import compute_path_length, invert_pose, transform_points
from movesift.rigid.fusion import FusedClouds
from movesift.rigid.joints import Joint, find_joints
from movesift.rigid.meshing import BodyMesh, build_body_mesh
from movesift.rigid.tracker import TrackingResult
from movesift.rigid.tracks.reidentification import BodyModel
from movesift.runtime.arrays import BodyId, FloatArray, Indices, LabelImage, Points, Poses, Times
from movesift.runtime.errors import MovesiftError
from movesift.runtime.executors import ProgressCallback, open_worker_pool


class Body(NamedTuple):
    """The trajectory of a rigid body."""

    frames: Indices  # (K,) the frames in which it is tracked
    times: Times  # (K,)
    poses: Poses  # (K, 4, 4) world_from_body

    def __repr__(self) -> str:
        return f"<Body: {len(self.frames)} frames, {_describe_path(self.poses)}>"


@dataclass(frozen=True, eq=False, repr=False)
class BodyMotion:
    """The rigid bodies of a video.

    Attributes:
        frames: For each frame, the result of `BodyTracker.push`, without its mask.
        masks: For each frame, (H, W) uint16: 0 no depth, 1 static, 65535 non-rigid, else a body ID.
        settings: The options of `find_bodies`, as in `run.json`.
        timings: Seconds, by stage.
        models: By body ID, the data from which a later run re-identifies the body.
        run_id: Identifies the computation.
    """

    recording: Recording
    frames: Sequence[TrackingResult]
    masks: Sequence[LabelImage]
    settings: dict[str, Any]
    timings: dict[str, float]
    models: Mapping[BodyId, BodyModel]
    run_id: str = field(default_factory=lambda: uuid4().hex, kw_only=True)

    @cached_property
    def camera(self) -> Poses:
        """(F, 4, 4) world_from_camera, in metres."""
        return np.array([frame.camera for frame in self.frames])

    @cached_property
    def bodies(self) -> dict[BodyId, Body]:
        """The trajectories, by body ID. IDs start at 2."""
        frame_indices: dict[BodyId, list[int]] = defaultdict(list)
        for index, frame in enumerate(self.frames):
            for body_id in frame.bodies:
                frame_indices[body_id].append(index)
        return {
            body_id: Body(
                np.array(indices),
                self.recording.times[indices],
                np.array([self.frames[index].bodies[body_id] for index in indices]),
            )
            for body_id, indices in sorted(frame_indices.items())
        }

    @cached_property
    def joints(self) -> list[Joint]:
        """The revolute and prismatic joints between bodies, or to the world. Parents precede children."""
        return self._get_joints()

    @property
    def warnings(self) -> list[str]:
        """The problems in the input or the tracking that limit the result."""
        return list(generate_body_warnings(self.recording, self.frames, self.camera, self.bodies))

    def scene_flow(self, index: int) -> FloatArray:
        """Return the displacement of each pixel's point from frame `index` to the next.

        Returns:
            (H, W, 3) metres in the world frame. NaN where there is no depth, no rigid motion, or no pose in
            the next frame.
        """
        if not 0 <= index < len(self.frames) - 1:
            raise MovesiftError(
                f"scene_flow: frame {index} has no next frame. Give 0 to {len(self.frames) - 2}."
            )
        mask = self.masks[index]
        frame, next_frame = self.frames[index], self.frames[index + 1]
        camera_points = self._get_readable_recording()[index].points.reshape(*mask.shape, 3)
        flow = np.where(mask[..., None] == STATIC_BODY_ID, 0, np.full(3, np.nan, np.float32))
        for body_id in frame.bodies.keys() & next_frame.bodies.keys():
            is_body = mask == body_id
            world_points = transform_points(frame.camera, camera_points[is_body])
            next_from_current = next_frame.bodies[body_id] @ invert_pose(frame.bodies[body_id])
            flow[is_body] = transform_points(next_from_current, world_points) - world_points
        return flow

    def static_map(self) -> Points:
        """Return the fused background of all frames: (N, 3) metres in the world frame."""
        return _concatenate_positions(iterate_world_map_tiles(self._fused_clouds, self.camera))

    def model(self, body: BodyId) -> Points:
        """Return the fused observations of a body: (N, 3) metres in the body frame."""
        self._require_body(body, "model")
        return self._get_body_points(body)

    def mesh(self, body: BodyId) -> BodyMesh:
        """Return the observed surface of a body, as a coloured triangle mesh in the body frame."""
        self._require_body(body, "mesh")
        return self._get_mesh(body)

    def save(
        self,
        folder: str | PathLike[str],
        *,
        overwrite: bool = False,
        progress: ProgressCallback | None = None,
    ) -> dict[str, Any]:
        """Write a result directory, and return its `run.json`. Replacing a result needs `overwrite`."""
        content = BodiesContent(
            recording=self.recording,
            frames=self.frames,
            masks=self.masks,
            world_from_camera=self.camera,
            trajectories={body_id: (body.times, body.poses) for body_id, body in self.bodies.items()},
            models=self.models,
            joints=self.joints,
            settings=self.settings,
            timings=self.timings,
            warnings=self.warnings,
            run_id=self.run_id,
        )
        return save_bodies(Path(folder), content, overwrite=overwrite, progress=progress)

    def __repr__(self) -> str:
        count = "1 body" if len(self.bodies) == 1 else f"{len(self.bodies)} bodies"
        lines = [f"BodyMotion of {len(self.frames)} frames: {count}"]
        for body_id, body in self.bodies.items():
            lines.append(f"body {body_id}: {len(body.frames)} frames, {_describe_path(body.poses)}")
        lines += [f"camera: {_describe_path(self.camera)}", *self.warnings]
        return f"<{'\n  '.join(lines)}>"

    def _require_body(self, body_id: BodyId, method_name: str) -> None:
        if body_id not in self.bodies:
            raise MovesiftError(
                f"{method_name}: there is no body {body_id}. The bodies are {list(self.bodies)}."
            )

    def _get_readable_recording(self) -> Recording:
        return self.recording

    def _get_joints(self) -> list[Joint]:
        return find_joints(self.frames)

    def _get_mesh(self, body_id: BodyId) -> BodyMesh:
        return build_body_mesh(self._get_readable_recording(), self.frames, self.masks, body_id)

    def _repr_html_(self) -> str:
        """Return the summary and the bodies in front of the static map, for a notebook."""
        from movesift.report.notebook import render_bodies_html

        bodies = {body_id: (body.poses, self.model(body_id)) for body_id, body in self.bodies.items()}
        return render_bodies_html(repr(self)[1:-1], self.static_map(), self.camera[0], bodies)

    def _get_body_points(self, body_id: BodyId) -> Points:
        return _concatenate_positions(self._fused_clouds.iterate_tiles(body_id))

    @cached_property
    def _fused_clouds(self) -> FusedClouds:
        with open_worker_pool(None) as workers:
            return FusedClouds(self.recording, self.frames, self.masks, workers)


def _concatenate_positions(tiles: Iterable[FloatArray]) -> Points:
    """Each tile has (N, 6) rows of position and colour."""
    return np.concatenate([np.empty((0, 6)), *tiles])[:, :3]


def _describe_path(poses: Poses) -> str:
    return f"a path of {compute_path_length(poses):.2f} m"
