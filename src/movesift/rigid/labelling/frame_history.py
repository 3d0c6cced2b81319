"""The earlier frames that a new frame is compared with: recent ones for fast motion, older ones for slow."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from movesift.geometry.poses import invert_pose
from movesift.rigid.labelling.config import DEFAULT_MOTION_BLUR_CONFIG
from movesift.rigid.registration.pyramid import RgbdPyramid
from movesift.runtime.arrays import AnyArray, IntArray, LabelImage, Pose, TrackId, Vector


@dataclass(eq=False)
class FrameState:
    """A frame with its poses and labels. Only `TrackManager` writes to it.

    Attributes:
        index: Increases by 1 with each processed frame, also in the backward pass.
        rectified_pyramid: Without rolling-shutter distortion. The world is registered to it.
        rectification_map: (H, W) the flat index in `pyramid` of each rectified pixel; None if they are equal.
        angular_velocity: (3,) of the world in the camera frame, in radians per frame.
        track_id_image: (H, W) over the first level of `pyramid`. Empty until the frame is labelled.
        camera_from_body: The pose of each track that has been registered to this frame.
        labelled_track_ids: The tracks that the labelling of this frame accounts for.
        is_recent: False for the state of a keyframe.
        is_camera_fixed: The world's pose is exact, because the camera has not moved.
        drift_ratio: The error of the camera's position, per metre that it has moved.
    """

    index: int
    pyramid: RgbdPyramid
    rectified_pyramid: RgbdPyramid
    rectification_map: IntArray | None = None
    angular_velocity: Vector = field(default_factory=lambda: np.zeros(3))
    track_id_image: LabelImage = field(default_factory=lambda: np.empty((0, 0), np.int32))
    camera_from_body: dict[TrackId, Pose] = field(default_factory=dict)
    labelled_track_ids: frozenset[TrackId] = frozenset()
    is_recent: bool = True
    is_camera_fixed: bool = False
    drift_ratio: float = 0.0

    @property
    def motion_blur_px(self) -> float:
        """The blur that the camera's rotation may have caused, in pixels."""
        angular_speed = math.hypot(*self.angular_velocity.tolist())
        focal_length = self.pyramid.levels[0].intrinsics.fx
        config = DEFAULT_MOTION_BLUR_CONFIG
        return min(config.exposure_periods * angular_speed * focal_length, config.max_blur_px)

    @cached_property
    def rectified_track_id_image(self) -> LabelImage:
        """`track_id_image` over the first level of `rectified_pyramid`."""
        return self.remap_image(True, self.track_id_image)

    def invalidate_rectified_labels(self) -> None:
        """Discard `rectified_track_id_image`, because `track_id_image` has changed."""
        vars(self).pop("rectified_track_id_image", None)

    def compute_camera_drift(self, camera_from_world: Pose, earlier_camera_from_world: Pose) -> float:
        """Return the error of the camera's translation between two poses, in metres."""
        motion = camera_from_world @ invert_pose(earlier_camera_from_world)
        return min(
            self.drift_ratio * math.hypot(*motion[:3, 3].tolist()), DEFAULT_MOTION_BLUR_CONFIG.max_drift_m
        )

    def get_pyramid(self, is_world: bool) -> RgbdPyramid:
        """Return the pyramid to register the world to, or else a body."""
        return self.rectified_pyramid if is_world else self.pyramid

    def remap_image(self, is_world: bool, image: AnyArray) -> AnyArray:
        """Resample an (H, W) image from `pyramid` to `get_pyramid(world)`."""
        return (
            image.take(self.rectification_map) if is_world and self.rectification_map is not None else image
        )

    def make_keyframe_state(self, is_world: bool) -> FrameState:
        """Return the part of this state that a keyframe of the world, or else of a body, needs.

        The result shares `camera_from_body`, `angular_velocity` and, unless it is resampled,
        `track_id_image` with this state, so that later corrections of the frame reach its keyframes.
        """
        pyramid = self.get_pyramid(is_world)
        pyramid = pyramid._replace(levels=pyramid.levels[:1])
        return replace(
            self,
            pyramid=pyramid,
            rectified_pyramid=pyramid,
            rectification_map=None,
            track_id_image=self.remap_image(is_world, self.track_id_image),
            is_recent=False,
        )


class FrameHistory(NamedTuple):
    """The stored frames, latest first."""

    strides: tuple[int, ...]  # A frame is stored while it is the reference for one of these.
    frames: tuple[FrameState, ...] = ()
    sequence_numbers: tuple[int, ...] = ()  # Of `frames`, counting only the frames that were added

    @property
    def added_count(self) -> int:
        """The number of frames that have been added."""
        return self.sequence_numbers[0] + 1 if self.frames else 0

    def with_frame(self, frame: FrameState) -> FrameHistory:
        """Return the history with `frame`, and without the frames that no later one will need."""
        count = self.added_count
        retained = {
            number: stored
            for number, stored in zip(self.sequence_numbers, self.frames, strict=True)
            if any(number % stride == 0 and count - number < 2 * stride - 1 for stride in self.strides)
        }
        return FrameHistory(self.strides, (frame, *retained.values()), (count, *retained))

    def select_reference_frames(self) -> list[FrameState]:
        """Return, for each stride, the latest frame that is at least that old, or else the oldest."""
        if not self.frames:
            return []
        ages = self.added_count - np.array(self.sequence_numbers)
        indices = {min(int(np.searchsorted(ages, stride)), len(ages) - 1) for stride in self.strides}
        return [self.frames[index] for index in sorted(indices)]
