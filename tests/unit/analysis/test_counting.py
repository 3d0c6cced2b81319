"""Crossings, visits and summaries of tracks that are built by hand."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from movesift.analysis.crossings import find_crossings
from movesift.analysis.paths import build_paths
from movesift.analysis.track_summary import summarise_tracks
from movesift.analysis.zones import find_visits
from tests.support.track_tables import CAR_SIZE, build_empty_recording, build_track

RECORDING = build_empty_recording(200)
WALK = np.linspace(-2.95, 2.95, 60)  # 1 m/s along x
DRIVE = 10 * WALK
LONG_DRIVE = np.linspace(-49.5, 49.5, 100)  # 10 m/s along x
SQUARE = np.array([-1 - 1j, 1 - 1j, 1 + 1j, -1 + 1j])


def count_directions(*tracks, line=(-5j, 5j), level=None, recording=RECORDING):
    paths = build_paths(np.concatenate(tracks), np.eye(3) if level is None else level, recording)
    is_forward = find_crossings(paths, *line)["forward"]
    return is_forward.sum(), (~is_forward).sum()


def test_forward_is_from_left_to_right():
    assert count_directions(build_track(1, WALK)) == (1, 0)
    assert count_directions(build_track(1, -WALK)) == (0, 1)
    assert count_directions(build_track(1, WALK), line=(5j, -5j)) == (0, 1)


def test_a_crossing_has_an_interpolated_time_and_position():
    paths = build_paths(build_track(7, WALK + 2j), np.eye(3), RECORDING)
    assert find_crossings(paths, -5j, 5j).tolist() == [pytest.approx((2.95, 7, 0, 2, True))]


def test_a_path_beyond_the_end_of_the_line_is_not_counted():
    assert count_directions(build_track(1, WALK + 5.2j), build_track(2, WALK - 5.2j)) == (0, 0)


def test_lingering_on_the_line_counts_once(rng):
    jitter = rng.uniform(-0.3, 0.3, 80)
    assert count_directions(build_track(1, [*WALK[:30], *jitter, *WALK[30:]])) == (1, 0)
    assert count_directions(build_track(1, [*WALK[:30], *jitter, *-WALK[30:]])) == (0, 0)
    assert count_directions(build_track(1, [-0.2, *jitter, 0.2])) == (0, 0)


def test_a_partly_visible_vehicle_that_waits_on_the_line_counts_once():
    # The box bounds only the front or the rear in most frames, so its centre changes sides.
    waiting = [*[1.5] * 6, *[0] * 2, *[-1.5] * 6, 0]
    boxes = build_track(1, [*DRIVE[:30], *waiting, *DRIVE[30:]], size=(0.5, 1.8, 1.5))
    boxes["length"][:25] = CAR_SIZE[0]
    assert count_directions(boxes) == (1, 0)


def test_a_return_counts_in_both_directions():
    assert count_directions(build_track(1, [*WALK, *-WALK])) == (1, 1)


def test_a_track_that_breaks_at_the_line_is_joined():
    before = build_track(1, DRIVE[:22], size=CAR_SIZE)
    assert count_directions(before, build_track(2, DRIVE[38:], 38, CAR_SIZE)) == (1, 0)
    assert count_directions(before, build_track(2, DRIVE[38:] + 7j, 38, CAR_SIZE)) == (0, 0)
    assert count_directions(before, build_track(2, DRIVE[:37:-1], 38, CAR_SIZE)) == (0, 0)


def test_swapped_ids_across_the_line_are_not_counted():
    left, right = -2 + 1j * WALK, 2 + 1j * WALK
    tracks = build_track(1, [*left[:30], *right[30:]]), build_track(2, [*right[:30], *left[30:]])
    assert count_directions(*tracks) == (0, 0)


def test_two_tracks_on_one_vehicle_count_once():
    car = build_track(1, DRIVE, size=CAR_SIZE)
    assert count_directions(car, build_track(2, DRIVE[15:45] + 1.5, 15, (1, 1.5, 1))) == (1, 0)


def test_the_bumper_and_the_windscreen_of_an_approaching_car_count_once():
    bumper = build_track(1, DRIVE, size=(0.1, 1.8, 0.7))
    assert count_directions(bumper, build_track(2, DRIVE - 1, size=(0.7, 1.5, 0.5))) == (1, 0)
    assert count_directions(bumper, build_track(2, DRIVE - 6, size=(0.1, 1.8, 0.7))) == (2, 0)


def test_a_lorry_that_is_divided_only_at_the_line_counts_once():
    lorry = build_track(1, DRIVE, size=(9, 2.5, 3.4))
    assert count_directions(lorry, build_track(2, DRIVE[25:] + 1.6j, 25, (6, 1, 3))) == (1, 0)
    assert count_directions(lorry, build_track(2, DRIVE + 3j, size=CAR_SIZE)) == (2, 0)


def test_a_lorry_whose_box_is_briefly_near_the_next_lane_counts_beside_a_car():
    lorry = build_track(1, DRIVE + 2.8j, size=(9, 2.5, 3.4))
    lorry["y"][28:32] = 1.7
    assert count_directions(lorry, build_track(2, DRIVE, size=CAR_SIZE)) == (2, 0)


def test_a_vehicle_that_restarts_while_it_is_occluded_is_joined():
    waiting = build_track(1, [*DRIVE[:29], *[DRIVE[29]] * 20], size=CAR_SIZE)
    assert count_directions(waiting, build_track(2, DRIVE[37:] + 1, 54, CAR_SIZE)) == (1, 0)


def test_a_gap_that_another_track_fills_counts_once():
    car = build_track(1, DRIVE, size=CAR_SIZE)
    car["y"][29:32] = 3  # Parts of a vehicle in the next lane
    car = car[[*range(15), 29, 30, 31, *range(45, 60)]]
    assert count_directions(car, build_track(2, DRIVE[15:45], 15, CAR_SIZE)) == (1, 0)


def test_a_vehicle_is_linked_along_its_lane_across_a_long_gap():
    before = build_track(1, LONG_DRIVE[:25], size=CAR_SIZE)
    assert count_directions(before, build_track(2, LONG_DRIVE[75:], 75, CAR_SIZE)) == (1, 0)
    assert count_directions(before, build_track(2, LONG_DRIVE[75:] + 7j, 75, CAR_SIZE)) == (0, 0)
    assert count_directions(before, build_track(2, LONG_DRIVE[:74:-1], 75, CAR_SIZE)) == (0, 0)
    assert count_directions(before, build_track(2, LONG_DRIVE[75:] + 40, 75, CAR_SIZE)) == (0, 0)


def test_a_person_is_not_linked_across_a_long_gap():
    positions = LONG_DRIVE / 10
    assert count_directions(build_track(1, positions[:25]), build_track(2, positions[75:], 75)) == (0, 0)


def test_a_vehicle_that_has_no_track_while_it_waits_on_the_line_is_linked():
    before = build_track(1, DRIVE[:28], size=CAR_SIZE)
    assert count_directions(before, build_track(2, DRIVE[32:], 55, CAR_SIZE)) == (1, 0)
    assert count_directions(before, build_track(2, DRIVE[32:] + 2.8j, 55, CAR_SIZE)) == (0, 0)


@pytest.mark.parametrize("rows", [slice(0, 42), slice(58, 100)])
@pytest.mark.parametrize(("sensor_y", "expected_count"), [(-9, 2), (9, 1)])
def test_a_vehicle_is_extrapolated_only_while_it_is_occluded(rows, sensor_y, expected_count):
    lorry = build_track(1, LONG_DRIVE - 2.8j, size=(9, 2.5, 3.4))
    car = build_track(2, LONG_DRIVE, size=CAR_SIZE)[rows]
    poses = np.tile(np.eye(4), (len(RECORDING.times), 1, 1))
    poses[:, 1, 3] = sensor_y
    assert count_directions(lorry, car, recording=replace(RECORDING, poses=poses)) == (expected_count, 0)


def test_a_vehicle_that_stops_before_it_is_occluded_is_not_extrapolated():
    lorry = build_track(1, LONG_DRIVE + 6.2j, 10, size=(9, 2.5, 3.4))
    car = build_track(2, LONG_DRIVE[:42] + 9j, 10, CAR_SIZE)
    stopped_car = build_track(2, np.pad(LONG_DRIVE[:42], (0, 10), "edge") + 9j, size=CAR_SIZE)
    assert count_directions(lorry, car, line=(0j, 12j)) == (2, 0)
    assert count_directions(lorry, stopped_car, line=(0j, 12j)) == (1, 0)


def test_one_id_spans_a_long_occlusion():
    assert count_directions(np.delete(build_track(1, WALK), range(8, 52))) == (1, 0)


@pytest.mark.parametrize("offset", [0.5j, 0.6])
def test_two_people_who_walk_together_count_twice(offset):
    assert count_directions(build_track(1, WALK), build_track(2, WALK + offset)) == (2, 0)


def test_boxes_that_include_a_distant_point_are_ignored():
    car = build_track(1, DRIVE, size=CAR_SIZE)
    rows = [row for row in range(15, 45) if row % 3]
    car["x"][rows], car["length"][rows] = -37, 100
    assert count_directions(car) == (1, 0)


def test_a_tilted_world_is_levelled():
    level = Rotation.from_euler("x", -120, degrees=True).as_matrix()
    track = build_track(1, WALK + 4j)
    track["x"], track["y"], track["z"] = level.T @ [track["x"], track["y"], track["z"]]
    assert count_directions(track, line=(3.5j, 4.5j), level=level) == (1, 0)


def test_occupancy_and_dwell_time_include_occluded_frames():
    occluded = np.delete(build_track(1, WALK), range(25, 35))
    boxes = np.concatenate([occluded, build_track(2, WALK + 0.7j, 10), build_track(3, WALK + 2j)])
    visits, occupancy = find_visits(build_paths(boxes, np.eye(3), RECORDING), SQUARE, RECORDING.times)
    np.testing.assert_allclose(visits.tolist(), [(1, 2, 3.9, 2), (2, 3, 4.9, 2)])
    assert occupancy.tolist() == [0] * 20 + [1] * 10 + [2] * 10 + [1] * 10 + [0] * 150


def test_a_visit_ends_only_clear_of_the_zone(rng):
    lingering = build_track(1, [*WALK[:20], *rng.uniform(-1.2, -0.8, 50), *WALK[20:]])
    returning = build_track(1, [*WALK, *-WALK])
    for boxes, expected_count in ((lingering, 1), (returning, 2)):
        visits, _ = find_visits(build_paths(boxes, np.eye(3), RECORDING), SQUARE, RECORDING.times)
        assert len(visits) == expected_count


def test_the_summary_excludes_pauses_and_outliers():
    boxes = build_track(4, [*DRIVE, *[DRIVE[-1]] * 100], 10, CAR_SIZE)
    boxes["length"][5], boxes["vx"][20] = 30, 15
    assert summarise_tracks(boxes).tolist() == [pytest.approx((4, 1, 16.9, 59.5, 10, 10, *CAR_SIZE))]
    assert len(summarise_tracks(boxes[:0])) == 0
