"""Writes ROS bags for the tests, through rosbags. All times are seconds after `EPOCH_S`."""

import dataclasses
import io
from contextlib import contextmanager

import numpy as np
from PIL import Image
from rosbags import rosbag1, rosbag2
from rosbags.typesys import get_types_from_msg

from movesift.core.fields import name_columns, pack_columns
from movesift.geometry.poses import poses_to_quaternions
from movesift.io.ros.serialisation import load_typestore

EPOCH_S = 1_700_000_000
_LOG_DELAY_NS = 5_000_000
_POINT_FIELD_DATATYPES = {"u1": 2, "u2": 4, "u4": 6, "f4": 7, "f8": 8, "b1": 11, "f2": 99}
_LIVOX_DEFINITIONS = {
    "livox_ros_driver2/msg/CustomPoint": "uint32 offset_time\nfloat32 x\nfloat32 y\nfloat32 z\n"
    "uint8 reflectivity\nuint8 tag\nuint8 line",
    "livox_ros_driver2/msg/CustomMsg": "std_msgs/Header header\nuint64 timebase\nuint32 point_num\n"
    "uint8 lidar_id\nuint8[3] rsvd\nCustomPoint[] points",
}


def make_records(points, **columns):
    """Return x, y and z as float32, with `ring` and `columns`."""
    ring = np.arange(len(points), dtype="u2") % 32
    return pack_columns(name_columns("xyz", points.astype("f4")) | {"ring": ring} | columns)


@contextmanager
def create_bag(path, compression=None):
    """Yield a writer of a ROS 1 `.bag`, or else of a ROS 2 directory: MCAP if its name says so, or SQLite."""
    is_ros1 = path.suffix == ".bag"
    storage = rosbag2.StoragePlugin.MCAP if "mcap" in path.name else rosbag2.StoragePlugin.SQLITE3
    writer = rosbag1.Writer(path) if is_ros1 else rosbag2.Writer(path, version=9, storage_plugin=storage)
    if compression and is_ros1:
        writer.set_compression(rosbag1.Writer.CompressionFormat[compression])
    elif compression:
        writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    with writer:
        yield BagWriter(writer, is_ros1)


