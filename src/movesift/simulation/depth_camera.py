"""An RGB-D camera with a choice of error models, and its recordings with ground truth."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from movesift.core.frame import NON_RIGID_ID, STATIC_BODY_ID, Frame
from movesift.core.recording import Recording
from movesift.geometry.camera import Intrinsics
from movesift.io.depth_video import write_tum
from movesift.io.images import write_masks
from movesift.io.trajectories import write_trajectory
from movesift.runtime.arrays import BodyId, FloatArray, LabelImage, Pose, Poses
from movesift.runtime.executors import open_worker_pool
from movesift.runtime.jit import kernel
from movesift.simulation.config import DEFAULT_DEPTH_CAMERA_CONFIG, DepthCameraConfig
from movesift.simulation.depth_noise import STRUCTURED_LIGHT, DepthNoiseModel, TrueView
from movesift.simulation.objects import Scene
from movesift.simulation.primitives import cast_rays
from movesift.simulation.shading import render_colour
from movesift.storage.result_writer import open_result_writer
from movesift.storage.schemas import SimulateRun

# A trajectory's mount frame has x forward and z up. The camera's optical frame has z forward and y down.
_MOUNT_FROM_CAMERA = np.array([[0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1.0]])
_NO_DEPTH_ID = np.uint16(0)


class DepthSimulation(NamedTuple):
    """An RGB-D recording without poses, and its ground truth.

    Attributes:
        masks: For each frame, (H, W) uint16: 0 no depth, 1 static, a body ID from 2, or 65535 non-rigid.
            It is that of the colour image, also where the measured depth is another surface's.
        world_from_camera: (F, 4, 4) poses of the optical frame, in metres.
        body_poses: By body ID, (F, 4, 4) world_from_body, in metres.
    """

    recording: Recording
    masks: list[LabelImage]
    world_from_camera: Poses
    body_poses: dict[BodyId, Poses]

    def save(self, folder: Path, *, overwrite: bool = False) -> None:
        """Write the recording to `folder/input/` in TUM's layout, and masks and poses to `folder/truth/`."""
        trajectories = {"camera": self.world_from_camera}
        trajectories |= {f"body_{body_id}": poses for body_id, poses in self.body_poses.items()}
        with open_result_writer(Path(folder), overwrite=overwrite) as writer:
            frame_names = write_tum(writer.staging_directory / "input", self.recording)
            truth_directory = writer.staging_directory / "truth"
            with open_worker_pool(None) as workers:
                write_masks(truth_directory / "masks", frame_names, self.masks, workers)
            for name, poses in trajectories.items():
                path = truth_directory / "trajectories" / f"{name}.txt"
                write_trajectory(path, self.recording.times, poses)
            writer.commit(SimulateRun())


