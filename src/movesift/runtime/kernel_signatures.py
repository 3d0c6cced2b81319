"""Numba argument types as JSON values, which identify a compiled kernel across processes."""

from importlib import import_module
from typing import Any

import numpy as np
from numba import types
from numba.np.numpy_support import as_dtype, from_dtype


def encode_type(numba_type: Any) -> Any:
    """Return a JSON value for `numba_type`. `decode_type` inverts it for the types that kernels take."""
    match numba_type:
        case types.Array():
            dtype = encode_type(numba_type.dtype)
            return [
                "array",
                dtype,
                numba_type.ndim,
                numba_type.layout,
                not numba_type.mutable,
                numba_type.aligned,
            ]
        case types.Record():
            return ["record", as_dtype(numba_type).descr, numba_type.aligned]
        case types.BaseNamedTuple():
            tuple_class = numba_type.instance_class
            fields = dict(zip(numba_type.fields, map(encode_type, numba_type), strict=True))
            return ["named tuple", tuple_class.__module__, tuple_class.__name__, fields]
        case types.BaseTuple():
            return ["tuple", *map(encode_type, numba_type)]
        case _:
            return str(numba_type)


def decode_type(value: Any) -> Any:
    """Return the Numba type that `encode_type` encoded as `value`."""
    match value:
        case ["array", dtype, ndim, layout, is_read_only, is_aligned]:
            return types.Array(decode_type(dtype), ndim, layout, is_read_only, aligned=is_aligned)
        case ["record", fields, is_aligned]:
            return from_dtype(np.dtype([tuple(field) for field in fields if field[0]], align=is_aligned))
        case ["named tuple", module_name, class_name, fields]:
            tuple_class = getattr(import_module(module_name), class_name)
            return types.BaseTuple.from_types([*map(decode_type, fields.values())], tuple_class)
        case ["tuple", *items]:
            return types.BaseTuple.from_types([*map(decode_type, items)])
        case _:
            return getattr(types, value)
