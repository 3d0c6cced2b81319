"""Numba compilation of kernels.

Kernels are serial and release the GIL; their callers parallelise with threads. Numba's cache does not detect
a change in another file, so a kernel calls only kernels of its own file, and self-contained `inline`
functions that its module imports by name. Arrays are allocated by the caller, which keeps compilation short.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast
from zlib import crc32

import numba
import numpy as np
from numba.core.dispatcher import Dispatcher

from movesift._version import __version__
from movesift.runtime.kernel_cache import KernelCache

BLOCK_LENGTH = 256  # Elements in each column of a block
# Reordered sums let loops vectorise. NaN and infinity keep their meaning.
_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` on first use, and cache the machine code on disk."""
    return _create_dispatcher(function, _FAST_MATH)


def strict_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `kernel`, but no operation is reordered or fused, so each one rounds as in NumPy."""
    return _create_dispatcher(function, False)


def _create_dispatcher[Function: Callable[..., Any]](
    function: Function, fastmath: set[str] | bool
) -> Function:
    compiled = numba.njit(nogil=True, error_model="numpy", fastmath=fastmath, no_cfunc_wrapper=True)(function)
    with suppress(RuntimeError):  # Neither the package directory nor the home directory can be written.
        compiled._cache = KernelCache(function, __version__ + _compute_import_digest(function))
    return cast(Function, compiled)


def _compute_import_digest(function: Callable[..., Any]) -> str:
    """Return a checksum for each `inline` function that the module of `function` imports."""
    codes = [
        value.py_func.__code__
        for value in function.__globals__.values()
        if isinstance(value, Dispatcher)
        and value.targetoptions.get("inline") == "always"
        and value.py_func.__module__ != function.__module__
    ]
    return "".join(
        f"-{crc32(code.co_code + repr((code.co_consts, code.co_names)).encode()):x}" for code in codes
    )


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` inline into each kernel that calls it."""
    return cast(Function, numba.njit(inline="always")(function))


def define_block(**columns: str) -> Callable[[], Any]:
    """Return a factory of scratch records, in which a kernel processes `BLOCK_LENGTH` elements per pass.

    A block fits in the L1 cache, and the compiler knows that its columns do not alias. So arithmetic passes
    vectorise, and passes that gather from an image have many loads in flight.

    Args:
        columns: Column names by dtype, as in `f4="x y normal*3"`, where `normal` has three rows.
    """
    specs = ((dtype, *name.split("*")) for dtype, names in columns.items() for name in names.split())
    layout = np.dtype([(name, dtype, (*map(int, rows), BLOCK_LENGTH)) for dtype, name, *rows in specs])
    return lambda: np.zeros(1, layout)[0]
