"""Deciding when a track needs a keyframe, and which keyframes it retains."""

import numpy as np

from movesift.geometry.poses import invert_pose
from movesift.rigid.labelling.frame_history import FrameState
from movesift.rigid.registration.templates import (
    extract_template,
    remove_contradicted_points,
    transform_template,
)
from movesift.rigid.tracks.track import Keyframe, RigidTrack
from movesift.runtime.arrays import BoolArray, FloatArray, Pose, TrackId, Vector


def is_keyframe_needed(track: RigidTrack, frame: FrameState) -> bool:
    """Whether the labelled `frame` is a new view, or shows much more or less than the nearest keyframe."""
    if track.has_low_visibility:
        return False
    config = track.config.keyframes
    distances = track.compute_view_distances(track.camera_from_body)
    pixel_count = np.count_nonzero(frame.track_id_image == track.track_id)
    return bool(
        track.fit.is_keyframe_stale
        or distances.min() > config.insertion_view_distance
        or pixel_count > config.max_area_growth * track.keyframes[distances.argmin()].template.pixel_count
    )


def build_keyframe(track: RigidTrack, frame: FrameState, weights: FloatArray) -> Keyframe | None:
    """Return a keyframe of the pixels with positive (H, W) float32 `weights`, or None if they are too few.

    It stores the frame's images only if `frame` is already labelled.
    """
    config = track.config.keyframes
    body_from_camera = invert_pose(track.camera_from_body)
    template = extract_template(
        frame.get_pyramid(track.is_world),
        frame.remap_image(track.is_world, weights),
        body_from_camera,
        config.max_world_point_count if track.is_world else config.max_body_point_count,
        is_body=not track.is_world,
    )
    if template is None:
        return None
    frame_state = frame.make_keyframe_state(track.is_world) if frame.track_id_image.size else None
    return Keyframe(template, body_from_camera, frame_state, track.shutter_delays)


def transform_keyframe(keyframe: Keyframe, new_from_old: Pose) -> Keyframe:
    """Return `keyframe` in another body frame, without its images."""
    return keyframe._replace(
        template=transform_template(keyframe.template, new_from_old),
        body_from_camera=new_from_old @ keyframe.body_from_camera,
        frame_state=None,
    )


def select_retained_keyframes(track: RigidTrack) -> list[Keyframe]:
    """Return the keyframes that remain when one is added at the track's current pose."""
    keyframes = list(track.keyframes)
    if not keyframes:
        return keyframes
    config = track.config.keyframes
    distances = track.compute_view_distances(track.camera_from_body)
    if distances.min() < config.replacement_view_distance:
        del keyframes[distances.argmin()]
    elif len(keyframes) >= config.max_keyframe_count:  # The first keyframe anchors the track's frame.
        del keyframes[1 + distances[1 : config.max_keyframe_count // 2].argmin()]
    if track.is_world:  # Only the world is compared with old images.
        return keyframes
    return [keyframe._replace(frame_state=None) for keyframe in keyframes]


def prune_world_keyframes(world: RigidTrack, frame: FrameState, is_mover: BoolArray) -> tuple[Keyframe, ...]:
    """Remove from the keyframes in use the points that `frame` sees through, or that lie on a mover.

    A keyframe then outlasts the people in it, and a camera that returns to its view has no drift.

    Args:
        is_mover: (H, W) over the first level of the frame's rectified pyramid.
    """
    config, pose = world.config.keyframes, world.camera_from_body
    pixels, intrinsics = frame.rectified_pyramid.levels[0]
    parameters = np.array(
        [*intrinsics, config.pruning_depth_ratio, frame.pyramid.depth_noise * config.pruning_noise_ratio]
    )

    def prune_keyframe(keyframe: Keyframe) -> Keyframe:
        levels = [
            remove_contradicted_points(points, pose, pixels, is_mover, parameters)
            for points in keyframe.template.levels
        ]
        if len(levels[-1]) < config.min_pruned_point_count:
            return keyframe
        return keyframe._replace(template=keyframe.template._replace(levels=levels))

    selected = [id(keyframe) for keyframe in world.select_keyframes(pose)]
    return tuple(
        prune_keyframe(keyframe) if id(keyframe) in selected else keyframe for keyframe in world.keyframes
    )


def crop_world_keyframes(
    world: RigidTrack, body_track_id: TrackId, centre: Vector, radius: float
) -> tuple[tuple[Keyframe, ...], bool]:
    """Remove a body's bounding sphere from the world keyframes that were not labelled with it.

    Args:
        centre: (3,) in the world frame, in metres.

    Returns:
        The keyframes, and whether all were cropped. Cropping stops at one that would lose too many points.
    """
    keyframes = list(world.keyframes)
    for index, keyframe in enumerate(world.keyframes):
        if keyframe.frame_state and body_track_id in keyframe.frame_state.labelled_track_ids:
            continue
        levels = keyframe.template.levels
        cropped = [points[np.linalg.norm(points[:, :3] - centre, axis=1) > radius] for points in levels]
        if len(cropped[0]) < world.config.keyframes.min_retained_ratio * len(levels[0]):
            return tuple(keyframes), False
        keyframes[index] = keyframe._replace(template=keyframe.template._replace(levels=cropped))
    return tuple(keyframes), True
