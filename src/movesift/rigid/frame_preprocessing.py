"""The work on a frame that needs no other frame, and so can run on any thread."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from movesift.core.frame import Frame, copy_metadata
from movesift.rigid.labelling.data_term import OUTLIER_TRACK_ID
from movesift.rigid.labelling.masks import upsample_labels
from movesift.rigid.registration.pyramid import RgbdPyramid, build_pyramid, downsample_image
from movesift.rigid.tracks.labelling_problem import SampledSurfels
from movesift.rigid.user_input import validate_mask
from movesift.runtime.arrays import BoolArray, DepthImage, LabelImage
from movesift.runtime.errors import MovesiftError

_MIN_IMAGE_SIZE_PX = 32


class PreprocessedFrame(NamedTuple):
    """A validated depth frame with its pyramid."""

    frame: Frame
    depth: DepthImage
    exclusion_mask: BoolArray | None  # (H, W) at the frame's size
    pyramid: RgbdPyramid
    sampled_surfels: SampledSurfels | None = None  # If they were precomputed

    def upsample_track_ids(self, track_id_image: LabelImage) -> LabelImage:
        """Resample from the pyramid's first level to the frame's size. Excluded pixels become outliers."""
        upsampled = upsample_labels(self.pyramid, track_id_image, self.depth)
        if self.exclusion_mask is not None:
            upsampled[self.exclusion_mask & (self.depth > 0)] = OUTLIER_TRACK_ID
        return upsampled


def preprocess_frame(frame: Frame, exclude: ArrayLike | None = None) -> PreprocessedFrame:
    """Build the pyramid. Raise MovesiftError unless `frame` is a depth image and `exclude` has its shape."""
    if not isinstance(frame, Frame) or frame.depth is None or frame.intrinsics is None:
        raise MovesiftError(
            "bodies needs depth images: use segment for clouds, or give Frame(depth=..., intrinsics=...)."
        )
    if min(frame.depth.shape) < _MIN_IMAGE_SIZE_PX:
        raise MovesiftError(
            f"{frame.name or 'depth'}: shape {frame.depth.shape} has a side below {_MIN_IMAGE_SIZE_PX} "
            "pixels. Give larger images."
        )
    pyramid = build_pyramid(frame.depth, frame.colour, frame.intrinsics)
    exclusion_mask = None
    if exclude is not None:
        exclusion_mask = np.not_equal(validate_mask(exclude, frame.depth.shape, "exclude"), 0)
        pyramid = pyramid._replace(exclusion_mask=downsample_image(exclusion_mask, pyramid))
    return PreprocessedFrame(copy_metadata(frame), frame.depth, exclusion_mask, pyramid)