@dataclass(frozen=True)
class DepthCamera:
    """A simulated pinhole RGB-D camera.

    Attributes:
        image_size: Width and height, in pixels.
        relative_focal_length: fx and fy, divided by the image width.
        frame_rate: In Hz.
        noise_model: The errors of depth: one of the constants of `depth_noise.py`, or a variation of one.
        max_range: Maximum depth, in metres.
        has_colour: Whether frames have a colour image.
        has_shadows: Whether moving objects cast shadows in the colour image.
    """

    image_size: tuple[int, int] = (640, 480)
    relative_focal_length: tuple[float, float] = (0.82, 0.82)
    frame_rate: float = 30.0
    noise_model: DepthNoiseModel = STRUCTURED_LIGHT
    max_range: float = 6.0
    has_colour: bool = True
    has_shadows: bool = False
    config: DepthCameraConfig = DEFAULT_DEPTH_CAMERA_CONFIG

    @property
    def intrinsics(self) -> Intrinsics:
        """The focal lengths and the principal point, in pixels."""
        width, height = self.image_size
        fx, fy = (focal_length * width for focal_length in self.relative_focal_length)
        return Intrinsics(fx, fy, (width - 1) / 2, (height - 1) / 2)

    def record_scene(
        self, scene: Scene, frames: int, *, non_rigid_ids: Collection[int] = ()
    ) -> DepthSimulation:
        """Simulate `frames` frames from time 0. A rigid object's body ID is its object ID plus 1.

        Args:
            non_rigid_ids: The IDs of the non-rigid objects, where the first moving object is 1.
        """
        times = np.arange(frames) / self.frame_rate
        body_ids = [STATIC_BODY_ID]  # By object ID
        body_poses = {}
        for object_id, (_, trajectory) in enumerate(scene.moving_objects, start=1):
            body_id = NON_RIGID_ID if object_id in non_rigid_ids else STATIC_BODY_ID + object_id
            body_ids.append(body_id)
            if body_id != NON_RIGID_ID:
                body_poses[body_id] = np.array([trajectory.sample_pose(time)[0] for time in times])

        with open_worker_pool(None) as workers:
            render_frame = partial(self._render_frame, scene, body_ids)
            renderings = list(workers.map("Simulation", render_frame, range(frames), frames))
        return DepthSimulation(
            recording=Recording.from_frames(frame for frame, _ in renderings),
            masks=[mask for _, mask in renderings],
            world_from_camera=np.array([_sample_camera_pose(scene, time) for time in times]),
            body_poses=body_poses,
        )

    def _render_frame(self, scene: Scene, body_ids: list[BodyId], index: int) -> tuple[Frame, LabelImage]:
        """Return the frame at `index`, and its true mask. `body_ids` is indexed by object ID."""
        rng = np.random.default_rng(index)
        time = index / self.frame_rate
        solids = scene.build_solids(time)
        world_from_camera = _sample_camera_pose(scene, time)
        origin = world_from_camera[:3, 3]

        # Each image column is one ray packet. A ray has z = 1 in the camera frame, so its range is a depth.
        width, height = self.image_size
        ray_x = self.intrinsics.backproject_image(np.ones((1, width), np.float32))[0, :, 0]
        ray_y = self.intrinsics.backproject_image(np.ones((height, 1), np.float32))[:, 0, 1]
        x_axis, y_axis, z_axis = world_from_camera[:3, :3].T[..., None]
        ray_x_terms, ray_y_terms = x_axis * ray_x, y_axis * ray_y + z_axis  # (3, W) and (3, H)
        column_rays = np.add(ray_x_terms.T[..., None], ray_y_terms, order="C")  # (W, 3, H)
        ranges, solid_indices = cast_rays(solids, np.tile(origin, (width, 1)), column_rays.mT, rng)
        solid_indices = np.ascontiguousarray(solid_indices.T)
        true_depth = np.minimum(ranges.T, self.config.background_depth_m, order="C")
        rays = np.add(ray_x_terms[:, None], ray_y_terms[..., None], order="C")  # (3, H, W)
        points = rays * true_depth
        points += origin[:, None, None]
        normals = np.empty_like(points)
        _estimate_normals(points, normals)

        colour = render_colour(
            solids, solid_indices, points, normals, rng, self.config, has_shadows=self.has_shadows
        )
        view = TrueView(true_depth, -np.einsum("khw,khw->hw", normals, rays), colour, self.intrinsics.fx)
        depth = np.where(true_depth < self.max_range, self.noise_model.measure_depth(view, rng), 0)
        frame = Frame(
            depth=depth, colour=colour if self.has_colour else None, intrinsics=self.intrinsics, time=time
        )
        solid_body_ids = np.array([body_ids[solid.object_id] for solid in solids], np.uint16)
        return frame, np.where(depth > 0, solid_body_ids[solid_indices], _NO_DEPTH_ID)


def _sample_camera_pose(scene: Scene, time: float) -> Pose:
    """Return world_from_camera at `time`."""
    world_from_mount, _ = scene.sensor_trajectory.sample_pose(time)
    return world_from_mount @ _MOUNT_FROM_CAMERA


@kernel
def _estimate_normals(points: FloatArray, normals: FloatArray) -> None:
    """Fill `normals` with unit vectors facing the camera, from finite differences of (3, H, W) `points`."""
    _, height, width = points.shape
    for row in range(height):
        above, below = max(row - 1, 0), min(row + 1, height - 1)
        for column in range(width):
            left, right = max(column - 1, 0), min(column + 1, width - 1)
            down_x = points[0, below, column] - points[0, above, column]
            down_y = points[1, below, column] - points[1, above, column]
            down_z = points[2, below, column] - points[2, above, column]
            right_x = points[0, row, right] - points[0, row, left]
            right_y = points[1, row, right] - points[1, row, left]
            right_z = points[2, row, right] - points[2, row, left]
            x = down_y * right_z - down_z * right_y
            y = down_z * right_x - down_x * right_z
            z = down_x * right_y - down_y * right_x
            length = np.sqrt(x * x + y * y + z * z) + 1e-12 * (below - above) * (right - left)
            normals[0, row, column] = x / length
            normals[1, row, column] = y / length
            normals[2, row, column] = z / length