class BagWriter:
    def __init__(self, writer, is_ros1):
        self._writer = writer
        self._typestore = load_typestore(is_ros1)
        self._serialise = self._typestore.serialize_ros1 if is_ros1 else self._typestore.serialize_cdr
        self._connections = {}

    def write_scans(self, count=5, frame_id="lidar", topic="/points", point_count=4, first_index=0):
        """Write clouds at 10 Hz, whose coordinates all equal their index plus 1."""
        for index in range(first_index, first_index + count):
            self.write_cloud(
                topic, index / 10, frame_id, make_records(np.full((point_count, 3), index + 1.0))
            )

    def write_cloud(self, topic, time, frame_id, records, log_time=None, **overrides):
        fields = [
            self._make_message(
                "sensor_msgs/PointField",
                name=name,
                offset=offset,
                datatype=_POINT_FIELD_DATATYPES[dtype.str[1:]],
                count=1,
            )
            for name, (dtype, offset) in records.dtype.fields.items()
        ]
        values = {
            "header": self._make_header(time, frame_id),
            "height": 1,
            "width": len(records),
            "fields": fields,
            "is_bigendian": False,
            "point_step": records.itemsize,
            "row_step": records.nbytes,
            "data": records.view("u1"),
            "is_dense": True,
        }
        log_time = time if log_time is None else log_time
        self.write_message(topic, log_time, "sensor_msgs/PointCloud2", **values | overrides)

    def write_transform(self, time, parent_id, child_id, parent_from_child, topic="/tf"):
        transform = self._make_message(
            "geometry_msgs/Transform",
            translation=self._make_xyz("Vector3", parent_from_child[:3, 3]),
            rotation=self._make_quaternion(parent_from_child),
        )
        stamped_transform = self._make_message(
            "geometry_msgs/TransformStamped",
            header=self._make_header(time, parent_id),
            child_frame_id=child_id,
            transform=transform,
        )
        self.write_message(topic, time, "tf2_msgs/TFMessage", transforms=[stamped_transform])

    def write_pose(self, topic, time, parent_id, pose):
        header = self._make_header(time, parent_id)
        self.write_message(topic, time, "geometry_msgs/PoseStamped", header=header, pose=self.make_pose(pose))

    def write_odometry(self, topic, time, parent_id, child_id, parent_from_child):
        pose = self.make_pose(parent_from_child)
        zero = self._make_xyz("Vector3", np.zeros(3))
        twist = self._make_message("geometry_msgs/Twist", linear=zero, angular=zero)
        covariance = np.zeros(36)
        self.write_message(
            topic,
            time,
            "nav_msgs/Odometry",
            header=self._make_header(time, parent_id),
            child_frame_id=child_id,
            pose=self._make_message("geometry_msgs/PoseWithCovariance", pose=pose, covariance=covariance),
            twist=self._make_message("geometry_msgs/TwistWithCovariance", twist=twist, covariance=covariance),
        )

    def write_image(self, topic, time, frame_id, image, encoding, trailer=b"", height=None):
        height, width = height or len(image), image.shape[1]
        data = np.ascontiguousarray(image).view("u1").ravel()
        self.write_message(
            topic,
            time,
            "sensor_msgs/Image",
            trailer,
            header=self._make_header(time, frame_id),
            height=height,
            width=width,
            encoding=encoding,
            is_bigendian=0,
            step=len(data) // len(image),
            data=data,
        )

    def write_compressed_image(self, topic, time, frame_id, image, image_format, prefix=b""):
        """Without an `image`, `prefix` is the whole data."""
        file = io.BytesIO()
        if image is not None:
            Image.fromarray(image).save(file, "JPEG" if "jpeg" in image_format else "PNG")
        self.write_message(
            topic,
            time,
            "sensor_msgs/CompressedImage",
            header=self._make_header(time, frame_id),
            format=image_format,
            data=np.frombuffer(prefix + file.getvalue(), "u1"),
        )

    def write_camera_info(self, topic, frame_id, intrinsics, size, roi=(0, 0, 0, 0), **overrides):
        roi_values = dict(zip(("x_offset", "y_offset", "width", "height"), roi, strict=True))
        defaults = {
            "distortion_model": "",
            "d": np.zeros(5),
            "p": np.zeros(12),
            "binning_x": 0,
            "binning_y": 0,
        }
        self.write_message(
            topic,
            0,
            "sensor_msgs/CameraInfo",
            header=self._make_header(0, frame_id),
            width=size[0],
            height=size[1],
            k=intrinsics.to_matrix().ravel(),
            r=np.zeros(9),
            roi=self._make_message("sensor_msgs/RegionOfInterest", **roi_values, do_rectify=False),
            **defaults | overrides,
        )

    def write_livox_cloud(self, topic, time, points):
        """`offset_time` is 1000 times a point's index, and `line` is its index."""
        for name, definition in _LIVOX_DEFINITIONS.items():
            self._typestore.register(get_types_from_msg(definition, name))
        point_class = self._typestore.types["livox_ros_driver2/msg/CustomPoint"]
        self.write_message(
            topic,
            time,
            "livox_ros_driver2/CustomMsg",
            header=self._make_header(time, "livox_frame"),
            timebase=EPOCH_S * 10**9,
            point_num=len(points),
            lidar_id=3,
            rsvd=np.zeros(3, "u1"),
            points=[point_class(1000 * index, *point, 9, 16, index) for index, point in enumerate(points)],
        )

    def make_pose(self, pose):
        position, orientation = self._make_xyz("Point", pose[:3, 3]), self._make_quaternion(pose)
        return self._make_message("geometry_msgs/Pose", position=position, orientation=orientation)

    def write_message(self, topic, log_time, type_name, trailer=b"", **values):
        message = self._make_message(type_name, **values)
        data = bytes(self._serialise(message, message.__msgtype__)) + trailer
        self.write_data(topic, log_time, message.__msgtype__, data)

    def write_data(self, topic, log_time, message_type, data):
        if topic not in self._connections:
            self._connections[topic] = self._writer.add_connection(
                topic, message_type, typestore=self._typestore
            )
        log_time_ns = EPOCH_S * 10**9 + round(log_time * 1e9) + _LOG_DELAY_NS
        self._writer.write(self._connections[topic], log_time_ns, data)

    def _make_message(self, type_name, **values):
        """Handles the fields that only one ROS version has, or spells in upper case."""
        message_class = self._typestore.types[type_name.replace("/", "/msg/")]
        names = [field.name for field in dataclasses.fields(message_class)]
        return message_class(**{name: values[name.lower()] for name in names if name.lower() in values})

    def _make_header(self, time, frame_id):
        seconds, nanoseconds = divmod(round(time * 1e9), 10**9)
        stamp = self._make_message("builtin_interfaces/Time", sec=EPOCH_S + seconds, nanosec=nanoseconds)
        return self._make_message("std_msgs/Header", seq=0, stamp=stamp, frame_id=frame_id)

    def _make_xyz(self, type_name, vector):
        x, y, z = vector
        return self._make_message(f"geometry_msgs/{type_name}", x=x, y=y, z=z)

    def _make_quaternion(self, pose):
        x, y, z, w = poses_to_quaternions(pose[None])[0]
        return self._make_message("geometry_msgs/Quaternion", x=x, y=y, z=z, w=w)
