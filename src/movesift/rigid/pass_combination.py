"""Combining the two results for a frame. Each pass has evidence from only one side of it in time."""

from collections.abc import Set

import numpy as np

from movesift.rigid.config import VideoConfig
from movesift.rigid.labelling.data_term import OUTLIER_TRACK_ID, WORLD_TRACK_ID
from movesift.rigid.tracks.estimator import LabelledFrame
from movesift.runtime.arrays import TrackId


def combine_passes(
    forward: LabelledFrame, backward: LabelledFrame, rigid_ids: Set[TrackId], config: VideoConfig
) -> LabelledFrame:
    """Return `backward` with the non-rigid movers of `forward`, and the rigid bodies that it saw better.

    Args:
        rigid_ids: The tracks that are rigid bodies on the evidence of the whole recording.
    """
    image, forward_image = backward.track_id_image.copy(), forward.track_id_image
    # A track that is in only one result is no body, or was merged into one.
    non_rigid_ids = [OUTLIER_TRACK_ID, *(forward.camera_from_body.keys() - rigid_ids)]
    image[(image == WORLD_TRACK_ID) & np.isin(forward_image, non_rigid_ids, kind="table")] = OUTLIER_TRACK_ID
    poses, twists, covariances = (
        dict(values)
        for values in (backward.camera_from_body, backward.degenerate_twists, backward.covariances)
    )
    for track_id in forward.camera_from_body.keys() & rigid_ids:
        mask = forward_image == track_id
        if np.count_nonzero(image[mask] == track_id) < config.min_backward_area_ratio * np.count_nonzero(
            mask
        ):
            image[mask & ~np.isin(image, list(rigid_ids))] = track_id
            if track_id not in poses:
                poses[track_id], covariances[track_id] = (
                    forward.camera_from_body[track_id],
                    forward.covariances[track_id],
                )
                if track_id in forward.degenerate_twists:
                    twists[track_id] = forward.degenerate_twists[track_id]
    return backward._replace(
        track_id_image=image, camera_from_body=poses, degenerate_twists=twists, covariances=covariances
    )
