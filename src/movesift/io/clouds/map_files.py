"""Writing a static map, and for survey coordinates a float32 copy of it relative to an offset."""

from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from movesift.core.fields import XYZ, pack_columns, split_columns
from movesift.core.frame_content import CloudWriter
from movesift.io.clouds.rows import Columns
from movesift.io.clouds.writing import write_points
from movesift.runtime.arrays import LazySequence, Poses, Vector
from movesift.runtime.spill import SpillList

LOCAL_MAP_PATHS = ("static_map_local.pcd", "static_map_offset.txt")


def write_map_files(
    directory: Path,
    tiles: Iterable[Columns],
    map_format: str = "ply",
    template: CloudWriter | None = None,
    world_from_stored: Poses | None = None,
) -> None:
    """Write static_map.ply, the map in `map_format`, and `LOCAL_MAP_PATHS` if its coordinates are float64.

    Args:
        tiles: One or more blocks of points with the same columns, in metres in the world frame.
        template: The input's writer. A LAZ map inherits its coordinate system.
        world_from_stored: (F, 4, 4). The coordinate system applies only if these are a change of unit.
    """
    remaining_tiles = iter(tiles)
    first_tile = next(remaining_tiles)
    tiles = chain([first_tile], remaining_tiles)
    is_float64 = first_tile["x"].dtype == np.float64
    if map_format == "ply" and not is_float64:
        write_points(directory / "static_map.ply", tiles)
        return
    packed_tiles = SpillList(map(pack_columns, tiles)).get_items()  # They are read several times.
    tiles = LazySequence(lambda index: split_columns(packed_tiles[index]), len(packed_tiles))
    write_points(directory / "static_map.ply", tiles)
    if is_float64:
        _write_local_map(directory, tiles)
    if map_format == "laz" and (scale := _find_crs_scale(template, world_from_stored)) is not None:
        write_points(directory / "static_map.laz", _convert_tiles(tiles, np.zeros(3), scale, float), template)
    elif map_format != "ply":
        write_points(directory / f"static_map.{map_format}", tiles)


def _write_local_map(directory: Path, tiles: Sequence[Columns]) -> None:
    """PCL's point types are float32. The offset is the centre of the bounding box, in whole metres."""
    bounds = [
        [select(tile[axis]) for axis in XYZ]
        for tile in tiles
        if len(tile["x"])
        for select in (np.min, np.max)
    ]
    offset = np.round((np.min(bounds, axis=0) + np.max(bounds, axis=0)) / 2) if bounds else np.zeros(3)
    map_path, offset_path = (directory / name for name in LOCAL_MAP_PATHS)
    write_points(map_path, _convert_tiles(tiles, offset, np.ones(3), np.float32))
    offset_path.write_text(" ".join(f"{value:.0f}" for value in offset) + "\n")


def _find_crs_scale(template: CloudWriter | None, world_from_stored: Poses | None) -> Vector | None:
    """Return the metres per stored unit of each axis, if the world frame is the CRS of a LAS input."""
    from movesift.io.clouds.las import LasWriter
    from movesift.io.clouds.las_units import list_crs_records

    if world_from_stored is None or not isinstance(template, LasWriter):
        return None
    scale = world_from_stored[0].diagonal().round(12)  # Inverted poses leave rounding errors.
    is_scale = (scale > 0).all() and np.allclose(world_from_stored, np.diag(scale), atol=1e-4)
    return scale[:3] if is_scale and list_crs_records(template.header) else None


def _convert_tiles(tiles: Sequence[Columns], offset: Vector, scale: Vector, dtype: type) -> Sequence[Columns]:
    def convert_tile(index: int) -> Columns:
        tile = dict(tiles[index])
        for axis, axis_offset, axis_scale in zip(XYZ, offset, scale, strict=True):
            tile[axis] = ((tile[axis] - axis_offset) / axis_scale).astype(dtype)
        return tile

    return LazySequence(convert_tile, len(tiles))
