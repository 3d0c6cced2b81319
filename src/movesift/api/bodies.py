"""`find_bodies`: from a recording to its rigid bodies."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from movesift.api.body_motion import BodyMotion
from movesift.core.presets import Preset
from movesift.core.recording import Recording, require_frames
from movesift.io.frame_cache import cache_decoded_frames
from movesift.rigid.tracks.reidentification import BodyModel
from movesift.rigid.user_input import SeedPoses
from movesift.rigid.video_tracking import UserInput, track_video
from movesift.runtime.arrays import BodyId
from movesift.runtime.errors import MovesiftError
from movesift.runtime.executors import ProgressCallback, open_worker_pool
from movesift.validation.pipeline import validate_recording


def find_bodies(
    recording: Recording,
    *,
    preset: Preset = "default",
    online: bool = False,
    real_time: bool = False,
    seed: ArrayLike | None = None,
    seed_pose: SeedPoses | None = None,
    exclude: Sequence[ArrayLike] | None = None,
    models: Mapping[BodyId, BodyModel] | None = None,
    progress: ProgressCallback | None = None,
) -> BodyMotion:
    """Segment RGB-D or depth video into rigid bodies, and track their poses and the camera's.

    Args:
        recording: Its poses, if it has any, are a prior on the camera poses.
        preset: "paper" runs only the published method.
        online: Use only past frames. Otherwise a backward pass extends each body's masks and trajectory to
            the frames before it moved.
        real_time: With `online`, drop the frames that would arrive while the tracker is busy.
        seed: (H, W) mask of bodies in the first frame. See `BodyTracker.push`.
        seed_pose: Defines the coordinate frame of a seeded body. See `BodyTracker.push`.
        exclude: (H, W) mask of the pixels that belong to no body, or one such mask per frame.
        models: Bodies to re-identify, from `load_models`.
        progress: Called with the stage name, the completed steps and the total steps.
    """
    require_frames(recording, "find_bodies")
    if real_time and not (online and recording.has_timestamps):
        raise MovesiftError("--real-time needs --online, and frames with times or --rate.")
    if isinstance(exclude, np.ndarray) and exclude.ndim == 2:
        exclude = [exclude] * len(recording)
    if exclude is not None and len(exclude) != len(recording):
        raise MovesiftError(f"exclude: {len(exclude)} masks for {len(recording)} frames. Give one for each.")

    user_input = UserInput(seed, seed_pose, exclude, models)
    with open_worker_pool(None, progress) as workers:
        recording = validate_recording(cache_decoded_frames(recording), workers, prior=True)
        frames, masks, body_models = track_video(
            recording, preset, workers, user_input, online=online, real_time=real_time
        )
    if all(frame.lost for frame in frames):
        source = recording.path or "depth"
        raise MovesiftError(f"{source}: no frame has enough depth readings. Check the depth images.")

    settings = {
        "preset": preset,
        "online": bool(online),
        "real_time": bool(real_time),
        "seed": seed is not None,
        "seed_pose": seed_pose is not None,
        "exclude": exclude is not None,
        "models": models is not None,
    }
    return BodyMotion(recording, frames, masks, settings, workers.timings, body_models)
