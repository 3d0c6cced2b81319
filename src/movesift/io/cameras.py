"""Calibration of depth and colour cameras, and validation of images against it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from movesift.core.frame_content import RgbdImages
from movesift.core.recording import Recording
from movesift.geometry.camera import ColourCamera, Intrinsics, parse_intrinsics
from movesift.io.config import DEFAULT_READER_CONFIG as CONFIG
from movesift.io.images import ImageSize, RawDepthImage, get_image_size
from movesift.io.pose_files import load_pose
from movesift.io.tables import NumericInput, load_numeric_input
from movesift.runtime.arrays import ColourImage
from movesift.runtime.errors import MovesiftError


class CameraOptions(NamedTuple):
    """The camera arguments of `load`."""

    intrinsics: NumericInput | None = None
    depth_scale: float | None = None
    colour_intrinsics: NumericInput | None = None
    colour_extrinsic: NumericInput | None = None

    def resolve_intrinsics(self, size: ImageSize) -> Intrinsics | None:
        """Return the depth camera's intrinsics for images of `size`, or None if they were not given."""
        return None if self.intrinsics is None else load_intrinsics(self.intrinsics, size)


class RgbdFormat(NamedTuple):
    """What all frames of a depth video have in common."""

    depth_size: ImageSize
    colour_size: ImageSize
    intrinsics: Intrinsics
    given_depth_scale: float | None  # Counts per metre, from the user
    default_depth_scale: float  # That of the layout. It applies only to integer images.

    def make_images(
        self, depth: RawDepthImage, colour: ColourImage | None, depth_source: object, colour_source: object
    ) -> RgbdImages:
        """Return one frame, after validating the sizes of its (H, W) depth and (H, W, 3) colour."""
        _require_size(get_image_size(depth), self.depth_size, depth_source)
        if colour is not None:
            _require_size(get_image_size(colour), self.colour_size, colour_source)
        depth_scale = self.given_depth_scale
        if depth_scale is None and depth.dtype.kind != "f":
            depth_scale = self.default_depth_scale
        return RgbdImages(depth, colour, self.intrinsics, depth_scale)


def load_intrinsics(value: NumericInput, size: ImageSize) -> Intrinsics:
    """Return pinhole intrinsics in pixels from a file, text or numbers, validated against the image size."""
    table, source = load_numeric_input(value, (3, 4, 9), "fx,fy,cx,cy or a 3x3 matrix", "intrinsics")
    numbers = table.values
    if sum(name in Intrinsics._fields for name in table.column_names) == len(Intrinsics._fields):
        numbers = numbers[..., [table.column_names.index(name) for name in Intrinsics._fields]]
    intrinsics = parse_intrinsics(numbers, source)
    intrinsics.require_image_size(size, source)
    return intrinsics


def attach_colour_camera(
    recording: Recording, options: CameraOptions, rgbd_format: RgbdFormat, source: object
) -> Recording:
    """Return `recording` with a colour camera, unless its colour is already registered to its depth.

    The calibration comes from `options`, else from the recording, else from scaling the depth camera's.
    """
    recorded_camera = recording.colour_camera
    if options.colour_intrinsics is not None:
        intrinsics = load_intrinsics(options.colour_intrinsics, rgbd_format.colour_size)
    elif recorded_camera:
        intrinsics = recorded_camera.intrinsics
    else:
        intrinsics = _scale_intrinsics_to_colour(rgbd_format, source)

    if options.colour_extrinsic is not None:
        colour_from_depth = load_pose(options.colour_extrinsic, "colour extrinsic")
    elif recorded_camera:
        colour_from_depth = recorded_camera.colour_from_depth
    elif options.colour_intrinsics is not None or rgbd_format.depth_size != rgbd_format.colour_size:
        colour_from_depth = np.eye(4)
    else:
        return recording
    return replace(recording, colour_camera=ColourCamera(intrinsics, colour_from_depth))


def _scale_intrinsics_to_colour(rgbd_format: RgbdFormat, source: object) -> Intrinsics:
    depth_size, colour_size = rgbd_format.depth_size, rgbd_format.colour_size
    scale = depth_size.width / colour_size.width
    height_error = abs(colour_size.height * scale - depth_size.height)
    if height_error >= CONFIG.aspect_ratio_tolerance * depth_size.height:
        raise MovesiftError(
            f"{source}: the aspect ratios differ: colour is {colour_size} and depth is {depth_size}. "
            "Pass --colour-intrinsics and --colour-extrinsic, or register colour to depth."
        )
    return rgbd_format.intrinsics.downscale(scale)


def _require_size(size: ImageSize, expected: ImageSize, source: object) -> None:
    if size != expected:
        raise MovesiftError(
            f"{source}: the image size is {size}, but the first image of its stream is {expected}. "
            "Use one resolution for all frames."
        )
