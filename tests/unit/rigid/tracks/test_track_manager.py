"""The changes that `TrackManager` commits."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from movesift.geometry.poses import make_pose
from movesift.rigid.labelling.data_term import OUTLIER_TRACK_ID, WORLD_TRACK_ID
from movesift.rigid.tracks.background_selection import BackgroundReassignment
from movesift.rigid.tracks.config import DEFAULT_TRACKING_CONFIG
from movesift.rigid.tracks.lifecycle_config import LifecycleConfig
from movesift.rigid.tracks.track import PoseRecord, TrackState
from movesift.rigid.tracks.track_classification import TrackClass
from movesift.rigid.tracks.track_manager import TrackManager
from tests.support.rigid_tracks import make_frame, make_statistics, make_track

TRACKED, LOST = TrackState.TRACKED, TrackState.LOST


def make_manager(*tracks, config=DEFAULT_TRACKING_CONFIG):
    manager = TrackManager(config)
    for track in tracks:
        manager.add_track(track)
    return manager


def make_x_pose(x):
    return make_pose((x, 0, 0))


@pytest.mark.parametrize(
    ("state", "statistics", "is_retained"),
    [
        pytest.param(TRACKED, make_statistics(1, failure_count=1), True, id="tentative"),
        pytest.param(TRACKED, make_statistics(1, failure_count=2), False, id="rejected"),
        pytest.param(TRACKED, make_statistics(9, vote=0), True, id="non-rigid"),
        pytest.param(LOST, make_statistics(9, vote=0, missed_frame_count=11), True, id="non-rigid, lost"),
        pytest.param(LOST, make_statistics(9, vote=0, missed_frame_count=12), False, id="timed out"),
        pytest.param(LOST, make_statistics(9, missed_frame_count=999), True, id="rigid, long lost"),
    ],
)
def test_prune_tracks(state, statistics, is_retained):
    track = make_track(state=state, statistics=statistics)
    manager = make_manager(track)
    manager.prune_tracks()
    assert (manager.body_tracks, manager.removed_tracks) == (
        ((track,), ()) if is_retained else ((), (track,))
    )


def test_the_limit_on_lost_tracks_prefers_named_and_then_recent_bodies():
    tracks = [
        make_track(
            track_id, state=LOST, statistics=make_statistics(9, missed_frame_count=count, body_id=body_id)
        )
        for track_id, count, body_id in [(3, 50, None), (4, 20, None), (5, 90, 7)]
    ]
    config = replace(DEFAULT_TRACKING_CONFIG, lifecycle=LifecycleConfig(max_lost_track_count=2))
    manager = make_manager(*tracks, config=config)
    manager.prune_tracks()
    assert [track.track_id for track in manager.body_tracks] == [4, 5]


@pytest.mark.parametrize(("moving_frame_count", "expected_correction_count"), [(2, 0), (3, 1)])
def test_a_merge_relabels_earlier_frames(moving_frame_count, expected_correction_count):
    original, duplicate = make_track(3), make_track(4, statistics=make_statistics(moving_frame_count))
    manager, image = make_manager(original, duplicate), np.array([[2, 3, 4]])
    manager.merge_tracks(duplicate, original, [make_frame(1, track_id_image=image)])
    assert image.tolist() == [[2, 3, 3]]
    assert manager.body_tracks == (original,)
    assert duplicate.track_class is TrackClass.DUPLICATE
    assert manager.correction_count == expected_correction_count


def test_the_pose_history_holds_the_last_two_measurements():
    manager = make_manager(track := make_track(state=LOST))
    for time in (1, 2, 3):
        manager.begin_frame(time)
        manager.record_pose(track)
    assert [record.time for record in track.pose_history] == [2, 3]
    assert track.state is TRACKED
    manager.restart_trajectory(track)
    assert [record.time for record in track.pose_history] == [3]


def test_a_lost_track_is_inactive_and_has_no_pose_in_the_frame():
    manager, frame = make_manager(track := make_track()), make_frame(1)
    manager.commit_active_poses(frame)
    manager.mark_lost(track, frame)
    assert manager.get_active_tracks() == [manager.world_track]
    assert list(frame.camera_from_body) == [WORLD_TRACK_ID]


def test_a_background_reassignment_continues_the_world_frame(monkeypatch):
    history = (PoseRecord(2, make_x_pose(13), make_x_pose(5)),)
    track = make_track(3, camera_from_body=make_x_pose(13), pose_history=history)
    manager = make_manager(track, independent_track := make_track(4))
    monkeypatch.setattr(manager, "add_keyframe", lambda *_, **__: True)
    current = make_frame(3, camera_from_body={WORLD_TRACK_ID: make_x_pose(5), 3: make_x_pose(13)})
    previous = make_frame(2, camera_from_body={WORLD_TRACK_ID: make_x_pose(1), 3: make_x_pose(11)})
    oldest = make_frame(1, camera_from_body={WORLD_TRACK_ID: make_x_pose(0)})
    problem = SimpleNamespace(frame=current, earlier_frames=[previous, oldest], map_to_pixels=np.asarray)
    manager.commit_background(BackgroundReassignment(track, make_x_pose(-10), [], (track,)), problem)
    positions = [
        {track_id: pose[0, 3] for track_id, pose in frame.camera_from_body.items()}
        for frame in (current, previous, oldest)
    ]
    assert positions == [{WORLD_TRACK_ID: 3}, {WORLD_TRACK_ID: 1}, {}]
    assert manager.world_track.camera_from_body[0, 3] == 3
    assert manager.body_tracks == (independent_track,)
    assert (manager.reassignment_count, manager.correction_count) == (1, 1)


@pytest.mark.parametrize(("start_time", "expected_times"), [(9, [8, 9]), (4, [4])])
def test_the_backward_pass_starts_with_the_rigid_bodies(start_time, expected_times):
    history = tuple(PoseRecord(time, make_x_pose(3), make_x_pose(1)) for time in (8, 9))
    visible, absent, non_rigid = (
        make_track(track_id, pose_history=history, statistics=make_statistics(9)) for track_id in (3, 4, 5)
    )
    manager = make_manager(visible, absent, non_rigid)
    manager.record_pose(manager.world_track)
    frame = make_frame(10, track_id_image=np.array([[3, 5]]))
    poses = {WORLD_TRACK_ID: make_x_pose(5), 3: make_x_pose(6)}
    manager.begin_backward_pass(frame, start_time, poses, rigid_ids={3, 4})
    assert frame.track_id_image.tolist() == [[3, OUTLIER_TRACK_ID]]
    states = [(track.track_id, track.state, track.camera_from_body[0, 3]) for track in manager.body_tracks]
    assert states == [
        (3, TRACKED, 6),
        (4, LOST, 7),
    ]  # The absent track keeps its 2 m from the world's origin.
    assert [record.time for record in visible.pose_history] == expected_times
    assert not manager.is_forward_pass
