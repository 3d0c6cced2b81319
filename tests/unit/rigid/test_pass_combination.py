import numpy as np

from movesift.rigid.config import DEFAULT_VIDEO_CONFIG
from movesift.rigid.pass_combination import combine_passes
from movesift.rigid.tracks.estimator import LabelledFrame


def make_labelled_frame(track_ids, rigid_ids=(), other_ids=()):
    poses = {track_id: np.eye(4) for track_id in (*rigid_ids, *other_ids)}
    covariances = dict.fromkeys(poses, np.eye(6))
    return LabelledFrame(
        np.array([track_ids]), np.eye(4), np.eye(4), poses, frozenset(rigid_ids), {}, covariances
    )


def test_a_non_rigid_mover_of_either_pass_is_kept():
    forward, backward = make_labelled_frame([1, 4, 2, 2], other_ids=[4]), make_labelled_frame([2, 2, 1, 2])
    assert combine_passes(forward, backward, set(), DEFAULT_VIDEO_CONFIG).track_id_image.tolist() == [
        [1, 1, 1, 2]
    ]


def test_a_body_that_the_backward_pass_lost_keeps_its_mask_and_its_pose():
    forward, backward = make_labelled_frame([3, 3, 2], [3]), make_labelled_frame([2, 1, 2])
    combined = combine_passes(forward, backward, {3}, DEFAULT_VIDEO_CONFIG)
    assert combined.track_id_image.tolist() == [[3, 3, 2]]
    assert list(combined.camera_from_body) == [3]


def test_a_body_keeps_its_forward_mask_from_before_it_was_classified():
    forward, backward = make_labelled_frame([3, 3, 2], other_ids=[3]), make_labelled_frame([2, 1, 2])
    assert combine_passes(forward, backward, {3}, DEFAULT_VIDEO_CONFIG).track_id_image.tolist() == [[3, 3, 2]]
