"""Pose files as SLAM tools and data sets write them, and KITTI's raw drives."""

import numpy as np
import pytest

from movesift import MovesiftError, load
from movesift.geometry.poses import make_pose, poses_to_quaternions

EPOCH = 1_700_000_000.38
INDICES = np.arange(12)
TIMES = INDICES / 10
POSES = np.array([make_pose((index, 0.5 * index, 0), 0.02 * index) for index in INDICES])
ROWS = np.column_stack([POSES[:, :3, 3], poses_to_quaternions(POSES)])
MATRICES = POSES[:, :3].reshape(-1, 12)
NAMES = "x y z qx qy qz qw"
SECONDS, NANOSECONDS = (EPOCH + TIMES) // 1, ((EPOCH + TIMES) % 1 * 1e9).round()


def load_with_poses(directory, columns, header="", times=TIMES, frame_count=10, **options):
    for index in range(frame_count):
        np.save(directory / f"{index:06d}.npy", np.ones((4, 3)))
    if times is not None:
        np.savetxt(directory / "times.txt", times[:frame_count])
    np.savetxt(directory / "poses.txt", np.column_stack(columns), header=header)
    return load(directory, **options)


@pytest.mark.parametrize("frame_count", [10, 12])
@pytest.mark.parametrize(
    ("columns", "header", "start_s"),
    [
        pytest.param([INDICES, ROWS], "", 0, id="indices as times"),
        pytest.param([INDICES, MATRICES], "", 0, id="index before a matrix"),
        pytest.param([INDICES, ROWS], "", EPOCH, id="indices beside Unix times"),
        pytest.param([INDICES, TIMES, ROWS], "", 0, id="index and time"),
        pytest.param([TIMES, INDICES, MATRICES], "", 0, id="time and index"),
        pytest.param([1000 * TIMES, ROWS], "", 0, id="milliseconds"),
        pytest.param([SECONDS, NANOSECONDS, ROWS], f"sec nsec {NAMES}", EPOCH, id="sec and nsec"),
        pytest.param([NANOSECONDS, ROWS, SECONDS], f"nsecs {NAMES} secs", EPOCH, id="nsec before sec"),
        pytest.param([SECONDS, NANOSECONDS, ROWS], "", EPOCH, id="sec and nsec without a header"),
        pytest.param([TIMES + 0.06, INDICES, TIMES, ROWS], f"%time seq header.stamp {NAMES}", 0, id="echo"),
        pytest.param([TIMES + 0.06, TIMES, ROWS], f"log_timestamp time {NAMES}", 0, id="logging time"),
        pytest.param([TIMES, ROWS[:, [0, 1, 2, 6, 3, 4, 5]]], "", 0, id="scalar first"),
        pytest.param([TIMES, ROWS, np.zeros((12, 9))], "", 0, id="trailing columns"),
    ],
)
def test_each_frame_gets_its_pose(tmp_path, columns, header, start_s, frame_count):
    recording = load_with_poses(tmp_path, columns, header, start_s + TIMES, frame_count)
    np.testing.assert_allclose(recording.poses, POSES[:frame_count], atol=1e-4)


@pytest.mark.parametrize("times", [TIMES, None])
def test_missing_indices_are_interpolated(tmp_path, times):
    indices = np.delete(INDICES, [3, 4, 7])
    recording = load_with_poses(tmp_path, [indices, MATRICES[indices]], times=times)
    np.testing.assert_allclose(recording.poses, POSES[:10], atol=1e-4)


def test_poses_at_one_hertz_are_not_indices(tmp_path):
    recording = load_with_poses(tmp_path, [[0, 1], ROWS[[0, 10]]])
    np.testing.assert_allclose(recording.poses, POSES[:10], atol=1e-3)


