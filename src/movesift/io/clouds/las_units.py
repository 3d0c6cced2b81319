"""The length units of a LAS file, from its coordinate reference system (CRS)."""

from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import laspy

from movesift.runtime.errors import MovesiftError

# GeoTIFF key IDs. The values are EPSG codes.
_MODEL_TYPE_KEY = 1024
_PROJECTED_CRS_KEY = 3072
_LINEAR_UNITS_KEY = 3076
_VERTICAL_CRS_KEY = 4096
_VERTICAL_UNITS_KEY = 4099
_GEOGRAPHIC_MODEL_TYPE = 2


class LengthUnits(NamedTuple):
    """Metres per stored unit."""

    horizontal: float = 1.0
    vertical: float = 1.0


def list_crs_records(header: laspy.LasHeader) -> list[laspy.VLR]:
    """Return the variable-length records that describe the CRS."""
    records = chain(header.vlrs, header.evlrs or ())
    return [record for record in records if record.user_id == "LASF_Projection"]


def find_length_units(header: laspy.LasHeader, path: Path) -> LengthUnits:
    """Return the units in the WKT record, else in the GeoTIFF keys, else metres. Raise for degrees."""
    if not (records := list_crs_records(header)):
        return LengthUnits()
    from pyproj.database import get_units_map

    keys = {key.id: key.value_offset for record in records for key in getattr(record, "geo_keys", ())}
    wkt_crs = next(filter(None, (_parse_crs(getattr(record, "string", "")) for record in records)), None)
    is_geographic = wkt_crs.is_geographic if wkt_crs else keys.get(_MODEL_TYPE_KEY) == _GEOGRAPHIC_MODEL_TYPE
    if is_geographic:
        raise MovesiftError(
            f"{path}: its coordinate system is latitude and longitude. Project it to metres, such as UTM; "
            "or if the points are lengths, set --unit."
        )
    metres_by_code = {unit.code: unit.conv_factor for unit in get_units_map("EPSG", "linear").values()}

    def find_key_unit(units_key: int, crs_key: int) -> float | None:
        """Files in feet often name the metric CRS of their zone, so the units key has priority."""
        if metres := metres_by_code.get(str(keys.get(units_key))):
            return float(metres)
        crs = _parse_crs(f"EPSG:{keys[crs_key]}") if crs_key in keys else None
        return _list_axis_units(crs)[0]

    wkt_horizontal, _, wkt_vertical = _list_axis_units(wkt_crs)
    horizontal = wkt_horizontal or find_key_unit(_LINEAR_UNITS_KEY, _PROJECTED_CRS_KEY) or 1.0
    vertical = wkt_vertical or find_key_unit(_VERTICAL_UNITS_KEY, _VERTICAL_CRS_KEY) or horizontal
    return LengthUnits(horizontal, vertical)


def _parse_crs(text: str) -> Any:
    """Return a `pyproj.CRS`, or None. Writers leave empty records, and user-defined codes."""
    import pyproj

    with suppress(pyproj.exceptions.CRSError):
        return pyproj.CRS(text) if text else None
    return None


def _list_axis_units(crs: Any) -> list[float | None]:
    """Return the metres per unit of three axes, with None for those that `crs` lacks."""
    units = [axis.unit_conversion_factor for axis in crs.axis_info] if crs else []
    return [*units, None, None, None][:3]
