"""Surfels, and their registration in complete and in degenerate geometry."""

import numpy as np
import pytest

from movesift.geometry.poses import invert_pose, make_pose, transform_points_f32
from movesift.odometry.surfel_registration import SurfelMap
from movesift.odometry.surfels import extract_surfels

CELL_SIZE = 0.2
FLOOR, CEILING = ((-20, -4, -2), (20, 4, -2)), ((-20, -4, 3), (20, 4, 3))
SIDE_WALLS = [((-20, y, -2), (20, y, 3)) for y in (-4, 4)]
END_WALL = ((20, -4, -2), (20, 4, 3))
CAR_REAR = ((8, -0.9, -1.7), (8, 0.9, -0.3))
CORRIDOR = [FLOOR, CEILING, *SIDE_WALLS]


def scan_rectangles(rng, rectangles, map_from_scan=None):
    areas = [np.prod(np.sort(np.subtract(high, low))[1:]) for low, high in rectangles]
    points = [
        rng.uniform(*corners, (int(80 * area), 3)) for corners, area in zip(rectangles, areas, strict=True)
    ]
    scan_from_map = np.eye(4) if map_from_scan is None else invert_pose(map_from_scan)
    return extract_surfels(transform_points_f32(scan_from_map, np.concatenate(points)), CELL_SIZE)


def test_surfels_face_the_sensor_and_cover_their_plane(rng):
    surfels = scan_rectangles(rng, [END_WALL])
    np.testing.assert_allclose(surfels.normals, np.broadcast_to([-1, 0, 0], surfels.normals.shape), atol=1e-3)
    assert surfels.areas.sum() * CELL_SIZE**2 == pytest.approx(40, rel=0.15)


def test_a_line_of_points_has_no_surfels():
    points = np.linspace((5, -3, -1), (5, 3, -1), 500, dtype=np.float32)
    assert not len(extract_surfels(points, CELL_SIZE).areas)


def test_a_room_determines_the_whole_pose(rng):
    room, expected = [*CORRIDOR, END_WALL], make_pose((0.6, 0.2, -0.1), yaw=0.02, pitch=0.01)
    surfel_map = SurfelMap(scan_rectangles(rng, room), CELL_SIZE)
    registration = surfel_map.register_scan(scan_rectangles(rng, room, expected), np.eye(4))
    assert registration.degenerate_count == 0
    np.testing.assert_allclose(registration.map_from_scan, expected, atol=0.01)


@pytest.mark.parametrize("movers", [[], [CAR_REAR]])
def test_the_position_along_a_corridor_keeps_its_prior(rng, movers):
    surfel_map = SurfelMap(scan_rectangles(rng, CORRIDOR + movers), CELL_SIZE)
    scan = scan_rectangles(rng, CORRIDOR + movers, make_pose((0, 0.2, 0.1)))
    registration = surfel_map.register_scan(scan, make_pose((0.7, 0, 0)))
    assert registration.degenerate_count == 1
    np.testing.assert_allclose(registration.map_from_scan[:3, 3], [0.7, 0.2, 0.1], atol=0.01)
