"""The named fields of a stored point cloud, and the names under which known attributes appear."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from movesift.runtime.arrays import AnyArray, FloatArray, Records
from movesift.runtime.errors import MovesiftError

type Columns = dict[str, AnyArray]  # (N,) or (N, K) values, by field name

MAX_POINT_COUNT = 100_000_000  # In one file or message
XYZ = ("x", "y", "z")
RGB = ("red", "green", "blue")
NORMAL_FIELDS = ("nx", "ny", "nz")
NORMAL_FIELD_CHOICES = (
    NORMAL_FIELDS,
    ("normal_x", "normal_y", "normal_z"),
    ("normalx", "normaly", "normalz"),
    ("u", "v", "w"),
)
TIME_FIELD_CHOICES = (
    "t",
    "time",
    "timestamp",
    "timestamps",
    "stamps",
    "offset_time",
    "gps_time",
    "gpstime",
    "time_stamp",
)
_COLOUR_FIELD_CHOICES = (RGB, ("r", "g", "b"), ("diffuse_red", "diffuse_green", "diffuse_blue"))
_INTENSITY_FIELD_CHOICES = ("intensity", "reflectance", "reflectivity", "remission", "i")


def require_point_count(count: int, source: object) -> None:
    """Reject an excessive point count from a header, before memory is allocated for it."""
    if count > MAX_POINT_COUNT:
        raise MovesiftError(
            f"{source}: it declares {count:,} points, over the limit of {MAX_POINT_COUNT:,}. "
            "If the count is correct, split it into one file per frame; otherwise it is truncated or damaged."
        )


def index_field_names(fields: Records) -> dict[str, str]:
    """Return the names of the scalar numeric fields, by lower-case name without CloudCompare's prefix."""
    names = [name for name in fields.dtype.names or () if fields.dtype[name].kind in "fiu"]
    return {name.lower().removeprefix("scalar_"): name for name in reversed(names)}


def find_column(fields: Records, choices: Iterable[str]) -> AnyArray | None:
    """Return the (N,) values of the first of `choices` that exists."""
    names = index_field_names(fields)
    return next((fields[names[choice]] for choice in choices if choice in names), None)


def find_vectors(fields: Records, choices: Iterable[Sequence[str]]) -> FloatArray | None:
    """Return (N, 3) floats from the first triple in `choices` that is complete, as a view if possible."""
    names = index_field_names(fields)
    for choice in choices:
        if set(choice) <= names.keys():
            stored_names = [names[axis] for axis in choice]
            dtype = np.result_type(np.float32, *(fields.dtype[name] for name in stored_names))
            with np.errstate(invalid="ignore"):
                return structured_to_unstructured(fields[stored_names], dtype)
    return None


def extract_appearance(fields: Records) -> Columns:
    """Return the (N,) columns red, green and blue (uint8) and intensity (float32), as far as they exist."""
    appearance: Columns = {}
    with np.errstate(all="ignore"):
        if (colours := find_vectors(fields, _COLOUR_FIELD_CHOICES)) is not None:
            max_value = np.nanmax(colours, initial=0)
            scale = 1 / 257 if max_value > 255 else 255 if max_value <= 1 else 1  # 16-bit, 0 to 1, or 8-bit
            appearance = name_columns(RGB, (colours * scale + 0.5).astype(np.uint8))
        elif (packed := find_column(fields, ("rgb", "rgba"))) is not None and packed.itemsize == 4:
            bits = packed.view(packed.dtype.byteorder + "u4")
            appearance = {
                name: (bits >> shift).astype(np.uint8) for name, shift in zip(RGB, (16, 8, 0), strict=True)
            }
        if (intensity := find_column(fields, _INTENSITY_FIELD_CHOICES)) is not None:
            appearance["intensity"] = intensity.astype(np.float32)
    return appearance


def split_columns(fields: Records) -> Columns:
    """Return a view of each field, except padding and other names that begin with an underscore."""
    return {name: fields[name] for name in fields.dtype.names or () if not name.startswith("_")}


def pack_columns(columns: Mapping[str, AnyArray]) -> Records:
    """Return the columns as one packed, little-endian structured array."""
    layout = [(name, values.dtype.newbyteorder("<"), values.shape[1:]) for name, values in columns.items()]
    fields = np.empty(len(next(iter(columns.values()))), layout)
    for name, values in columns.items():
        fields[name] = values
    return fields


def name_columns(names: Sequence[str], rows: AnyArray) -> Columns:
    """Return a view of each column of the (N, K) `rows`, under the K `names`."""
    return dict(zip(names, rows.T, strict=True))


def flatten_columns(columns: Mapping[str, AnyArray]) -> Columns:
    """Return only (N,) columns: an (N, K) column `name` becomes `name_0`, `name_1` and so on."""
    flattened: Columns = {}
    for name, values in columns.items():
        if values.ndim == 1:
            flattened[name] = values
        else:
            components = values.reshape(len(values), int(np.prod(values.shape[1:]))).T
            flattened |= {f"{name}_{index}": component for index, component in enumerate(components)}
    return flattened
