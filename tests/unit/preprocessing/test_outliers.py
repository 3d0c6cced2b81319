"""Which returns are spurious."""

import numpy as np
import pytest

from movesift.core.recording import Recording
from movesift.geometry.poses import make_pose
from movesift.simulation.objects import build_bush, build_sign, build_tree
from tests.support.spurious_returns import (
    GROUND,
    WALLS,
    add_reflections,
    create_filtered_loader,
    make_box,
    make_dust,
    record_drive,
)

ALL = (-99, 99)


def build_trench(start_y, stop_y, depth):
    return [
        make_box(ALL, (-99, start_y), (-9, 0)),
        make_box(ALL, (stop_y, 99), (-9, 0)),
        make_box(ALL, ALL, (-10, -depth)),
        *WALLS,
    ]


def build_stairwell():
    slabs = [(ALL, (-99, 4)), (ALL, (7, 11)), ((-99, 2), (4, 7)), ((5, 99), (4, 7))]
    lower_storey = [make_box(ALL, ALL, (-4, -3)), make_box(ALL, (11, 12), (-3, 0))]
    return [*(make_box(x, y, (-0.25, 0)) for x, y in slabs), *lower_storey, *WALLS]


def build_park():
    placements = [
        (build_tree, (4, 4, -2)),
        (build_tree, (8, -5, -1.5)),
        (build_bush, (3, -3, 0)),
        (build_sign, (-4, 2, 0)),
    ]
    parts = [part.with_parent_pose(make_pose(position)) for build, position in placements for part in build()]
    return [GROUND, *WALLS, *parts]


def assert_outliers_match(recording, is_spurious, min_recall, index=0):
    rows = create_filtered_loader(recording).load_scan(index).outlier_rows
    assert is_spurious[rows].all()
    assert len(rows) > min_recall * is_spurious.sum() > 0


def test_reflections_below_a_wet_road_are_outliers():
    recording, masks = add_reflections(record_drive([GROUND, *WALLS], frame_count=2).recording)
    assert_outliers_match(recording, masks[0], 0.9)


def test_returns_below_the_ground_without_a_counterpart_are_kept():
    recording, _ = add_reflections(record_drive([GROUND, *WALLS], frame_count=2).recording, wall_y=8)
    assert not len(create_filtered_loader(recording).load_scan(0).outlier_rows)


@pytest.mark.parametrize("mean_free_path", [6, 20])
def test_dust_is_outliers(mean_free_path):
    dust = make_dust((0, 0, 1.5), mean_free_path)
    simulation = record_drive([GROUND, *WALLS], [(lambda _: [dust], 7, 4)], frame_count=2)
    assert_outliers_match(simulation.recording, simulation.object_ids[0] == 1, 0.85)


@pytest.mark.parametrize(
    "solids",
    [build_trench(4, 7, 1.5), build_trench(5, 11, 3), build_stairwell(), build_park()],
    ids=["ditch", "light well", "lower storey", "foliage"],
)
def test_real_structure_is_kept(solids):
    scans = create_filtered_loader(record_drive(solids, frame_count=3).recording)
    assert not any(len(scans.load_scan(index).outlier_rows) for index in range(3))


def test_the_frames_next_to_a_keyframe_with_outliers_are_tested():
    dry = record_drive([GROUND, *WALLS], speed=0, frame_count=2).recording
    wet, masks = add_reflections(dry)
    clouds = [(wet if 2 <= index <= 4 else dry)[0].points for index in range(20)]
    for index in (2, 4):
        assert_outliers_match(Recording.from_arrays(clouds), masks[0], 0.9, index)


def test_each_row_is_kept_invalid_or_excluded():
    recording, _ = add_reflections(record_drive([GROUND, *WALLS], frame_count=2).recording)
    clouds = [frame.points.copy() for frame in recording]
    clouds[0][::100] = np.nan
    scans = create_filtered_loader(Recording.from_arrays(clouds, poses=recording.poses))
    scan = scans.load_scan(0)
    np.testing.assert_array_equal(scan.find_invalid_rows(), np.arange(0, scan.row_count, 100))
    assert len(scan.outlier_rows)
    assert len({*scan.rows, *scan.outlier_rows, *scan.find_invalid_rows()}) == scan.row_count
    pose = scans.local_from_sensor[0]
    np.testing.assert_allclose(scan.points, clouds[0][scan.rows] @ pose[:3, :3].T + pose[:3, 3], atol=1e-4)
