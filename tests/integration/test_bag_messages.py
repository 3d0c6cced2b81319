"""Point cloud and image messages as drivers write them, and their calibration."""

from compression import zstd

import cv2
import numpy as np
import pytest

import movesift
from movesift import Intrinsics, MovesiftError, load
from movesift.api.run_metadata import describe_input, reopen_input
from movesift.geometry.poses import make_pose
from movesift.runtime.executors import open_worker_pool
from tests.support.bags import create_bag, make_records
from tests.support.foxglove import write_foxglove_file

SIZE = (80, 60)
INTRINSICS = Intrinsics(70, 72, 39.5, 29.5)
DEPTH = np.full((60, 80), 2000, "u2")
RED = np.full((60, 80, 3), (200, 30, 30), "u1")
REALSENSE_DEPTH, REALSENSE_COLOUR = "/device_0/sensor_0/Depth_0", "/device_0/sensor_1/Color_0"


@pytest.fixture
def load_camera(tmp_path):
    """Return a function that loads a bag with one depth image, its CameraInfo, and what `write` adds."""

    def load_camera(write=None, topic="/cam/depth/image_raw", depth=DEPTH, size=SIZE, options=None, **info):
        with create_bag(tmp_path / "a.bag") as writer:
            writer.write_camera_info(
                f"{topic.rpartition('/')[0]}/camera_info", "optical", INTRINSICS, size, **info
            )
            if depth is not None:
                writer.write_image(topic, 0, "optical", depth, "16UC1")
            if write:
                write(writer)
        return load(tmp_path / "a.bag", **options or {})

    return load_camera


def assert_reopens(recording, directory):
    """Assert that a stored result would find the same frames."""
    with open_worker_pool(None) as workers:
        record = describe_input(recording, "none", directory, workers)
    np.testing.assert_array_equal(
        reopen_input(recording, record, directory, None)[0].depth, recording[0].depth
    )


def encode_rvl(counts):
    numbers, previous = [], 0
    pixels = counts.ravel().tolist()
    while pixels:
        zero_count = next((index for index, value in enumerate(pixels) if value), len(pixels))
        end = [*pixels, 0].index(0, zero_count)
        numbers += [zero_count, end - zero_count]
        for value in pixels[zero_count:end]:
            numbers.append(((value - previous) << 1) ^ ((value - previous) >> 31))
            previous = value
        pixels = pixels[end:]
    nibbles = ""
    for number in numbers:
        *low_digits, high_digit = reversed(f"{number:o}")
        nibbles += "".join(f"{8 + int(digit):x}" for digit in low_digits) + high_digit
    return np.frombuffer(bytes.fromhex(nibbles + "0" * (-len(nibbles) % 8)), ">u4").astype("<u4").tobytes()


@pytest.mark.parametrize("name", ["a.bag", "sqlite"])
def test_livox_custom_message(tmp_path, rng, name):
    points = rng.normal(0, 5, (7, 3)).astype("f4")
    with create_bag(tmp_path / name) as writer:
        for index, count in enumerate((7, 0, 1)):
            writer.write_livox_cloud("/livox/lidar", index / 10, points[:count])
    frames = list(load(tmp_path / name))
    assert [len(frame.points) for frame in frames] == [7, 0, 1]
    np.testing.assert_array_equal(frames[0].points, points)
    assert (frames[0].stamps[-1], frames[0].fields["line"][-1], frames[0].fields["tag"][-1]) == (6000, 6, 16)


@pytest.mark.parametrize("encoding", ["json", "protobuf"])
def test_foxglove_cloud_with_its_pose_and_transforms(tmp_path, rng, encoding):
    records = make_records(rng.normal(0, 5, (9, 3)), intensity=np.full(9, 200, "u1"))
    mount, bases = make_pose((1, 0, 2), yaw=0.4), np.array([make_pose((k, 0, 0)) for k in range(3)])
    write_foxglove_file(tmp_path / "a.mcap", encoding, [records] * 3, mount, bases)
    recording = load(tmp_path / "a.mcap")
    assert recording[2].fields.tolist() == records.tolist()
    np.testing.assert_allclose(recording.times, [5, 5.1, 5.2])
    np.testing.assert_allclose(recording.poses, bases @ mount, atol=1e-9)


def test_unneeded_topics_and_fields_do_not_block_loading(tmp_path):
    records = make_records(np.ones((4, 3)), is_ground=np.ones(4, bool), unknown=np.ones(4, "f2"))
    with create_bag(tmp_path / "bag") as writer:
        writer.write_cloud("/ouster/points", 0, "os_lidar", records)
        writer.write_camera_info("/ouster/camera_info", "os_lidar", INTRINSICS, SIZE)
        for name in ("range", "signal", "reflec", "nearir"):
            writer.write_image(f"/ouster/{name}_image", 0, "os_lidar", DEPTH, "mono16")
        writer.write_compressed_image("/video", 0, "camera", None, "h264", bytes(20))
        for type_name in ("sensor_msgs/msg/Image", "sensor_msgs/msg/CameraInfo", "nav_msgs/msg/Odometry"):
            writer.write_data(f"/broken/{type_name}", 0, type_name, b"\0\1\0\0")
    assert load(tmp_path / "bag")[0].fields.dtype.names == ("x", "y", "z", "ring", "is_ground")


