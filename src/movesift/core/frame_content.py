"""What a frame reader returns, and its conversion from the stored form to the sensor frame."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from movesift.core.frame import Frame, convert_depth_to_metres, find_valid_rows
from movesift.core.point_filter import PointFilter
from movesift.geometry.camera import ColourCamera, Intrinsics
from movesift.geometry.poses import rotate_vectors, transform_points
from movesift.runtime.arrays import AnyArray, ColourImage, IntArray, Normals, Points, Pose, Records
from movesift.runtime.ownership import copy_read_only, view_read_only


class CloudWriter(Protocol):
    """Writes a subset of a cloud in the file format from which the cloud was read."""

    @property
    def suffix(self) -> str: ...

    def write(self, path: Path, fields: Records, added: Mapping[str, AnyArray]) -> None:
        """Write the rows `fields`, with the additional (N,) columns `added`."""


class Cloud(NamedTuple):
    """A point cloud as stored. See `Frame` for the attributes."""

    points: Points
    normals: Normals | None = None
    stamps: AnyArray | None = None
    fields: Records | None = None
    scanners: IntArray | None = None
    writer: CloudWriter | None = None


class RgbdImages(NamedTuple):
    """A depth image as stored, with its colour image. See `Frame` for the attributes."""

    depth: AnyArray
    colour: ColourImage | None
    intrinsics: Intrinsics
    depth_scale: float | None = None


type FrameContent = Cloud | RgbdImages

FrameReader = Callable[[], FrameContent]


def get_frame_content(frame: Frame) -> FrameContent:
    """Return the arrays of `frame`, as a reader would."""
    if frame.depth is None or frame.intrinsics is None:
        return Cloud(frame.points, frame.normals, frame.stamps, frame.fields, frame.scanners)
    return RgbdImages(frame.depth, frame.colour, frame.intrinsics)


def make_content_read_only(content: FrameContent) -> FrameContent:
    """Return `content` with read-only views of its arrays, for a reader that returns them repeatedly."""
    return _map_arrays(view_read_only, content)


def copy_to_reader(content: FrameContent) -> FrameReader:
    """Return a reader of a read-only copy of `content`."""
    return partial(type(content), *_map_arrays(copy_read_only, content))


def transform_cloud(cloud: Cloud, sensor_from_stored: Pose) -> Cloud:
    """Apply a (4, 4) transform, which may include a uniform scale. Invalid points become NaN."""
    with np.errstate(all="ignore"):
        points = transform_points(sensor_from_stored, cloud.points)
        points[~find_valid_rows(cloud.points)] = np.nan
        normals = cloud.normals
        if normals is not None:
            normals = rotate_vectors(sensor_from_stored / np.linalg.norm(sensor_from_stored[0, :3]), normals)
    return cloud._replace(points=np.ascontiguousarray(points), normals=normals)


def convert_images(
    images: RgbdImages, colour_camera: ColourCamera | None, point_filter: PointFilter | None
) -> RgbdImages:
    """Register the colour image to the depth image, and set the depth of excluded pixels to 0."""
    if not colour_camera and not point_filter:
        return images
    depth = convert_depth_to_metres(images.depth, images.depth_scale)
    colour = images.colour
    if colour_camera and colour is not None:
        from movesift.geometry.colour_registration import register_colour

        colour = register_colour(colour, colour_camera, depth, images.intrinsics)
    if point_filter:
        points = images.intrinsics.backproject_image(depth).reshape(-1, 3)
        depth[point_filter.find_excluded(points).reshape(depth.shape)] = 0
    return RgbdImages(depth, colour, images.intrinsics)


def _map_arrays(function: Callable[[AnyArray], AnyArray], content: FrameContent) -> FrameContent:
    values: list[Any] = [function(value) if isinstance(value, np.ndarray) else value for value in content]
    return type(content)(*values)
