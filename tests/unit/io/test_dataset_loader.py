"""`load` on directories with sidecar files."""

import numpy as np

from movesift import load
from movesift.geometry.poses import make_pose

POSES = np.array([make_pose((i, 0.5 * i, 0), 0.3 * i, 0.1) for i in range(10)])


def test_kitti_directory(kitti_input_directory, short_street_simulation):
    (kitti_input_directory / "velodyne" / "._000001.bin").write_text("macOS metadata")
    for recording in (load(kitti_input_directory), load(kitti_input_directory / "velodyne")):
        assert len(recording) == 10
        np.testing.assert_array_equal(recording[-1].points, short_street_simulation.recording[9].points)
        np.testing.assert_allclose(
            recording[2:8:2].poses, short_street_simulation.recording.poses[2:8:2], atol=1e-8
        )
        assert (recording[3].name, recording[3].time) == ("000003", 0.3)


def test_tr_line_converts_camera_poses_to_lidar_poses(kitti_input_directory):
    camera_from_lidar = make_pose((0.1, -0.3, 0.2), 1.5, -1.6)
    np.savetxt(
        kitti_input_directory / "poses.txt",
        (camera_from_lidar @ POSES @ np.linalg.inv(camera_from_lidar))[:, :3].reshape(-1, 12),
    )
    (kitti_input_directory / "calib.txt").write_text(
        f"P0: {'1 ' * 12}\nTr: {' '.join(map(str, camera_from_lidar[:3].ravel()))}\n"
    )
    np.testing.assert_allclose(load(kitti_input_directory).poses, POSES, atol=1e-9)
    (kitti_input_directory / "calib.txt").write_text(f"P0: {'1 ' * 12}\n")
    assert not np.allclose(load(kitti_input_directory).poses, POSES)


def test_range_limits_and_ego_box(tmp_path):
    np.savetxt(tmp_path / "a.xyz", [[0.2, 0, 0], [-2, 0.5, 0], [2, 2, 0], [0, 60, 0]])
    frame = load(tmp_path / "a.xyz", min_range=0.5, max_range=50, ego_box="-3,-1,-1,1,1,1")[0]
    assert np.isnan(frame.points).all(axis=1).tolist() == [True, True, False, True]
