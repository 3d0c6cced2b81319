"""A simulated road, count lines and their ground truth, shared by the tests and the benchmarks."""

import numpy as np

from movesift.simulation.objects import PlanarTrajectory, Scene, StationaryTrajectory, build_car, build_lorry
from movesift.simulation.outdoor_scenes import build_roadside

ROAD_FRAME_COUNTS = {2: 260, 4: 150}  # By lane count
ROAD_LINES = [(x, -6, x, 6) for x in (-10, 0, 10)]
HALL_LINES = [
    *((x, -9, x, 9) for x in (-2, 0, 2)),
    *((-9, y, 9, y) for y in (-2, 0, 2)),
]


def build_road_scene(lane_count: int, seed: int) -> Scene:
    """Return 20 vehicles, a fifth of them lorries. One lane stops for 2 s, with a vehicle at x = 0."""
    rng = np.random.default_rng(seed)
    lane_offsets = {2: (-1.75, 1.75), 4: (-4.2, -1.4, 1.4, 4.2)}[lane_count]
    queue_y = rng.choice(lane_offsets)
    vehicles = []
    for y in lane_offsets:
        velocity = -np.sign(y) * rng.uniform(8, 13)
        headways_s = rng.uniform(1.5, 2.2, 20 // lane_count)
        arrival_times = 0.5 + np.cumsum(headways_s)  # At x = 0, if the lane does not stop
        stop_time, pause_s = arrival_times[2], 2 if y == queue_y else 1e-6
        for arrival_time in arrival_times:
            times = np.array([0, stop_time, stop_time, 30])
            x = velocity * (times - arrival_time)
            waypoints = list(zip(times + np.array([0, 0, pause_s, pause_s]), x, [y] * 4, strict=True))
            vehicles.append((build_lorry if rng.random() < 0.2 else build_car, PlanarTrajectory(waypoints)))
    return Scene(build_roadside(-80, 80, seed), vehicles, StationaryTrajectory(0, -8.6))


def count_true_crossings(scene: Scene, times: np.ndarray, line: tuple[float, ...]) -> tuple[int, int]:
    """Return the forward and backward crossings of `line` by the objects, whose paths are straight."""
    start, end = complex(*line[:2]), complex(*line[2:])
    forward_count = backward_count = 0
    for _, trajectory in scene.moving_objects:
        first, last = (
            (complex(*trajectory.sample_pose(time)[0][:2, 3]) - start) / (end - start)
            for time in times[[0, -1]]
        )
        if (
            first.imag * last.imag < 0
            and 0 <= (first + (last - first) * first.imag / (first - last).imag).real <= 1
        ):
            forward_count += int(first.imag > 0)
            backward_count += int(first.imag < 0)
    return forward_count, backward_count
