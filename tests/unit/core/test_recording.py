"""Conversions from stored coordinates to the sensor frame."""

import numpy as np

from movesift import Recording


def test_a_length_unit_and_world_coordinates_compose_and_revert():
    world_from_sensor = np.eye(4)[None]
    world_from_sensor[0, 0, 3] = 2
    in_metres = Recording.from_arrays([[[3000.0, 0, 0]]]).with_length_unit(0.001)
    in_world = in_metres.with_world_frame_points(world_from_sensor)
    assert (in_metres.is_stored_in_world_frame, in_world.is_stored_in_world_frame) == (False, True)
    np.testing.assert_allclose(in_world[0].points, [[1, 0, 0]])
    np.testing.assert_allclose(in_world.with_sensor_frame_points()[0].points, [[3, 0, 0]])
    np.testing.assert_allclose(in_world.without_conversions()[0].points, [[3000, 0, 0]])
