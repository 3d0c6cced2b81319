"""When a track needs a keyframe, and which ones it retains."""

import numpy as np
import pytest

from movesift.geometry.poses import make_pose
from movesift.rigid.labelling.data_term import WORLD_TRACK_ID
from movesift.rigid.tracks.keyframes import (
    crop_world_keyframes,
    is_keyframe_needed,
    select_retained_keyframes,
)
from movesift.rigid.tracks.track import FitSummary
from tests.support.rigid_tracks import make_frame, make_track


@pytest.mark.parametrize(
    ("track_id", "shift_m", "pixel_count", "fit", "expected"),
    [
        pytest.param(3, 0.2, 100, FitSummary(), False, id="similar view"),
        pytest.param(3, 0.3, 100, FitSummary(), True, id="new view"),
        pytest.param(WORLD_TRACK_ID, 0.2, 100, FitSummary(), True, id="new view of the world"),
        pytest.param(3, 0, 140, FitSummary(), True, id="larger mask"),
        pytest.param(3, 0, 100, FitSummary(is_keyframe_stale=True), True, id="stale"),
        pytest.param(3, 0.3, 100, FitSummary(visible_ratio=0.4), False, id="occluded"),
    ],
)
def test_is_keyframe_needed(track_id, shift_m, pixel_count, fit, expected):
    track = make_track(track_id, camera_from_body=make_pose((shift_m, 0, 1)), fit=fit)
    frame = make_frame(1, track_id_image=np.full((1, pixel_count), track_id))
    assert is_keyframe_needed(track, frame) is expected


@pytest.mark.parametrize(("shift_m", "expected_count"), [(0.1, 0), (0.2, 1)])
def test_a_keyframe_of_the_same_view_is_replaced(shift_m, expected_count):
    track = make_track(camera_from_body=make_pose((shift_m, 0, 1)))
    assert len(select_retained_keyframes(track)) == expected_count


@pytest.mark.parametrize(("radius", "expected"), [(0.15, (8, True)), (0.25, (11, False))])
def test_a_body_is_cropped_from_the_world_unless_too_little_remains(radius, expected):
    world = make_track(WORLD_TRACK_ID)
    (keyframe,), is_complete = crop_world_keyframes(world, 3, np.zeros(3), radius)
    assert (len(keyframe.template.levels[0]), is_complete) == expected
    assert len(world.keyframes[0].template.levels[0]) == 11
