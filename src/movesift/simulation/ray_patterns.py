"""LiDARs whose rays are not level rings: rotating heads, non-repeating patterns, rasters and tripods."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from movesift.core.frame_content import Cloud
from movesift.core.recording import Recording
from movesift.geometry.poses import make_pose, twist_to_pose
from movesift.runtime.arrays import FloatArray, Pose
from movesift.simulation.cloud_simulation import CloudSimulation
from movesift.simulation.objects import Scene
from movesift.simulation.primitives import cast_scattered_rays, get_object_ids

type RayPattern = Callable[[int, int], FloatArray]  # Frame index and ray count to about (N, 3) unit vectors
type HeadMotion = Callable[[float], Pose]  # Seconds to mount_from_sensor

_GOLDEN_RATIO = (1 + 5**0.5) / 2


def compute_ring_rays(frame_index: int, ray_count: int) -> FloatArray:
    """Return 16 rings from -15 to 15 degrees, whose firing phase differs between frames."""
    column_count = ray_count // 16
    azimuths = (np.arange(column_count) + frame_index * _GOLDEN_RATIO % 1) * 360 / column_count
    return _convert_to_directions(*np.meshgrid(azimuths, np.linspace(-15, 15, 16), indexing="ij"))


def compute_rosette_rays(frame_index: int, ray_count: int) -> FloatArray:
    """Return the rosette of two counter-rotating prisms, in a cone of 70 degrees, as on a Livox Mid-70."""
    phases = 2 * np.pi * (frame_index + np.arange(ray_count) / ray_count)
    deflections = np.radians(17.5) * (np.exp(12.157j * phases) + np.exp(-7.773j * phases))
    lateral = deflections * np.sinc(np.abs(deflections) / np.pi)
    return np.column_stack([np.cos(np.abs(deflections)), lateral.real, lateral.imag])


def compute_panoramic_rays(frame_index: int, ray_count: int) -> FloatArray:
    """Return four non-repeating lines over all azimuths and -7 to 52 degrees, as on a Livox Mid-360."""
    phases = frame_index + np.arange(ray_count // 4)[:, None] / (ray_count // 4)
    elevations = 22.5 + 26.5 * np.sin(2 * np.pi * 1.0373 * phases) + np.linspace(-3, 3, 4)
    return _convert_to_directions(360 * 18.137 * phases + np.linspace(0, 1.5, 4), elevations)


def compute_raster_rays(_frame_index: int, ray_count: int) -> FloatArray:
    """Return a solid-state raster of 60 by 20 degrees."""
    row_count = int((ray_count / 3) ** 0.5)
    return _convert_to_directions(
        *np.meshgrid(np.linspace(-30, 30, 3 * row_count), np.linspace(-12, 8, row_count), indexing="ij")
    )


def compute_dome_rays(_frame_index: int, ray_count: int) -> FloatArray:
    """Return a terrestrial scanner's equal angular steps, from -60 degrees to the zenith."""
    step = (360 * 150 / ray_count) ** 0.5
    azimuths = np.linspace(0, 360, int(360 / step), endpoint=False)
    return _convert_to_directions(*np.meshgrid(azimuths, np.arange(-60, 90, step)[:-1], indexing="ij"))


def compute_level_pose(_time: float) -> Pose:
    """Return the pose of a head that is fixed to its mount."""
    return make_pose()


def compute_rolling_pose(time: float) -> Pose:
    """Return the pose of a head that rolls at 180 degrees per second."""
    return twist_to_pose(np.array([np.pi * time, 0, 0, 0, 0, 0]), np.zeros(3))


def compute_nodding_pose(time: float) -> Pose:
    """Return the pose of a head that pitches by 40 degrees to either side, with a period of 1.7 s."""
    return make_pose(pitch=np.radians(40) * np.sin(2 * np.pi * time / 1.7))


@dataclass(frozen=True)
class PatternLidar:
    """A simulated LiDAR with any ray pattern, and deskewed scans. In its frame, x is forward and z is up.

    Attributes:
        ray_count: The maximum number of rays per frame.
        frame_rate: Frames per second.
        mount_height: Above the scene's sensor trajectory, in metres.
        max_range: In metres.
        noise_std: Standard deviation of a range, in metres.
    """

    compute_rays: RayPattern
    ray_count: int
    compute_head_pose: HeadMotion = compute_level_pose
    frame_rate: float = 10.0
    mount_height: float = 1.8
    max_range: float = 100.0
    noise_std: float = 0.015

    def record_scene(self, scene: Scene, frames: int, seed: int = 0) -> CloudSimulation:
        """Simulate `frames` scans from time 0, with points in the sensor frame and exact poses."""
        times = np.arange(frames) / self.frame_rate
        vehicle_from_mount = make_pose((0, 0, self.mount_height))
        clouds, poses, object_ids = [], [], []
        for index, time in enumerate(times):
            rng = np.random.default_rng([seed, index])
            world_from_vehicle, _ = scene.sensor_trajectory.sample_pose(time)
            pose = world_from_vehicle @ vehicle_from_mount @ self.compute_head_pose(time)
            directions = self.compute_rays(index, self.ray_count)
            solids = scene.build_solids(time)
            ranges, solid_indices = cast_scattered_rays(solids, pose[:3, 3], directions @ pose[:3, :3].T, rng)
            has_return = ranges < self.max_range
            noisy_ranges = ranges[has_return] + rng.normal(0, self.noise_std, has_return.sum())
            points = (directions[has_return] * noisy_ranges[:, None]).astype(np.float32)
            clouds.append(Cloud(points, None, None))
            poses.append(pose)
            object_ids.append(get_object_ids(solids, solid_indices[has_return]))
        return CloudSimulation(Recording.from_clouds(clouds).with_poses(poses).with_times(times), object_ids)


def _convert_to_directions(azimuths_deg: FloatArray, elevations_deg: FloatArray) -> FloatArray:
    azimuths, elevations = np.radians(azimuths_deg).ravel(), np.radians(elevations_deg).ravel()
    horizontal = np.cos(elevations)
    return np.column_stack([horizontal * np.cos(azimuths), horizontal * np.sin(azimuths), np.sin(elevations)])
