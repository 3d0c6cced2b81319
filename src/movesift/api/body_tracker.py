"""`BodyTracker`: the online method, with trajectories that can be saved."""

from collections.abc import Mapping
from itertools import chain
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from movesift.core.frame import STATIC_BODY_ID, Frame
from movesift.core.presets import Preset
from movesift.rigid import tracker
from movesift.rigid.tracks.reidentification import BodyModel
from movesift.rigid.user_input import SeedPoses
from movesift.runtime.arrays import FloatArray
from movesift.runtime.errors import MovesiftError
from movesift.runtime.spill import SpillList
from movesift.storage.body_state import append_trajectory
from movesift.storage.result_writer import open_result_writer
from movesift.storage.schemas import TrajectoriesRun

_ROWS_PER_BLOCK = 1024
_MEMORY_FRACTION = 1 / 64


class BodyTracker(tracker.BodyTracker):
    """Detects and tracks the rigid bodies in RGB-D or depth video. The first frame's pose defines the world.

    Args:
        preset: "paper" runs the published method without extensions.
        models: Bodies to re-identify, by ID: those of a tracker or a result, or from `load_models`.
        keep_trajectories: Keep every pose for `save_trajectories`. Beyond 1 MB they go to a temporary file.

    Attributes:
        lock: Reentrant. Every method holds it, so calls from several threads are serialised.
    """

    def __init__(
        self,
        *,
        preset: Preset = "default",
        models: Mapping[int, BodyModel] | None = None,
        keep_trajectories: bool = True,
    ) -> None:
        super().__init__(preset=preset, models=models)
        self._keeps_trajectories = keep_trajectories
        self._pending_rows: list[FloatArray] = []  # ID, time and flattened pose
        self._blocks = SpillList[FloatArray](memory_fraction=_MEMORY_FRACTION)

    def push(
        self,
        frame: Frame,
        *,
        seed: ArrayLike | None = None,
        seed_pose: SeedPoses | None = None,
        exclude: ArrayLike | None = None,
    ) -> tracker.TrackingResult:
        with self.lock:
            if len(self._pending_rows) >= _ROWS_PER_BLOCK:  # First, so that a full disk rejects the frame
                self._blocks.append(np.array(self._pending_rows))
                self._pending_rows = []
            result = super().push(frame, seed=seed, seed_pose=seed_pose, exclude=exclude)
            if self._keeps_trajectories:
                poses = {STATIC_BODY_ID: result.camera, **result.bodies}
                self._pending_rows += [
                    np.append([body_id, result.time], pose) for body_id, pose in poses.items()
                ]
            return result

    push.__doc__ = tracker.BodyTracker.push.__doc__

    def save_trajectories(self, folder: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write the poses so far to `folder/trajectories/`, as a result has them. Tracking can continue."""
        with self.lock:
            blocks, pending_rows = self._blocks.get_items(), np.array(self._pending_rows)
        if not self._keeps_trajectories:
            raise MovesiftError("save_trajectories: this tracker has keep_trajectories=False.")
        if not len(blocks) and not len(pending_rows):
            raise MovesiftError("save_trajectories: there is no pose yet. Push a frame first.")
        with open_result_writer(Path(folder), overwrite=overwrite) as writer:
            for block in chain(blocks, [pending_rows.reshape(-1, 18)]):
                for body_id in np.unique(block[:, 0]).astype(int).tolist():
                    rows = block[block[:, 0] == body_id]
                    append_trajectory(
                        writer.staging_directory, body_id, rows[:, 1], rows[:, 2:].reshape(-1, 4, 4)
                    )
            writer.commit(TrajectoriesRun())
