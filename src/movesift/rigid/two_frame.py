"""The paper's two-frame form."""

from typing import NamedTuple

import numpy as np

from movesift.core.frame import NON_RIGID_ID, Frame, check_depth_unit
from movesift.rigid.config import DEFAULT_TWO_FRAME_CONFIG
from movesift.rigid.frame_preprocessing import preprocess_frame
from movesift.rigid.labelling.graph_cut import OUTLIER_LABEL
from movesift.rigid.labelling.masks import upsample_labels
from movesift.rigid.paper.em import estimate_motions, search_background_motion
from movesift.rigid.paper.surfel_map import build_surfel_map
from movesift.runtime.arrays import LabelImage, Pose
from movesift.runtime.errors import MovesiftError


class PairMotion(NamedTuple):
    """The rigid motions between two frames.

    Attributes:
        mask: (H, W) uint16 over the first frame: 0 no depth, 1 the background, other motions from 2, and
            65535 for outliers.
        motions: By mask value: (4, 4) from a point in the first camera frame to its position in the second.
    """

    mask: LabelImage
    motions: dict[int, Pose]


def find_motions(frame: Frame, reference: Frame) -> PairMotion:
    """Segment `frame` by the rigid motions of its parts to `reference`, after Stückler and Behnke."""
    source = build_surfel_map(preprocess_frame(frame).pyramid)
    target = build_surfel_map(preprocess_frame(reference).pyramid)
    if frame.depth is None or not (check_depth_unit(frame) and check_depth_unit(reference)):
        raise MovesiftError("find_motions: a frame has no depth readings. Give two frames with valid depth.")
    if frame.intrinsics != reference.intrinsics:
        raise MovesiftError("find_motions: the intrinsics differ. Give two frames of one camera.")
    surfels = source.leaf_surfels
    background_motion = search_background_motion(source, target)
    iteration_count = DEFAULT_TWO_FRAME_CONFIG.em_iteration_count
    motions, labels, _ = estimate_motions(source, target, [background_motion], iteration_count)
    mask_values = np.append(np.where(labels == OUTLIER_LABEL, NON_RIGID_ID, labels), 0).astype(np.int32)
    mask = upsample_labels(source.pyramid, mask_values[surfels.index_image], frame.depth)
    return PairMotion(mask.astype(np.uint16), dict(enumerate(motions, start=1)))