def test_rectified_topic_uses_the_projection_matrix(load_camera):
    projection = np.array([50, 0, 42, 0, 0, 55, 28, 0, 0, 0, 1, 0.0])
    frame = load_camera(topic="/cam/depth/image_rect", p=projection, d=np.array([0.3, 0, 0, 0, 0]))[0]
    assert (frame.intrinsics, frame.depth.min()) == ((50, 55, 42, 28), 2)


@pytest.mark.parametrize(
    ("depth", "info", "expected"),
    [
        (DEPTH[:40, :48], {"roi": (10, 6, 48, 40)}, (70, 72, 29.5, 23.5)),
        (DEPTH[:20, :24], {"roi": (10, 6, 48, 40), "binning_x": 2, "binning_y": 2}, (35, 36, 14.5, 11.5)),
        (DEPTH[:30], {"binning_y": 2}, (70, 36, 39.5, 14.5)),
    ],
)
def test_roi_and_binning(load_camera, depth, info, expected):
    assert load_camera(depth=depth, **info)[0].intrinsics == expected


@pytest.mark.parametrize(
    ("model", "coefficients"),
    [
        ("plumb_bob", [-0.3, 0.1, 0.01, -0.02, 0.01]),
        ("rational_polynomial", [0.5, 0.1, 0.01, -0.02, 0.01, 0.8, 0.2, 0.03]),
        ("equidistant", [0.05, -0.02, 0.01, 0.003]),
    ],
)
def test_raw_images_are_undistorted_as_by_opencv(tmp_path, load_camera, model, coefficients):
    depth = (1000 + np.arange(60 * 80)).reshape(60, 80).astype("u2")
    colour = np.dstack([depth.astype("u1")] * 3)
    recording = load_camera(
        lambda writer: writer.write_image("/cam/color/image_raw", 0, "optical", colour, "rgb8"),
        depth=depth,
        distortion_model=model,
        d=np.array(coefficients),
    )
    module, matrix = cv2.fisheye if model == "equidistant" else cv2, INTRINSICS.to_matrix()
    maps = module.initUndistortRectifyMap(
        matrix, np.array(coefficients), np.eye(3), matrix, SIZE, cv2.CV_32FC1
    )
    expected = cv2.remap(depth, *maps, cv2.INTER_NEAREST)
    assert (np.rint(1000 * recording[0].depth) == expected).mean() > 0.999
    assert (recording[0].colour[..., 0] == expected.astype("u1")).mean() > 0.999
    assert_reopens(recording, tmp_path)
    np.testing.assert_allclose(load(recording.path, intrinsics=INTRINSICS)[0].depth, depth / 1000, 1e-6)


def test_given_intrinsics_apply_to_registered_colour(load_camera):
    projection = np.array([50, 0, 42, 0, 0, 55, 28, 0, 0, 0, 1, 0.0])

    def write(writer):
        writer.write_camera_info("/cam/color/camera_info", "optical", INTRINSICS, SIZE, p=projection)
        writer.write_image("/cam/color/image_rect", 0, "optical", RED, "rgb8")

    recording = load_camera(write, "/cam/depth/image_rect", p=projection, options={"intrinsics": INTRINSICS})
    assert recording.colour_camera is None
    np.testing.assert_array_equal(recording[0].colour, RED)


@pytest.mark.parametrize("info_topic", ["/webcam/camera_info", "/cam/color/camera_info", "/cam/camera_info"])
def test_camera_info_of_another_camera_is_not_used(tmp_path, info_topic):
    with create_bag(tmp_path / "a.bag") as writer:
        writer.write_camera_info(info_topic, "colour_optical", INTRINSICS, SIZE)
        writer.write_image("/cam/colour", 0, "colour_optical", RED, "rgb8")
        writer.write_image("/cam/depth", 0, "depth_optical", DEPTH, "16UC1")
    with pytest.raises(MovesiftError, match="/cam/depth has no CameraInfo"):
        load(tmp_path / "a.bag")


