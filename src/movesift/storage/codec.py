"""JSON documents and `.npz` archives, validated against their schemas."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from movesift.io.clouds.numpy_files import read_archive
from movesift.runtime.arrays import AnyArray
from movesift.runtime.errors import MovesiftError
from movesift.storage.schemas import ArraySchema

type Document = dict[str, Any]


@contextmanager
def translate_decode_errors(
    source: object, fix: str = "Restore it from a copy, or run the job again"
) -> Iterator[None]:
    """Convert what a decoder raises for a damaged file into an error that names `source`."""
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise MovesiftError(f"{source}: damaged: {cause}. {fix}.") from None


def parse_document(content: bytes | str) -> Document:
    """Parse a JSON object. Unlike msgspec, `json` accepts the escapes of file names that are not UTF-8."""
    return msgspec.convert(json.loads(content), dict[str, Any])


def convert_to_builtins(value: object) -> Any:
    """Return the JSON types for a record or a dataclass, which may hold NumPy scalars."""
    return msgspec.to_builtins(value, enc_hook=lambda scalar: scalar.item())


def encode_record(record: msgspec.Struct) -> bytes:
    """Return the record as ASCII JSON."""
    return json.dumps(convert_to_builtins(record)).encode()


def read_arrays(path: Path, schema: ArraySchema | None = None) -> dict[str, AnyArray]:
    """Read an `.npz` archive, without pickles. A caller that gives no `schema` must validate it."""
    with translate_decode_errors(path):
        arrays = read_archive(path)
        if schema is not None:
            validate_arrays(arrays, schema)
    return arrays


def validate_arrays(arrays: Mapping[str, AnyArray], schema: ArraySchema) -> None:
    """Raise ValueError for an unknown or missing key, or a wrong type or shape. Kernels check no bounds."""
    if unknown_keys := arrays.keys() - schema.keys():
        raise ValueError(f"unknown array {min(unknown_keys)!r}")
    sizes: dict[int | str, int] = {}
    for key, (dtype, shape, is_optional) in schema.items():
        if key not in arrays:
            if is_optional:
                continue
            raise ValueError(f"array {key!r} is missing")
        array = arrays[key]
        expected_shape = tuple(
            sizes.setdefault(name, size) if isinstance(name, str) else name
            for name, size in zip(shape, array.shape, strict=False)
        )
        if array.ndim != len(shape) or array.shape != expected_shape or not np.issubdtype(array.dtype, dtype):
            raise ValueError(f"array {key!r} is {array.dtype} {array.shape}, expected shape {shape}")


def write_arrays(
    path: Path, arrays: Mapping[str, object], schema: ArraySchema, *, compress: bool = False
) -> None:
    """Write an `.npz` archive in the schema's types. Values that are None are omitted."""
    members: dict[str, Any] = {
        key: np.asarray(value, None if schema[key].dtype is np.floating else schema[key].dtype)
        for key, value in arrays.items()
        if value is not None
    }
    validate_arrays(members, schema)
    with path.open("wb") as file:
        (np.savez_compressed if compress else np.savez)(file, allow_pickle=False, **members)
