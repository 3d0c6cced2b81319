"""A result of `bodies`, read from its directory."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import Any, Self

import msgspec

from movesift.api.body_motion import BodyMotion
from movesift.api.result_copy import copy_result
from movesift.api.run_metadata import reopen_input, resolve_input_path
from movesift.core.recording import Recording
from movesift.io.clouds.ply import read_ply
from movesift.io.images import read_mask
from movesift.rigid.joints import Joint
from movesift.rigid.meshing import BodyMesh
from movesift.runtime.arrays import BodyId, LabelImage, LazySequence, Points
from movesift.runtime.errors import MovesiftError
from movesift.runtime.executors import ProgressCallback
from movesift.storage.body_models import read_result_models
from movesift.storage.body_state import (
    JOINTS_PATH,
    MESH_PATH_TEMPLATE,
    read_body_state,
    read_joints,
    read_mesh,
)
from movesift.storage.result_reader import ResultReader
from movesift.storage.schemas import BodiesRun


@dataclass(frozen=True, eq=False, repr=False)
class SavedBodyMotion(BodyMotion):
    """A result whose files are read on demand. Only `scene_flow` needs the input."""

    reader: ResultReader
    run: BodiesRun

    def with_input(self, source: str | PathLike[str] | Recording) -> Self:
        """Return this result with its input attached: a new path, or the recording if it was in memory."""
        return replace(
            self, recording=reopen_input(self.recording, self.run.input, self.reader.directory, source)
        )

    def static_map(self) -> Points:
        return self.reader.read_file("static_map.ply", read_ply).points.astype(float)

    def save(
        self,
        folder: str | PathLike[str],
        *,
        overwrite: bool = False,
        progress: ProgressCallback | None = None,
    ) -> dict[str, Any]:
        return copy_result(self.reader, self.run, Path(folder), overwrite=overwrite)

    def _get_readable_recording(self) -> Recording:
        return self.recording if self.recording.readers else self._reopened_recording

    @cached_property
    def _reopened_recording(self) -> Recording:
        try:
            return reopen_input(self.recording, self.run.input, self.reader.directory, None)
        except MovesiftError as error:
            raise MovesiftError(f"{error} In the library, that is with_input(path_or_recording).") from error

    def _get_joints(self) -> list[Joint]:
        """Results of 0.4 have neither joints nor meshes, so those are computed."""
        if JOINTS_PATH not in self.reader.paths:
            return super()._get_joints()
        return self.reader.read_file(JOINTS_PATH, read_joints)

    def _get_mesh(self, body_id: BodyId) -> BodyMesh:
        if (path := MESH_PATH_TEMPLATE.format(body_id)) not in self.reader.paths:
            return super()._get_mesh(body_id)
        return self.reader.read_file(path, read_mesh)

    def _get_body_points(self, body_id: BodyId) -> Points:
        return self.reader.read_file(f"models/body_{body_id}.ply", read_ply).points.astype(float)


def load_body_motion(reader: ResultReader, run: BodiesRun) -> SavedBodyMotion:
    """Load the result that `reader` has open, whose `run.json` is `run`."""
    recording, frames = read_body_state(reader, run)
    return SavedBodyMotion(
        recording=replace(recording, path=resolve_input_path(run.input, reader.directory)),
        frames=frames,
        masks=LazySequence(partial(_read_saved_mask, reader, recording.names), len(recording)),
        settings=msgspec.to_builtins(run.settings),
        timings=run.timings,
        models=read_result_models(reader),
        run_id=run.run_id,
        reader=reader,
        run=run,
    )


def _read_saved_mask(reader: ResultReader, names: Sequence[str], index: int) -> LabelImage:
    return reader.read_file(f"masks/{names[index]}.png", read_mask)