@pytest.mark.parametrize("namespace", ["/iris", "/depth_camera", "/infrastructure"])
def test_encoding_tells_colour_from_depth(load_camera, namespace):
    def write(writer):
        writer.write_compressed_image(f"{namespace}/rgb_to_depth/compressed", 0, "optical", RED, "jpeg")
        writer.write_image(f"{namespace}/ir/image_raw", 0, "optical", DEPTH // 2, "16UC1")
        writer.write_image("/webcam/image_raw", 0, "webcam", RED // 2, "rgb8")

    frame = load_camera(write, f"{namespace}/aligned_depth_to_infra1/image_raw")[0]
    assert frame.depth.min() == 2
    np.testing.assert_allclose(frame.colour, RED, atol=2)


def test_unusable_colour_is_dropped_unless_requested(tmp_path, load_camera):
    recording = load_camera(lambda writer: writer.write_image("/webcam", 0, "webcam", RED[:30], "rgb8"))
    assert recording[0].colour is None
    assert "/webcam is not used as colour" in recording.notes[0]
    with pytest.raises(MovesiftError, match="aspect ratios differ"):
        load(recording.path, topic="/webcam")


def test_result_without_colour_reopens_without_it(tmp_path, load_camera):
    def write(writer):
        writer.write_image("/cam/color/image_raw", 0, "optical", RED, "rgb8")

    recording = load_camera(write, options={"topic": "none"})
    assert recording[0].colour is None
    assert_reopens(recording, tmp_path)


@pytest.mark.parametrize(
    ("encoding", "code"),
    [("yuv422", "UYVY"), ("yuv422_yuy2", "YUY2"), ("nv12", "NV12"), ("nv21", "NV21"), ("zstd", "YUY2")],
)
def test_yuv_is_converted_as_by_opencv(load_camera, rng, encoding, code):
    pixels = rng.integers(16, 236, (90, 80) if "NV" in code else (60, 80, 2)).astype("u1")

    def write(writer):
        header = "/cam/color/image_raw", 0, "optical"
        if encoding == "zstd":
            writer.write_compressed_image(
                *header, None, "YUYV; zstd; 80x60 step=160", zstd.compress(pixels.tobytes())
            )
        else:
            writer.write_image(*header, pixels, encoding, height=60)

    expected = cv2.cvtColor(pixels, getattr(cv2, f"COLOR_YUV2RGB_{code}"))
    np.testing.assert_allclose(load_camera(write)[0].colour, expected.astype(int), atol=1)


def test_rvl_depth(load_camera, rng):
    depth = rng.integers(1, 60_000, (60, 80)).astype("u2") * (rng.random((60, 80)) > 0.3)
    depth[:3] = depth[-2:] = 0
    data = bytes(12) + np.array(SIZE, "<u4").tobytes() + encode_rvl(depth)

    def write(writer):
        for time, prefix in enumerate((data, data[:-40])):
            topic = "/cam/depth/image_raw/compressedDepth"
            writer.write_compressed_image(topic, time, "optical", None, "16UC1; compressedDepth rvl", prefix)

    recording = load_camera(write, depth=None)
    np.testing.assert_allclose(recording[0].depth, depth / 1000, 1e-6)
    with pytest.raises(MovesiftError, match="truncated"):
        recording[1]


@pytest.mark.parametrize("version", ["Depth Units", "Depth_Units", "per image"])
def test_realsense_bag(tmp_path, version):
    trailer = np.float32(0.00025).tobytes() if version == "per image" else b""
    with create_bag(tmp_path / "a.bag") as writer:
        if not trailer:
            writer.write_message(
                f"/device_0/sensor_0/option/{version}/value", 0, "std_msgs/Float32", data=0.00025
            )
        for stream, image, encoding in (
            (REALSENSE_DEPTH, 4 * DEPTH, "mono16"),
            ("/device_0/sensor_0/Infrared_1", DEPTH, "16UC1"),
            (REALSENSE_COLOUR, RED, "rgb8"),
        ):
            writer.write_camera_info(f"{stream}/info/camera_info", "", INTRINSICS, SIZE)
            writer.write_image(f"{stream}/image/data", 0, "1" if trailer else "0", image, encoding, trailer)
    frame = load(tmp_path / "a.bag")[0]
    np.testing.assert_allclose(frame.depth, 2, 1e-6)
    np.testing.assert_array_equal(frame.colour, RED)


def test_realsense_database(tmp_path):
    info = "width=80;height=60;fx=70;ppx=39.5;fy=72;ppy=29.5;model=Brown Conrady;coeffs=0,0,0,0,0"
    strings = {
        "/device_0/sensor_0/option/Depth_Units/value": "0.000250",
        f"{REALSENSE_DEPTH}/camera_info": info,
        f"{REALSENSE_COLOUR}/camera_info": info,
        f"{REALSENSE_DEPTH}/tf/ref_0": "rotation=1,0,0,0,1,0,0,0,1;translation=0,0,0",
        f"{REALSENSE_COLOUR}/tf/ref_0": "rotation=0,1,0,-1,0,0,0,0,1;translation=0.015,0,0",
    }
    with create_bag(tmp_path / "bag") as writer:
        for topic, text in strings.items():
            writer.write_message(topic, 0, "std_msgs/String", data=text)
        writer.write_image(f"{REALSENSE_DEPTH}/image/data", 0, "Depth", 4 * DEPTH, "mono16")
        writer.write_image(f"{REALSENSE_COLOUR}/image/data", 0, "Color", RED, "rgb8")
    recording = load(tmp_path / "bag" / "bag.db3")
    assert movesift.describe(recording)["median_depth"] == pytest.approx(2)
    np.testing.assert_allclose(
        recording.colour_camera.colour_from_depth, make_pose((0.015, 0, 0), np.pi / 2), atol=1e-9
    )
