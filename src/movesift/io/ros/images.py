"""Decoding Image and CompressedImage messages into arrays."""

import io
import re
import struct
from enum import StrEnum
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from movesift.io.clouds.rows import translate_parse_errors
from movesift.io.images import (
    ImageSize,
    RawDepthImage,
    read_colour,
    read_depth,
    read_image_mode,
    require_pixel_count,
)
from movesift.io.ros.containers.chunked import decompress_data
from movesift.io.ros.point_clouds import view_rows
from movesift.runtime.arrays import ColourImage

IMAGE_TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")


class TopicKind(StrEnum):
    """What a sensor topic contains."""

    POINTS = "points"
    DEPTH = "depth"  # In an encoding that REP 118 gives depth
    MONO16 = "16-bit grey"  # Intensity by sensor_msgs, but some drivers publish depth so.
    COLOUR = "colour"
    GREY = "grey"


class _PixelLayout(NamedTuple):
    byte_count: int
    rgb_channels: list[int]


_DEPTH_TYPE_CODES = {"16uc1": "u2", "mono16": "u2", "32fc1": "f4", "64fc1": "f8"}
_GREY_ENCODINGS = ("mono8", "8uc1")
_PIXEL_LAYOUTS = {
    "rgb8": _PixelLayout(3, [0, 1, 2]),
    "rgba8": _PixelLayout(4, [0, 1, 2]),
    **dict.fromkeys(("bgr8", "8uc3"), _PixelLayout(3, [2, 1, 0])),
    **dict.fromkeys(("bgra8", "8uc4"), _PixelLayout(4, [2, 1, 0])),
    **dict.fromkeys(_GREY_ENCODINGS, _PixelLayout(1, [0, 0, 0])),
}
_PACKED_LUMA_OFFSETS = {"yuv422": 1, "uyvy": 1, "yuv422_yuy2": 0, "yuyv": 0}  # Of Y in a pixel's two bytes
# A plane of Y, then one of interleaved chroma: its subsampling, and the offset of U
_SEMI_PLANAR_LAYOUTS = {"nv12": (2, 0), "nv21": (2, 1), "nv24": (1, 0)}
_YUV_ENCODINGS = (*_PACKED_LUMA_OFFSETS, *_SEMI_PLANAR_LAYOUTS)
# BT.601 with limited range, as in cv_bridge. The last column subtracts 16 from Y and 128 from U and V.
_RGB_FROM_YUV = (1.164, 0, 1.596, -222.912, 1.164, -0.391, -0.813, 135.488, 1.164, 2.018, 0, -276.928)
_COMPRESSED_DEPTH_HEADER_BYTES = 12  # Before the PNG or RVL data, in image_transport's compressedDepth
_ZSTD_FORMAT = re.compile(r"; zstd; (\d+)x(\d+) step=(\d+)")  # librealsense's, for YUV


def classify_image_message(message: Any, source: str) -> TopicKind | None:
    """Return the kind of an Image or CompressedImage by its encoding, or None if that is not supported."""
    message = _expand_zstd_image(message)
    encoding = get_encoding(message)
    if is_compressed(message):
        if "compresseddepth" in message.format.lower():
            return TopicKind.DEPTH
        mode = read_image_mode(io.BytesIO(message.data.tobytes()), source)
        if mode.startswith(("I", "F")):
            return TopicKind.MONO16 if encoding == "mono16" else TopicKind.DEPTH
        if encoding in _DEPTH_TYPE_CODES or "bayer" in encoding:  # Depth in 8 bits is a visualisation.
            return None
        return TopicKind.GREY if mode == "L" else TopicKind.COLOUR
    if encoding in _DEPTH_TYPE_CODES:
        return TopicKind.MONO16 if encoding == "mono16" else TopicKind.DEPTH
    if encoding in _GREY_ENCODINGS:
        return TopicKind.GREY
    return TopicKind.COLOUR if encoding in (*_PIXEL_LAYOUTS, *_YUV_ENCODINGS) else None


def decode_depth_image(message: Any, source: str) -> RawDepthImage:
    """Return (H, W) integer counts or float metres from an Image or CompressedImage."""
    with translate_parse_errors(source, "depth image", struct.error):
        if is_compressed(message):
            return _decode_compressed_depth(message, source)
        dtype = np.dtype((">" if message.is_bigendian else "<") + _DEPTH_TYPE_CODES[get_encoding(message)])
        return np.ascontiguousarray(_view_pixels(message, dtype.itemsize, source)).view(dtype)[..., 0]


