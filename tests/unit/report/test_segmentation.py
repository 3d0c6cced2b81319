"""The summary sentences of `segment`."""

import pytest

from movesift.report.segmentation import describe_method, summarise_segmentation


@pytest.mark.parametrize(
    ("moving_count", "track_count", "expected"),
    [
        (0, 0, "Nothing moves among the 2,000 points in 4 frames."),
        (50, 0, "50 of 2,000 points in 4 frames are moving (2.5%)."),
        (50, 1, "50 of 2,000 points in 4 frames are moving (2.5%), on 1 track."),
        (50, 2, "50 of 2,000 points in 4 frames are moving (2.5%), on 2 tracks."),
    ],
)
def test_the_summary_states_the_counts(moving_count, track_count, expected):
    run = {"points": 2000, "moving_points": moving_count, "tracks": track_count, "input": {"frames": 4}}
    assert summarise_segmentation(run) == expected


@pytest.mark.parametrize(
    ("see_through", "pose_source", "expected"),
    [
        (True, "given", "The sensor is fixed, with poses given. Evidence: ray visibility."),
        (False, "none", "The sensor is fixed. Evidence: occupancy differences."),
    ],
)
def test_the_method_states_the_evidence(see_through, pose_source, expected):
    run = {
        "settings": {"paper": None, "see_through": see_through},
        "input": {"sensor": "fixed", "poses": pose_source, "pose_correction": None},
    }
    assert describe_method(run) == expected
