"""Converting a recording from the length unit that the user or its files state."""

from dataclasses import replace

import numpy as np

from movesift.core.recording import Recording
from movesift.io.clouds.formats import is_las_file
from movesift.runtime.errors import MovesiftError

_METRES_PER_UNIT = {"m": 1.0, "cm": 0.01, "mm": 0.001, "ft": 0.3048}


def convert_to_metres(recording: Recording, unit: str | None) -> Recording:
    """Scale points and poses from `unit`, or if that is None, from the unit of a LAS file's CRS."""
    if unit is None:
        return _convert_from_crs_units(recording)
    if unit.lower() not in _METRES_PER_UNIT or recording[0].depth is not None:
        raise MovesiftError(
            f"{recording.path}: unit is {unit!r}. For point clouds use one of {', '.join(_METRES_PER_UNIT)}; "
            "for depth images set --depth-scale instead."
        )
    return recording.with_length_unit(_METRES_PER_UNIT[unit.lower()])


def _convert_from_crs_units(recording: Recording) -> Recording:
    files = recording.source.files
    if not files or not is_las_file(files[0]):
        return recording
    from movesift.io.clouds.las import read_length_units

    horizontal, vertical = read_length_units(files[0])
    if vertical != horizontal:  # Heights are first converted to the horizontal unit.
        scale = np.diag([1, 1, vertical / horizontal, 1])
        is_world_frame = recording.sensor_from_stored is not None
        recording = replace(recording, sensor_from_stored=np.tile(scale, (len(recording), 1, 1)))
        if recording.poses is not None:
            poses = recording.poses.copy()
            poses[:, 2, 3] *= scale[2, 2]
            recording = replace(recording, poses=poses)
            recording = recording.with_world_frame_points(poses) if is_world_frame else recording
    return recording if horizontal == 1 else recording.with_length_unit(horizontal)
