"""Hand-built tracks and frames for the unit tests of `movesift.rigid`."""

import numpy as np

from movesift.geometry.poses import invert_pose, make_pose
from movesift.rigid.labelling.frame_history import FrameState
from movesift.rigid.registration.templates import build_template
from movesift.rigid.tracks.config import DEFAULT_TRACKING_CONFIG
from movesift.rigid.tracks.track import Keyframe, RigidTrack
from movesift.rigid.tracks.track_classification import TrackStatistics


def make_statistics(frame_count=0, *, vote=3, **fields):
    """Return the statistics of `frame_count` moving frames that each gave `vote`. By default it is rigid."""
    rigidity = frame_count * vote
    defaults = {"observation_count": frame_count, "rigidity": rigidity, "max_rigidity": max(rigidity, 0)}
    return TrackStatistics(moving_frame_count=frame_count, **(defaults | fields))


def make_keyframe(camera_from_body):
    """Return a keyframe of 11 points along the x axis, from -0.5 m to 0.5 m."""
    points = np.zeros((11, 9), np.float32)
    points[:, 0] = np.linspace(-0.5, 0.5, 11)
    return Keyframe(
        build_template([points], 100, is_body=True), invert_pose(camera_from_body), None, np.zeros(2)
    )


def make_track(track_id=3, **fields):
    """Return a track 1 m in front of the camera, with one keyframe from there."""
    pose = make_pose((0, 0, 1))
    defaults = {"camera_from_body": pose, "keyframes": (make_keyframe(pose),)}
    return RigidTrack(track_id, config=DEFAULT_TRACKING_CONFIG, **(defaults | fields))


def make_frame(index, **fields):
    """Return a frame state without images."""
    return FrameState(index, None, None, **fields)
