"""Each object is found and has one track: in a crowd, in traffic, and where most of it stands still."""

import numpy as np
import pytest

from movesift import segment
from movesift.metrics.objects import score_segmentation
from movesift.simulation.lidar import SpinningLidar
from movesift.simulation.objects import PlanarTrajectory, Scene, StationaryTrajectory, build_car, build_lorry
from movesift.simulation.outdoor_scenes import build_roadside, build_street_scene
from tests.support.crowd_scenes import measure_speed_errors, simulate_hall
from tests.support.pose_scenes import simulate_drive
from tests.support.waving_scenes import simulate_waving_variant


@pytest.fixture(scope="module")
def hall():
    return simulate_hall(seed=3)


def test_people_in_a_hall_have_one_track_each(hall):
    result = segment(hall.recording)
    assert score_segmentation(hall.recording, result.labels, hall.compute_labels())["association"] > 0.8
    first_frames = np.unique(result.tracks["track"], return_index=True)[1]
    assert np.diff(result.tracks["frame"][first_frames]).min() >= 0
    for index in (0, 30):
        boxes = result.tracks[result.tracks["frame"] == index]
        np.testing.assert_array_equal(
            np.bincount(result.labels[index] >> 16)[boxes["track"]], boxes["points"]
        )


def test_people_in_a_hall_are_separated_online(hall):
    result = segment(hall.recording, online=True)
    assert score_segmentation(hall.recording, result.labels, hall.compute_labels())["association"] > 0.6
    for index, labels in enumerate(result.labels):
        boxes = result.tracks[result.tracks["frame"] == index]
        assert len(np.unique(boxes["track"])) == len(boxes)
        np.testing.assert_array_equal(np.bincount(labels >> 16)[boxes["track"]], boxes["points"])
    assert np.median(np.hypot(result.tracks["vx"], result.tracks["vy"])) == pytest.approx(1.25, abs=0.3)


def test_a_lorry_and_the_car_beside_it_have_one_track_each():
    def make_trajectory(x, y, speed):
        return PlanarTrajectory([(0, x, y), (3, x + 3 * speed, y)])

    vehicles = [(build_lorry, make_trajectory(14, 1.5, 6)), (build_car, make_trajectory(12, -1.1, 7))]
    scene = Scene(build_roadside(-20, 60), vehicles, StationaryTrajectory(0, 0))
    simulation = SpinningLidar().record_scene(scene, 20)
    result = segment(simulation.recording)
    scores = score_segmentation(simulation.recording, result.labels, simulation.compute_labels())
    assert scores["association"] > 0.85
    assert np.median(measure_speed_errors(result, simulation, scene)) < 0.1


def test_a_waving_person_and_a_panel_that_slides_close_to_a_wall():
    recording, object_ids = simulate_waving_variant("lidar", seed=1)
    is_moving, expected = np.concatenate(list(segment(recording).moving)), np.concatenate(object_ids) > 0
    assert (is_moving & expected).sum() > 0.9 * (is_moving | expected).sum()


def test_speeds_in_traffic():
    drive = simulate_drive()
    assert np.median(measure_speed_errors(segment(drive.recording), drive, build_street_scene(4, 8))) < 0.05
