"""Fixed structured-light scanners, as in Sofer et al. Their clouds are merged in the world frame."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from movesift.core.frame_content import Cloud
from movesift.core.recording import Recording
from movesift.geometry.poses import make_pose
from movesift.runtime.arrays import FloatArray, Indices, IntArray, Normals, Points, Vector
from movesift.runtime.executors import open_worker_pool
from movesift.simulation.cloud_simulation import CloudSimulation
from movesift.simulation.config import DEFAULT_STRUCTURED_LIGHT_CONFIG, StructuredLightConfig
from movesift.simulation.objects import Scene
from movesift.simulation.primitives import (
    Solid,
    cast_rays,
    compute_solid_normals,
    get_object_ids,
    normalise_vectors,
)

_LOOK_AT_POINT = np.array([0, 0, 0.7])


@dataclass(frozen=True)
class StructuredLightScanner:
    """One or more simulated scanners, aimed 0.7 m above the origin. The recording omits their positions.

    Attributes:
        positions: Of the scanners, in metres in the world frame.
        max_point_count: Each frame is a random sample of at most this many returns.
        half_fov_tangents: Tangents of half the horizontal and half the vertical field of view.
        frame_rate: In Hz.
        noise_std: Standard deviation of a range, in metres.
    """

    positions: Sequence[tuple[float, float, float]] = ((4.2, -3.0, 2.6), (-4.0, 3.3, 2.6))
    max_point_count: int = 9800
    half_fov_tangents: tuple[float, float] = (0.62, 0.5)
    frame_rate: float = 10.0
    noise_std: float = 0.004
    config: StructuredLightConfig = DEFAULT_STRUCTURED_LIGHT_CONFIG

    def record_scene(self, scene: Scene, frames: int, seed: int = 0) -> CloudSimulation:
        """Simulate `frames` scans from time 0, with points and normals in the world frame and no poses."""
        with open_worker_pool(None) as workers:
            simulate_scan = partial(self._simulate_scan, scene, seed)
            scans = list(workers.map_frames("Simulation", simulate_scan, range(frames)))
        times = np.arange(frames) / self.frame_rate
        recording = Recording.from_clouds(cloud for cloud, _ in scans).with_times(times)
        return CloudSimulation(recording, [object_ids for _, object_ids in scans])

    def _simulate_scan(self, scene: Scene, seed: int, frame_index: int) -> tuple[Cloud, IntArray]:
        """Return the merged cloud of all scanners, and the (N,) object IDs of its points."""
        rng = np.random.default_rng([seed, frame_index])
        solids = scene.build_solids(frame_index / self.frame_rate)
        views = [self._simulate_view(solids, np.array(position), rng) for position in self.positions]
        points, normals, solid_indices = (np.concatenate(arrays) for arrays in zip(*views, strict=True))
        sampled_rows = np.sort(rng.permutation(len(points))[: self.max_point_count])
        points, normals = points.take(sampled_rows, axis=0), normals.take(sampled_rows, axis=0)
        cloud = Cloud(points.astype(np.float32), normalise_vectors(normals).astype(np.float32))
        return cloud, get_object_ids(solids, solid_indices[sampled_rows])

    def _simulate_view(
        self, solids: list[Solid], origin: Vector, rng: np.random.Generator
    ) -> tuple[Points, Normals, Indices]:
        """Return the noisy points, noisy unnormalised normals and solid indices of a scanner at `origin`."""
        directions = self._sample_ray_directions(origin, rng)
        ranges, solid_indices = cast_rays(solids, np.tile(origin, (len(directions), 1)), directions, rng)
        rays = np.flatnonzero(np.isfinite(ranges))
        directions, solid_indices = directions.reshape(-1, 3).take(rays, axis=0), solid_indices.take(rays)
        points = origin + directions * ranges.take(rays)[:, None]
        normals = compute_solid_normals(solids, solid_indices, points)
        is_valid = -np.einsum("nk,nk->n", normals, directions) > self.config.min_incidence_cosine

        points += directions * rng.normal(0, self.noise_std, (len(directions), 1))
        normals += rng.normal(0, self.config.normal_noise_std, normals.shape)
        rows = np.flatnonzero(is_valid)
        return points.take(rows, axis=0), normals.take(rows, axis=0), solid_indices[rows]

    def _sample_ray_directions(self, origin: Vector, rng: np.random.Generator) -> FloatArray:
        """Return (columns, rows, 3) unit vectors in the world frame: a square grid with a random offset."""
        x, y, z = _LOOK_AT_POINT - origin
        forward, left, up = make_pose(yaw=np.arctan2(y, x), pitch=-np.arctan2(z, np.hypot(x, y)))[:3, :3].T
        grid_size = int(np.sqrt(self.config.rays_per_point * self.max_point_count / len(self.positions)))
        horizontal, vertical = (
            (2 * (np.arange(grid_size) + rng.random()) / grid_size - 1) * tangent
            for tangent in self.half_fov_tangents
        )
        directions = forward + horizontal[:, None, None] * left + vertical[:, None] * up
        return normalise_vectors(directions)
