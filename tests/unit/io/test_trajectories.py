"""Pose files, and the coverage of a trajectory."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from movesift import MovesiftError
from movesift.geometry.poses import make_pose
from movesift.io.pose_files import read_trajectory
from movesift.io.trajectories import Trajectory, is_covered, is_in_gap, write_trajectory

POSES = np.array([make_pose((i, 0.5 * i, 0), 0.3 * i, 0.1) for i in range(10)])


@pytest.mark.parametrize("rows", [POSES[:, :3].reshape(-1, 12), POSES.reshape(-1, 16), POSES.reshape(-1, 4)])
def test_poses_as_matrices(tmp_path, rows):
    np.savetxt(tmp_path / "p", rows)
    np.testing.assert_allclose(read_trajectory(tmp_path / "p").poses, POSES)


def test_header_determines_the_quaternion_order(tmp_path):
    write_trajectory(tmp_path / "p", np.arange(10) / 10, POSES)
    np.savetxt(
        tmp_path / "q", np.loadtxt(tmp_path / "p")[:, [0, 7, 4, 5, 6, 1, 2, 3]], header="t qw qx qy qz x y z"
    )
    for name in "pq":
        poses, times = read_trajectory(tmp_path / name)
        np.testing.assert_allclose(poses, POSES, atol=1e-6)
        np.testing.assert_allclose(times, np.arange(10) / 10)


def test_poses_among_other_columns(tmp_path):
    header = "#timestamp [ns], p_R_x [m], p_R_y [m], p_R_z [m], q_w [], q_x [], q_y [], q_z [], v_x, note"
    (tmp_path / "p").write_text(f"{header}\n1403636580000000000,1,2,3,1,0,0,0,9,good\n")
    poses, times = read_trajectory(tmp_path / "p")
    assert (poses.tolist(), times.tolist()) == ([make_pose((1, 2, 3)).tolist()], [1403636580])


@settings(max_examples=200)
@given(st.text('0123456789 .,;-e\n\t#"nafqxw', max_size=120) | st.lists(st.floats(), max_size=24).map(str))
def test_arbitrary_text_raises_only_movesift_error(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "poses"
    path.write_text(text)
    try:
        assert np.isfinite(read_trajectory(path).poses).all()
    except MovesiftError as error:
        assert "poses" in str(error)  # noqa: PT017


@pytest.mark.parametrize(
    ("pose_times", "time", "expected"),
    [
        ([0, 0.1, 0.2], -0.14, True),
        ([0, 0.1, 0.2], 0.34, True),
        ([0, 0.1, 0.2], 0.36, False),
        ([0, 1, 2], 2.4, True),  # Half a period is longer than the minimum extrapolation.
        ([0, 1, 2], 2.6, False),
        ([1], 1.01, False),
    ],
)
def test_coverage_extends_slightly_past_the_ends(pose_times, time, expected):
    trajectory = Trajectory(POSES[: len(pose_times)], np.array(pose_times, float))
    assert is_covered(trajectory, np.array([time])).tolist() == [expected]


@pytest.mark.parametrize(
    ("period_s", "gap_s", "expected"), [(0.01, 0.9, False), (0.01, 1.1, True), (1, 9, False), (1, 11, True)]
)
def test_gap_exceeds_one_second_and_ten_periods(period_s, gap_s, expected):
    times = np.cumsum([0, period_s, period_s, gap_s, period_s])
    query_times = np.array([period_s / 2, times[2] + gap_s / 2])
    assert is_in_gap(Trajectory(POSES[:5], times), query_times).tolist() == [False, expected]
