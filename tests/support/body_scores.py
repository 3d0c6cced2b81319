"""Scoring a `BodyMotion` without the map, the meshes and the report, which take most of the time to save."""

from movesift.core.frame import STATIC_BODY_ID
from movesift.io.images import write_masks
from movesift.metrics.bodies import score_bodies
from movesift.runtime.executors import open_worker_pool
from movesift.storage.body_state import append_trajectory


def write_scored_files(directory, names, masks, trajectories):
    """Write the `masks/` and `trajectories/` of a result. `trajectories` has times and poses by body ID."""
    with open_worker_pool(None) as workers:
        write_masks(directory / "masks", names, masks, workers)
    for body_id, (times, poses) in trajectories.items():
        append_trajectory(directory, body_id, times, poses)


def score_simulated_motion(result, video, directory):
    """Return the scores of `result` against the simulation `video`. Both are written to `directory`."""
    times = video.recording.times
    names = [f"{time:.6f}" for time in times]
    predicted = {body_id: (body.times, body.poses) for body_id, body in result.bodies.items()}
    expected = {body_id: (times, poses) for body_id, poses in video.body_poses.items()}
    predicted[STATIC_BODY_ID], expected[STATIC_BODY_ID] = (
        (times, result.camera),
        (times, video.world_from_camera),
    )
    write_scored_files(directory / "result", names, result.masks, predicted)
    write_scored_files(directory / "truth", names, video.masks, expected)
    return score_bodies(directory / "result", directory / "truth")
