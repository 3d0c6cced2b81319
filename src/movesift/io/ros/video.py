"""A recording from a depth topic, with its CameraInfo and optionally a colour topic."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from movesift.core.frame import MILLIMETRES_PER_METRE
from movesift.core.frame_content import RgbdImages
from movesift.core.recording import Recording, SourceInfo
from movesift.geometry.camera import ColourCamera
from movesift.geometry.distortion import undistort_image
from movesift.io.cameras import CameraOptions, RgbdFormat, attach_colour_camera
from movesift.io.config import DEFAULT_READER_CONFIG as CONFIG
from movesift.io.images import ImageSize, get_image_size
from movesift.io.ordering import match_colour_frames
from movesift.io.ros import realsense
from movesift.io.ros.bag import Bag, MessageAddress
from movesift.io.ros.camera_info import Calibration, decode_calibration, have_same_camera_matrix
from movesift.io.ros.images import decode_colour_image, decode_depth_image
from movesift.io.ros.index import BagIndex
from movesift.io.ros.topics import SensorTopic
from movesift.runtime.arrays import AnyArray, Pose
from movesift.runtime.errors import MovesiftError


class _VideoFormat(NamedTuple):
    rgbd: RgbdFormat
    depth: Calibration
    colour: Calibration


def load_bag_video(
    index: BagIndex, depth: SensorTopic, colour: SensorTopic | None, options: CameraOptions
) -> Recording:
    """Return a frame for each depth image, with the colour image that is nearest in time."""
    bag = index.bag
    first_message = bag.read_first_message(depth.name)
    depth_size = get_image_size(decode_depth_image(first_message, f"{bag}, {depth.name}"))
    depth_calibration = colour_calibration = _resolve_depth_calibration(bag, depth, depth_size, options)
    reasons = [f"Intrinsics: {depth_calibration.description}"]
    depth_scale = MILLIMETRES_PER_METRE
    if options.depth_scale is None and (unit := realsense.read_depth_unit(bag, depth.name, first_message)):
        depth_scale = round(1 / unit[0], 2)
        reasons.append(f"Depth scale: from {unit[1]}")

    depth_addresses = index.streams[depth.name].addresses
    colour_addresses: list[MessageAddress | None] = [None] * len(depth_addresses)
    colour_size, colour_camera = depth_size, None
    if colour:
        colour_addresses = _match_colour_messages(index, depth.name, colour.name)
        first_image = decode_colour_image(bag.read_first_message(colour.name), f"{bag}, {colour.name}")
        colour_size = get_image_size(first_image)
        scaled_intrinsics = depth_calibration.intrinsics.downscale(depth_size.width / colour_size.width)
        colour_calibration = depth_calibration._replace(intrinsics=scaled_intrinsics)
        if colour.camera_info and colour.camera_info is not depth.camera_info:
            colour_from_depth, origin = _lookup_colour_from_depth(index, depth.name, colour.name)
            is_same_camera = depth.camera_info and have_same_camera_matrix(
                depth.camera_info, colour.camera_info
            )
            # Intrinsics that are given for the depth camera also apply to colour from that camera.
            if options.colour_intrinsics is None and not (is_same_camera and options.intrinsics is not None):
                colour_calibration = decode_calibration(colour.camera_info, colour.name, colour_size, bag)
                reasons.append(f"Colour intrinsics: {colour_calibration.description}")
            if options.colour_extrinsic is None:
                reasons.append(f"Colour extrinsic: {origin}")
            colour_camera = ColourCamera(colour_calibration.intrinsics, colour_from_depth)
    if not colour or options.intrinsics is not None or options.colour_intrinsics is not None:
        colour_calibration = colour_calibration._replace(distortion=None)

    rgbd = RgbdFormat(depth_size, colour_size, depth_calibration.intrinsics, options.depth_scale, depth_scale)
    video_format = _VideoFormat(rgbd, depth_calibration, colour_calibration)
    readers = [
        partial(_read_frame, bag, depth_address, colour_address, video_format)
        for depth_address, colour_address in zip(depth_addresses, colour_addresses, strict=True)
    ]
    # Given intrinsics disable undistortion, so a result must not store them to reopen such frames.
    load_options = {"intrinsics": None} if depth_calibration.distortion else {}
    if colour_calibration.distortion:
        load_options = {"intrinsics": None, "colour_intrinsics": None}
    recording = replace(
        Recording.from_readers(readers),
        colour_camera=None if colour_camera is None or _is_registered(colour_camera, rgbd) else colour_camera,
        source=SourceInfo(load_options=load_options, selections=tuple(reasons)),
    )
    return attach_colour_camera(recording, options, rgbd, bag)


def _resolve_depth_calibration(
    bag: Bag, depth: SensorTopic, size: ImageSize, options: CameraOptions
) -> Calibration:
    if intrinsics := options.resolve_intrinsics(size):
        return Calibration(intrinsics, None, "--intrinsics gives them")
    if not depth.camera_info:
        raise MovesiftError(
            f"{bag}: {depth.name} has no CameraInfo topic: none that is calibrated is in its namespace or "
            f"has its frame ID {depth.frame_id!r}. Pass --intrinsics fx,fy,cx,cy."
        )
    calibration = decode_calibration(depth.camera_info, depth.name, size, bag)
    calibration.intrinsics.require_image_size(size, f"{bag}, {depth.name}")
    return calibration


def _read_frame(
    bag: Bag, depth_address: MessageAddress, colour_address: MessageAddress | None, video_format: _VideoFormat
) -> RgbdImages:
    depth_source = bag.describe_message(depth_address)
    depth = _remove_distortion(
        decode_depth_image(bag.read_message(depth_address), depth_source), video_format.depth
    )
    if colour_address is None:
        return video_format.rgbd.make_images(depth, None, depth_source, None)
    colour_source = bag.describe_message(colour_address)
    colour = _remove_distortion(
        decode_colour_image(bag.read_message(colour_address), colour_source), video_format.colour
    )
    return video_format.rgbd.make_images(depth, colour, depth_source, colour_source)


def _remove_distortion(image: AnyArray, calibration: Calibration) -> AnyArray:
    intrinsics, distortion, _ = calibration
    return undistort_image(image, intrinsics, distortion) if distortion else image


def _match_colour_messages(
    index: BagIndex, depth_topic: str, colour_topic: str
) -> list[MessageAddress | None]:
    """Match by header stamp, or by log time if each camera may have its own clock."""
    depth, colour = index.streams[depth_topic], index.streams[colour_topic]
    source = f"{index.bag}, {colour_topic}"
    clock_offset_s = np.abs(depth.times.mean() - colour.times.mean())
    if clock_offset_s > CONFIG.max_camera_clock_offset_s + np.ptp(depth.times) or len(colour.times) == 1:
        matches = match_colour_frames(depth.log_times, colour.log_times, source)
    else:
        matches = match_colour_frames(depth.times, colour.times, source)
    return [None if match is None else colour.addresses[match] for match in matches]


def _lookup_colour_from_depth(index: BagIndex, depth_topic: str, colour_topic: str) -> tuple[Pose, str]:
    """Return the transform and its origin."""
    if (pose := realsense.read_colour_from_depth(index.bag, depth_topic, colour_topic)) is not None:
        return pose, "from the RealSense recorder's transforms"
    depth, colour = index.streams[depth_topic], index.streams[colour_topic]
    link = f"from '{depth.frame_id}' to '{colour.frame_id}'"
    if index.tf_tree.is_connected(depth.frame_id, colour.frame_id):
        return index.tf_tree.lookup_poses(depth.frame_id, depth.times[:1], colour.frame_id)[0], f"tf {link}"
    return np.eye(4), f"the identity, because tf has no link {link}"


def _is_registered(colour_camera: ColourCamera, rgbd_format: RgbdFormat) -> bool:
    """Whether the colour camera coincides with the depth camera."""
    return (
        rgbd_format.colour_size == rgbd_format.depth_size
        and np.allclose(
            colour_camera.intrinsics, rgbd_format.intrinsics, atol=CONFIG.same_intrinsics_tolerance_px
        )
        and np.allclose(colour_camera.colour_from_depth, np.eye(4), atol=CONFIG.same_extrinsic_tolerance)
    )
