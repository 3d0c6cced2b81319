"""A spinning multi-beam LiDAR."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from movesift.core.frame_content import Cloud
from movesift.core.recording import Recording
from movesift.geometry.poses import make_pose
from movesift.runtime.arrays import FloatArray, IntArray, Pose
from movesift.simulation.cloud_simulation import CloudSimulation
from movesift.simulation.objects import Scene
from movesift.simulation.primitives import SPURIOUS_OBJECT_ID, cast_rays, get_object_ids


@dataclass(frozen=True)
class SpinningLidar:
    """A simulated LiDAR that rotates clockwise about z. In its frame, x is forward and z is up.

    Attributes:
        elevations: Of the beams, in degrees.
        column_count: Firings per revolution.
        frame_rate: Revolutions per second.
        mount_height: Above the scene's sensor trajectory, in metres.
        max_range: In metres.
        noise_std: Standard deviation of a range, in metres.
        has_motion_distortion: Whether the sensor translates during a sweep, as in scans before deskewing.
        has_point_timestamps: Whether each point has a time, in seconds relative to the middle of its sweep.
    """

    elevations: Sequence[float] | FloatArray = tuple(np.linspace(-22, 9, 32))
    column_count: int = 1024
    frame_rate: float = 10.0
    mount_height: float = 1.8
    max_range: float = 100.0
    noise_std: float = 0.015
    has_motion_distortion: bool = False
    has_point_timestamps: bool = False

    def record_scene(self, scene: Scene, frames: int, seed: int = 0) -> CloudSimulation:
        """Simulate `frames` scans from time 0, with points in the sensor frame and exact poses."""
        times = np.arange(frames) / self.frame_rate
        scans = [
            self._simulate_scan(scene, time, np.random.default_rng([seed, index]))
            for index, time in enumerate(times)
        ]
        poses = [self._sample_sensor_pose(scene, time) for time in times]
        recording = Recording.from_clouds(cloud for cloud, _ in scans).with_poses(poses).with_times(times)
        return CloudSimulation(recording, [object_ids for _, object_ids in scans])

    def _sample_sensor_pose(self, scene: Scene, time: float) -> Pose:
        """Return world_from_sensor at `time`."""
        world_from_vehicle, _ = scene.sensor_trajectory.sample_pose(time)
        return world_from_vehicle @ make_pose((0, 0, self.mount_height))

    def _compute_ray_directions(self, phases: FloatArray) -> FloatArray:
        """Return (columns, beams, 3) unit vectors in the sensor frame. `phases` are revolutions from +x."""
        azimuths, elevations = -2 * np.pi * phases[:, None], np.radians(self.elevations)
        horizontal = np.cos(elevations)
        components = horizontal * np.cos(azimuths), horizontal * np.sin(azimuths), np.sin(elevations)
        return np.stack(np.broadcast_arrays(*components), axis=-1)

    def _simulate_scan(self, scene: Scene, time: float, rng: np.random.Generator) -> tuple[Cloud, IntArray]:
        """Return the sweep that is centred on `time`, and the (N,) object IDs of its points."""
        phases = (np.arange(self.column_count) + rng.random()) / self.column_count - 0.5
        directions = self._compute_ray_directions(phases)
        world_from_start, world_from_sensor, world_from_end = (
            self._sample_sensor_pose(scene, time + phase / self.frame_rate) for phase in (-0.5, 0, 0.5)
        )
        sweep_translation = (world_from_end - world_from_start)[:3, 3]
        origins = world_from_sensor[:3, 3] + self.has_motion_distortion * phases[:, None] * sweep_translation

        solids = scene.build_solids(time)
        world_directions = directions @ world_from_sensor[:3, :3].T
        ranges, solid_indices = cast_rays(solids, origins, world_directions, rng)
        object_ids = get_object_ids(solids, solid_indices)
        for pane in scene.glass_panes:
            is_reflected, path_lengths = pane.reflect_rays(solids, origins, world_directions, ranges, rng)
            ranges[is_reflected], object_ids[is_reflected] = path_lengths[is_reflected], SPURIOUS_OBJECT_ID
        has_return = ranges < self.max_range
        noisy_ranges = ranges[has_return] + rng.normal(0, self.noise_std, has_return.sum())
        return_directions = directions.reshape(-1, 3).compress(has_return.ravel(), axis=0)
        points = (return_directions * noisy_ranges[:, None]).astype(np.float32)

        timestamps = None
        if self.has_point_timestamps:
            column_indices, _ = np.nonzero(has_return)
            timestamps = (phases[column_indices] / self.frame_rate).astype(np.float32)
        return Cloud(points, None, timestamps), object_ids[has_return]
