"""Depth and RGB-D video on disk."""

import shutil

import numpy as np
import pytest
from PIL import Image

from movesift import MovesiftError, load
from movesift.geometry.poses import make_pose
from movesift.io.trajectories import write_trajectory


def write_constant_image(path, value, dtype="u2", shape=(480, 640)):
    path.parent.mkdir(exist_ok=True)
    Image.fromarray(np.full(shape, value, dtype)).save(path)


@pytest.fixture
def video_directory(tmp_path):
    for number in (9, 10, 11):
        write_constant_image(tmp_path / "depth" / f"d_{number}.png", 1000 + number)
        write_constant_image(tmp_path / "rgb" / f"c_{number:03d}.PNG", number, "u1", (480, 640, 4))
    (tmp_path / "cam_K.txt").write_text("500 0 320\n0 600 240\n0 0 1\n")
    return tmp_path


@pytest.fixture
def tum_directory(video_directory):
    (video_directory / "cam_K.txt").unlink()
    (video_directory / "depth.txt").write_text(
        "# depth\n1.0 depth/d_9.png\n\n1.1 depth/d_10.png\n1.2 depth/d_11.png\n"
    )
    (video_directory / "rgb.txt").write_text("time,file\r\n0.99,rgb/c_009.PNG\r\n1.19,rgb\\c_011.PNG\r\n")
    return video_directory


def test_standalone_depth_images_by_directory_or_pattern(video_directory):
    with pytest.raises(MovesiftError, match="parent directory"):
        load(video_directory / "depth")
    capture = (video_directory / "depth").rename(video_directory / "capture")
    (capture / "K.txt").write_text("500 0 320\n0 600 240\n0 0 1\n")
    for path in capture, capture / "d_*.png":
        assert load(path, intrinsics=(500, 600, 320, 240)).names == ["d_9", "d_10", "d_11"]


def test_image_directories(video_directory):
    write_constant_image(video_directory / "depth" / "d_11.png", 65535)
    first, _, last = load(video_directory)
    assert (first.name, first.time, first.intrinsics) == ("d_9", 0, (500, 600, 320, 240))
    np.testing.assert_allclose(first.points[-1], np.array([319 / 500, 239 / 600, 1]) * 1.009, rtol=1e-6)
    assert (first.colour.shape, first.colour.max(), last.colour.max()) == ((480, 640, 3), 9, 11)
    assert not last.depth.any()


def test_tum_layout_pairs_by_time_and_has_default_calibration(tum_directory):
    first, second, third = load(tum_directory)
    assert (first.time, first.intrinsics) == (1.0, (525, 525, 319.5, 239.5))
    assert first.depth.max() == pytest.approx(1009 / 5000)
    assert (first.colour.max(), second.colour, third.colour.max()) == (9, None, 11)
    overridden = load(tum_directory, intrinsics="400, 410,300,200", depth_scale=100)[0]
    assert (overridden.intrinsics, overridden.depth.max()) == ((400, 410, 300, 200), pytest.approx(10.09))


def test_poses_at_another_rate_are_interpolated(tum_directory):
    write_trajectory(
        tum_directory / "imu.txt", np.array([0.9, 1.3]), np.array([make_pose(), make_pose((4, 0, 0), 0.4)])
    )
    np.testing.assert_allclose(
        load(tum_directory, poses=tum_directory / "imu.txt")[0].pose, make_pose((1, 0, 0), 0.1), atol=1e-3
    )


def test_unsynchronised_colour_is_rejected(tum_directory):
    (tum_directory / "rgb.txt").write_text("7 rgb/c_009.PNG\n")
    with pytest.raises(MovesiftError, match="cannot be paired"):
        load(tum_directory)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (
            lambda directory: write_constant_image(directory / "depth/d_10.png", 9, "u1"),
            "d_10.png: an 8-bit image",
        ),
        (lambda directory: (directory / "rgb/c_010.PNG").unlink(), "none matches d_10.png"),
        (
            lambda directory: write_constant_image(directory / "rgb/c_010.PNG", 9, "u1", (24, 32)),
            "c_010.PNG: the image size is 32x24",
        ),
        (lambda directory: (directory / "cam_K.txt").unlink(), "no intrinsics"),
        (
            lambda directory: (directory / "cam_K.txt").write_text("900 900 960 540"),
            "does not fit images of 640x480",
        ),
        (lambda directory: (directory / "depth/d_10.png").write_bytes(b"\x89PNG"), "d_10.png: truncated"),
        (
            lambda directory: [write_constant_image(path, 0) for path in directory.glob("depth/*")],
            "no frame has enough depth",
        ),
    ],
)
def test_invalid_input_is_reported(run_command, video_directory, tmp_path_factory, damage, message):
    damage(video_directory)
    status, out, err = run_command(
        "bodies", video_directory, "-o", tmp_path_factory.mktemp("out"), expected_status=2
    )
    assert (status, out) == (2, "")
    assert message in err


def test_bodies_suggests_segment_for_clouds(run_command, video_directory, kitti_input_directory):
    assert (
        "use segment"
        in run_command(
            "bodies", kitti_input_directory, "-o", video_directory / "out", expected_status=2
        ).stderr
    )


def test_depth_without_colour(run_command, video_directory):
    shutil.rmtree(video_directory / "rgb")
    output = run_command("bodies", video_directory, "-o", video_directory / "out").stdout
    assert "No rigid body moves in 3 frames.\nTracking cues: depth." in output
    assert np.asarray(Image.open(video_directory / "out/masks/d_9.png")).tolist() == [[1] * 640] * 480
