"""Which returns are on the sensor's own vehicle or operator."""

from dataclasses import replace

import numpy as np
import pytest

from movesift.preprocessing.ego_mask import select_probe_indices
from movesift.simulation.lidar import SpinningLidar
from movesift.simulation.objects import build_car, build_lorry, build_walking_person
from tests.support.spurious_returns import (
    GROUND,
    LIDAR,
    WALLS,
    build_ego_car,
    create_filtered_loader,
    make_box,
    record_drive,
)

CORRIDOR = [GROUND, make_box((-40, 40), (0.8, 1), (0, 3)), make_box((-40, 40), (-1, -0.8), (0, 3))]


def assert_ego_is_first_object(simulation):
    expected_rows = np.flatnonzero(simulation.object_ids[3] == 1)
    assert len(expected_rows)
    np.testing.assert_array_equal(
        create_filtered_loader(simulation.recording).load_scan(3).ego_rows, expected_rows
    )


def get_ego_mask(simulation):
    return create_filtered_loader(simulation.recording).return_filter.ego_mask


def test_the_vehicle_is_ego_and_a_car_at_the_same_speed_is_not():
    assert_ego_is_first_object(record_drive([GROUND, *WALLS], [(build_ego_car, 0, 0), (build_car, 0, 2.5)]))


def test_the_operator_is_ego_and_the_walls_of_a_corridor_are_not():
    lidar = replace(LIDAR, mount_height=1.4, frame_rate=1)
    assert_ego_is_first_object(record_drive(CORRIDOR, [(build_walking_person, -0.6, 0)], lidar, speed=1))


@pytest.mark.parametrize(("x", "y"), [(2.3, 0), (-0.9, 1.3)], ids=["bonnet", "door mirror"])
def test_a_detached_part_is_ego(x, y):
    part = make_box((-0.15, 0.15), (-0.15, 0.15), (1, 1.3))
    assert_ego_is_first_object(record_drive([GROUND, *WALLS], [(lambda _: [part], x, y)]))


def test_a_person_who_walks_ahead_is_not_ego():
    lidar = replace(LIDAR, mount_height=1.2, frame_rate=1)
    assert not get_ego_mask(record_drive([GROUND, *WALLS], [(build_walking_person, 2, 0)], lidar, speed=1))


def test_no_piece_of_an_adjacent_lorry_is_ego():
    lidar = SpinningLidar(np.linspace(-30, 22, 64), 720)
    assert not get_ego_mask(
        record_drive([GROUND, *WALLS], [(build_car, 6, 0), (build_lorry, 0, -2.8)], lidar)
    )


def test_the_floor_under_a_low_sensor_is_not_ego():
    assert not get_ego_mask(record_drive([GROUND, *WALLS], lidar=replace(LIDAR, mount_height=0.3)))


def test_a_fixed_sensor_has_no_ego_body():
    assert not get_ego_mask(record_drive([GROUND, *WALLS], [(build_ego_car, 0, 0)], speed=0))


def test_a_stop_has_at_most_one_probe():
    positions = np.outer([0] * 50 + list(range(1, 8)), [1.0, 0, 0])
    assert select_probe_indices(positions) == [0, *range(50, 57)]