def test_ambiguous_first_column_is_rejected(tmp_path):
    columns = [np.arange(100), np.arange(100), np.tile(ROWS[0, 1:], (100, 1))]
    with pytest.raises(MovesiftError, match="frame indices or times"):
        load_with_poses(tmp_path, columns)
    assert load_with_poses(tmp_path, columns, time_unit="s").poses[5, 0, 3] == pytest.approx(0.5)
    assert load_with_poses(tmp_path, columns, f"frame {NAMES}").poses[5, 0, 3] == 5


@pytest.mark.parametrize("columns", [[TIMES, ROWS], [MATRICES]])
def test_nan_rows_are_interpolated(tmp_path, columns):
    values = np.column_stack(columns)
    values[4, -7:] = np.nan
    recording = load_with_poses(tmp_path, [values], frame_count=12)
    np.testing.assert_allclose(recording.poses, POSES, atol=1e-4)
    assert "NaN" in recording.notes[0]


def test_text_in_a_pose_is_rejected(tmp_path):
    (tmp_path / "p.txt").write_text(f"t {NAMES}\n0 0 0 0 0 0 0 1\n1 one 0 0 0 0 0 1\n")
    with pytest.raises(MovesiftError, match="line 3 cannot be parsed"):
        load_with_poses(tmp_path, [ROWS], poses=tmp_path / "p.txt")


def test_frames_before_a_late_trajectory_are_dropped(tmp_path):
    recording = load_with_poses(tmp_path, [TIMES[4:], ROWS[4:]])
    assert recording.names[0] == "000003"  # It is within the extrapolation limit.
    np.testing.assert_allclose(recording.poses, POSES[3:10], atol=1e-4)
    assert "dropped" in recording.notes[0]
    selection = load(tmp_path, frames=slice(4, None))
    assert (selection.names[0], selection.notes) == ("000004", ())
    with pytest.raises(MovesiftError, match=r"cover only 1 of 4 frames.*--frames"):
        load(tmp_path, frames=slice(4))


def test_different_clocks_are_named(tmp_path):
    with pytest.raises(MovesiftError, match="do not overlap"):
        load_with_poses(tmp_path, [EPOCH + TIMES, ROWS])


@pytest.mark.parametrize("subdirectory", ["", "velodyne_points", "velodyne_points/data"])
@pytest.mark.parametrize("records_per_scan", [1, 10])
def test_kitti_raw_drive(tmp_path, subdirectory, records_per_scan):
    """The vehicle faces north and moves at 1e-4 degrees a second. Its LiDAR is 0.8 m ahead of the OXTS."""
    drive = tmp_path / "2011_09_26_drive_0001_sync"
    for name, count in (("velodyne_points", 3), ("oxts", 3 * records_per_scan)):
        (drive / name / "data").mkdir(parents=True)
        times = 0.3 * np.arange(count) / count
        dates = (f"2011-09-26 13:02:{25 + time:012.9f}\n" for time in times)
        (drive / name / "timestamps.txt").write_text("".join(dates))
    for index, time in enumerate(times):
        record = [49 + 1e-4 * time, 8.4, 110, 0, 0, np.pi / 2, *[0] * 24]
        np.savetxt(drive / "oxts" / "data" / f"{index:010d}.txt", [record])
    for index in range(3):
        np.ones((4, 4), "f4").tofile(drive / "velodyne_points" / "data" / f"{index:010d}.bin")
    calibration = "calib_time: 25-May-2012 16:47:16\nR: 1 0 0 0 1 0 0 0 1\nT: -0.8 0 0\n"
    (tmp_path / "calib_imu_to_velo.txt").write_text(calibration)

    recording = load(drive / subdirectory)
    expected = [make_pose((0, 0.8 + 1.1132 * index, 0), np.pi / 2) for index in range(3)]
    np.testing.assert_allclose(recording.poses, expected, atol=1e-3)
    np.testing.assert_allclose(recording.times - 1317042145, [0, 0.1, 0.2], atol=1e-5)
    assert recording.notes == ()
