"""Removing points from a serialised message. Everything else in it is kept, including unknown fields."""

import base64
import io
import json
from typing import Any

import numpy as np
from PIL import Image

from movesift.core.fields import XYZ, index_field_names
from movesift.io.ros import foxglove, images, point_clouds
from movesift.io.ros.containers.base import Buffer, Connection
from movesift.io.ros.serialisation import deserialise_message, serialise_message
from movesift.runtime.arrays import AnyArray, BoolArray


def remove_points(connection: Connection, data: Buffer, is_removed: BoolArray, source: str) -> Buffer:
    """Return a point cloud or depth image without the points or pixels in the (N,) mask `is_removed`."""
    if point_clouds.is_livox(connection):
        return _remove_from_livox(connection, data, is_removed)
    message = deserialise_message(connection, data)
    if connection.message_type in foxglove.CLOUD_TYPES:
        rows = _select_rows(point_clouds.view_foxglove_points(message), ~is_removed)
        if connection.encoding == "json":
            return json.dumps(
                json.loads(bytes(data)) | {"data": base64.b64encode(rows.data).decode()}
            ).encode()
        message.data = rows.tobytes() if connection.encoding == "protobuf" else rows
    elif connection.message_type == point_clouds.POINT_CLOUD_2_TYPE:
        _remove_from_point_cloud_2(message, is_removed)
    elif images.is_compressed(message):
        _remove_from_compressed_depth(message, is_removed, source)
    else:
        depth = images.decode_depth_image(message, source).copy()
        depth[is_removed.reshape(depth.shape)] = _get_missing_value(depth)
        message.data, message.step = depth.view(np.uint8).ravel(), depth[0].nbytes
    return serialise_message(connection, message)


def _remove_from_point_cloud_2(message: Any, is_removed: BoolArray) -> None:
    """An organised cloud keeps its shape."""
    points = point_clouds.view_point_cloud_2(message)
    if message.height == 1:
        message.data, message.width = _select_rows(points, ~is_removed), int(np.count_nonzero(~is_removed))
    else:
        message.data, message.is_dense = points.view(np.uint8).copy(), False
        points, names = message.data.view(points.dtype), index_field_names(points)
        for axis in XYZ:
            points[names[axis]][is_removed] = _get_missing_value(points[names[axis]])
    message.row_step = message.width * message.point_step


def _remove_from_livox(connection: Connection, data: Buffer, is_removed: BoolArray) -> bytes:
    layout = point_clouds.get_livox_layout(connection, data)
    timebase, _, identity, _ = layout.prefix.unpack_from(data, layout.prefix_offset)
    point_count = np.count_nonzero(~is_removed)
    rows = _select_rows(point_clouds.view_livox_points(connection, data), ~is_removed)
    prefix = layout.prefix.pack(timebase, point_count, identity, point_count)
    return bytes(data[: layout.prefix_offset]) + prefix + rows[: len(rows) - layout.padding].tobytes()


def _remove_from_compressed_depth(message: Any, is_removed: BoolArray, source: str) -> None:
    """The counts are stored as PNG, also if they were RVL."""
    header, counts = images.decode_compressed_counts(message, source)
    file = io.BytesIO()
    Image.fromarray(np.where(is_removed.reshape(counts.shape), 0, counts)).save(file, "PNG", compress_level=1)
    message.data = np.frombuffer(header + file.getvalue(), np.uint8)
    message.format = message.format.replace("rvl", "png").replace("tiff", "png")


def _select_rows(points: AnyArray, is_kept: BoolArray) -> AnyArray:
    """Return flat bytes. Indexing the structured array would lose the bytes between its fields."""
    return points.view(np.uint8).reshape(len(points), -1)[is_kept].ravel()


def _get_missing_value(values: AnyArray) -> float:
    return np.nan if values.dtype.kind == "f" else 0