def decode_colour_image(message: Any, source: str) -> ColourImage:
    """Return (H, W, 3) uint8 RGB from an Image or CompressedImage."""
    with translate_parse_errors(source, "colour image", Exception):
        message = _expand_zstd_image(message)
        if is_compressed(message):
            return read_colour(io.BytesIO(message.data.tobytes()), source)
        encoding = get_encoding(message)
        if encoding in _YUV_ENCODINGS:
            return np.asarray(Image.fromarray(_expand_yuv(message, source)).convert("RGB", _RGB_FROM_YUV))
        layout = _PIXEL_LAYOUTS[encoding]
        pixels = _view_pixels(message, layout.byte_count, source)
        return pixels if encoding == "rgb8" else pixels.take(layout.rgb_channels, axis=2)


def get_encoding(message: Any) -> str:
    """Return the pixel encoding in lower case. For a CompressedImage it is that before compression."""
    return str(message.format if is_compressed(message) else message.encoding).split(";")[0].strip().lower()


def decode_compressed_counts(message: Any, source: str) -> tuple[bytes, RawDepthImage]:
    """Return the header of compressedDepth, which is empty in a plain image, and the (H, W) stored values."""
    data = message.data.tobytes()
    has_header = "compresseddepth" in message.format.lower() and data[1:4] != b"PNG"
    has_header |= data[_COMPRESSED_DEPTH_HEADER_BYTES + 1 :].startswith(b"PNG")
    payload = data[_COMPRESSED_DEPTH_HEADER_BYTES:] if has_header else data
    counts: RawDepthImage
    if "rvl" in message.format.lower():
        from movesift.io.ros.rvl import decode_rvl

        size = ImageSize(*struct.unpack_from("<II", payload))
        require_pixel_count(size, source)
        counts = decode_rvl(payload[8:], size)
    else:
        counts = read_depth(io.BytesIO(payload), source)
    return data[: len(data) - len(payload)], counts


def _decode_compressed_depth(message: Any, source: str) -> RawDepthImage:
    header, counts = decode_compressed_counts(message, source)
    if get_encoding(message) != "32fc1" or not header:
        return counts
    scale, offset = np.frombuffer(header, "<f4", 2, 4)  # Float depth is stored as quantised inverse depth.
    with np.errstate(all="ignore"):
        return np.where(counts > 0, scale / (counts - offset), 0).astype(np.float32)


def _expand_zstd_image(message: Any) -> Any:
    """Return a CompressedImage of zstd-compressed pixels as an Image, and any other message unchanged."""
    if not (is_compressed(message) and (match := _ZSTD_FORMAT.search(message.format))):
        return message
    width, height, step = map(int, match.groups())
    data = np.frombuffer(decompress_data(message.data.tobytes(), "zstd"), np.uint8)
    return SimpleNamespace(encoding=get_encoding(message), width=width, height=height, step=step, data=data)


def _expand_yuv(message: Any, source: str) -> NDArray[np.uint8]:
    """Return (H, W, 3) Y, U and V."""
    encoding, height, width = get_encoding(message), message.height, message.width
    if encoding in _PACKED_LUMA_OFFSETS:
        pixels, luma_offset = _view_pixels(message, 2, source), _PACKED_LUMA_OFFSETS[encoding]
        chroma = pixels[..., 1 - luma_offset].reshape(height, -1, 2).repeat(2, axis=1)
        return np.dstack([pixels[..., luma_offset], chroma])
    require_pixel_count(ImageSize(width, height), source)
    factor, u_offset = _SEMI_PLANAR_LAYOUTS[encoding]
    # Drivers disagree on whether `step` is that of the Y plane, so it is derived from the size.
    stride = len(message.data) * factor**2 // ((factor**2 + 2) * max(height, 1))
    luma = view_rows(message.data, height, width, stride)
    rows = view_rows(
        message.data[stride * height :], height // factor, 2 * width // factor, 2 * stride // factor
    )
    chroma = rows.reshape(height // factor, -1, 2).repeat(factor, axis=0).repeat(factor, axis=1)
    return np.dstack([luma, chroma[..., u_offset], chroma[..., 1 - u_offset]])


def is_compressed(message: Any) -> bool:
    """Return whether `message` is a CompressedImage."""
    return hasattr(message, "format")


def _view_pixels(message: Any, pixel_bytes: int, source: str) -> NDArray[np.uint8]:
    """Return (H, W, pixel_bytes)."""
    require_pixel_count(ImageSize(message.width, message.height), source)
    rows = view_rows(message.data, message.height, message.width * pixel_bytes, message.step)
    return rows.reshape(message.height, message.width, pixel_bytes)
