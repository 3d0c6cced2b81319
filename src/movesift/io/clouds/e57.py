"""E57 scans, through pye57's low-level binding, because its own calls round to float32. Read-only."""

import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from movesift.core.fields import XYZ, name_columns, pack_columns, require_point_count
from movesift.core.frame_content import Cloud
from movesift.geometry.poses import rows_to_poses, transform_points
from movesift.io.clouds.rows import make_truncation_error, translate_parse_errors
from movesift.runtime.arrays import AnyArray, Points, Pose, Poses
from movesift.runtime.errors import MovesiftError, describe_missing_extra

_CHUNK_RECORD_COUNT = 1 << 20
_CARTESIAN_FIELDS = ("cartesianX", "cartesianY", "cartesianZ")
_SPHERICAL_FIELDS = ("sphericalRange", "sphericalAzimuth", "sphericalElevation")
_INVALID_STATE_FIELDS = ("cartesianInvalidState", "sphericalInvalidState")
_COLOUR_FIELD_NAMES = {"colorRed": "red", "colorGreen": "green", "colorBlue": "blue"}
_LIBRARY_LOCK = threading.Lock()  # libE57's XML parser has global state.


def read_scan_poses(path: Path) -> Poses:
    """Return (S, 4, 4) world_from_sensor for the scans of a file."""
    with _open_e57(path) as file:
        poses = [_parse_pose(file.get_header(index)) for index in range(file.scan_count)]
        return np.reshape(poses, (-1, 4, 4))


def read_e57(path: Path, scan_index: int = 0) -> Cloud:
    """Read the valid records of one scan, in the world frame."""
    with _open_e57(path) as file:
        header = file.get_header(scan_index)
        require_point_count(header.point_count, path)
        columns = _read_columns(file, header)
        world_from_sensor = _parse_pose(header)
        points = _pop_points(columns)
    if (world_from_sensor != np.eye(4)).any():
        points = transform_points(world_from_sensor, points)
    invalid_states = [columns.pop(name) for name in _INVALID_STATE_FIELDS if name in columns]
    for name in _COLOUR_FIELD_NAMES.keys() & columns.keys():
        if 1 < columns[name].max(initial=0) < 256:
            columns[name] = columns[name].astype(np.uint8)
    attributes = {_COLOUR_FIELD_NAMES.get(name, name): values for name, values in columns.items()}
    fields = pack_columns(name_columns(XYZ, points) | attributes)
    if invalid_states and invalid_states[0].any():
        is_valid = invalid_states[0] == 0
        return Cloud(points[is_valid], fields=fields[is_valid])
    return Cloud(points, fields=fields)


@contextmanager
def _open_e57(path: Path) -> Iterator[Any]:
    try:
        import pye57
    except ImportError:
        raise MovesiftError(f"{path}: {describe_missing_extra('Reading E57', 'e57')}") from None
    with (
        _LIBRARY_LOCK,
        translate_parse_errors(path, "E57 file", Exception),
        closing(pye57.E57(str(path))) as file,
    ):
        yield file


def _read_columns(file: Any, header: Any) -> dict[str, AnyArray]:
    """Return the numeric fields of a scan, each as (N,) float64."""
    from pye57 import libe57

    prototype = libe57.StructureNode(header.points.prototype())
    numeric_node = libe57.FloatNode | libe57.IntegerNode | libe57.ScaledIntegerNode
    names = [name for name in header.point_fields if isinstance(prototype[name], numeric_node)]
    capacity = max(min(header.point_count, _CHUNK_RECORD_COUNT), 1)
    buffer = np.empty((len(names), capacity))
    bindings = libe57.VectorSourceDestBuffer()
    for name, column in zip(names, buffer, strict=True):
        bindings.append(libe57.SourceDestBuffer(file.image_file, name, column, capacity, True, True))

    chunks = []
    if header.point_count:
        with closing(header.points.reader(bindings)) as reader:
            while count := reader.read():
                chunks.append(buffer[:, :count] if count == header.point_count else buffer[:, :count].copy())
    values = chunks[0] if len(chunks) == 1 else np.concatenate([buffer[:, :0], *chunks], axis=1)
    if values.shape[1] != header.point_count:
        raise make_truncation_error(header.point_count, "records")
    return dict(zip(names, values, strict=True))


def _pop_points(columns: dict[str, AnyArray]) -> Points:
    """Remove the coordinate columns, and return them as (N, 3) Cartesian points in the sensor frame."""
    if _CARTESIAN_FIELDS[0] in columns:
        return np.array([columns.pop(name) for name in _CARTESIAN_FIELDS]).T
    ranges, azimuths, elevations = (columns.pop(name) for name in _SPHERICAL_FIELDS)
    radii = ranges * np.cos(elevations)
    return np.array([radii * np.cos(azimuths), radii * np.sin(azimuths), ranges * np.sin(elevations)]).T


def _parse_pose(header: Any) -> Pose:
    if not header.has_pose():
        return np.eye(4)
    pose = header["pose"]

    def read_components(name: str, axes: str) -> list[float]:
        return [pose[name][axis].value() if pose.isDefined(name) else 0 for axis in axes]

    translation = read_components("translation", "xyz")
    quaternion = read_components("rotation", "xyzw")
    return rows_to_poses(np.array([translation + (quaternion if any(quaternion) else [0, 0, 0, 1])], float))[
        0
    ]
