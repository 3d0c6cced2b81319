"""A pushed frame in the form that the shared stages take: a recording of two frames.

Deskewing and the vote tolerances need the sensor's velocity, which a `ScanLoader` derives from consecutive
poses. So the pushed frame is at `CURRENT_INDEX`, after a frame that carries the previous pose and time.
"""

from functools import partial
from typing import override

import numpy as np

from movesift.core.frame import Frame
from movesift.core.frame_content import get_frame_content
from movesift.core.recording import Recording
from movesift.geometry.ground import GroundModel
from movesift.preprocessing.scan_loader import ReturnFilter, Scan, ScanLoader
from movesift.preprocessing.sensor_profile import SensorProfile
from movesift.runtime.arrays import Pose

CURRENT_INDEX = 1


def build_frame_pair(
    previous_frame: Frame, frame: Frame, world_from_previous: Pose, world_from_current: Pose, time_step: float
) -> Recording:
    """Return a recording of two frames that are `time_step` apart. A step of 1 means no timestamps."""
    readers = [partial(get_frame_content, previous_frame), partial(get_frame_content, frame)]
    time = frame.time or 0.0
    times = np.array([time - time_step, time])
    has_timestamps = time_step != 1
    poses = np.array([world_from_previous, world_from_current])
    return Recording(
        readers, [previous_frame.name, frame.name], times, has_timestamps, poses, mounts=frame.mounts
    )


def build_pose_pair(
    frame: Frame, world_from_previous: Pose, world_from_current: Pose, time_step: float = 1
) -> Recording:
    """Return `frame` at two poses, for the stages that need only the pose of the previous frame."""
    return build_frame_pair(frame, frame, world_from_previous, world_from_current, time_step)


class PreloadedScanLoader(ScanLoader):
    """A `ScanLoader` of a pair that loads the current scan once, for the three stages and two threads."""

    def __init__(
        self,
        pair: Recording,
        profile: SensorProfile,
        ground: GroundModel | None,
        return_filter: ReturnFilter | None = None,
    ) -> None:
        super().__init__(pair, profile, ground, return_filter=return_filter)
        self._current_scan = super().load_scan(CURRENT_INDEX)

    @override
    def load_scan(self, index: int) -> Scan:
        return self._current_scan if index == CURRENT_INDEX else super().load_scan(index)
