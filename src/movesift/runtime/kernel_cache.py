"""The disk cache of compiled kernels. It extends Numba's, which chooses the directory and the content."""

import pickle
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from hashlib import sha256
from pathlib import Path
from typing import Any

import numba
from llvmlite import binding as llvm
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from movesift.runtime.kernel_signatures import encode_type
from movesift.runtime.precompilation import report_cache_miss


class KernelCache(FunctionCache):  # type: ignore[misc]
    """One file for each signature of a kernel, so that several processes can write concurrently.

    Numba's own cache numbers the signatures in an index file, in which concurrent writers can collide.

    Args:
        version: Identifies all that the machine code depends on, besides Numba and the kernel's source file.
    """

    def __init__(self, function: Callable[..., Any], version: str) -> None:
        super().__init__(function)
        self._header = _compute_digest((version, numba.__version__, self._impl.locator.get_source_stamp()))

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        """Return the compiled kernel, or None. Unlike Numba's method, this does not import the compiler."""
        content = b""
        with suppress(OSError):
            content = self._get_path(signature, target_context.codegen()).read_bytes()
        if not content.startswith(self._header):  # An outdated file may name classes that no longer exist.
            report_cache_miss()
            return None
        rtsys.initialize(target_context)
        return self._rebuild_kernel(target_context, pickle.loads(content[len(self._header) :]))

    def save_overload(self, signature: Any, result: Any) -> None:
        """Write the compiled kernel atomically. After a write error, the next process compiles it again."""
        if not self._impl.check_cachable(result):
            return
        path = self._get_path(signature, result.codegen)
        temporary_path = path.with_suffix(f".{uuid.uuid4().hex[:16]}.tmp")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            temporary_path.write_bytes(self._header + dumps(self._impl.reduce(result)))
            temporary_path.replace(path)
        except OSError:
            with suppress(OSError):
                temporary_path.unlink()

    def _rebuild_kernel(self, target_context: Any, payload: tuple[Any, ...]) -> Any:
        """Load the machine code without the bitcode, which takes twice as long to parse and to scan.

        Numba needs the bitcode to compile a caller of the kernel, and to learn that its entry point exists.
        """
        (name, kind, (object_code, bitcode)), descriptor, *other_fields = payload
        target_context.codegen()._engine._defined_symbols.add(descriptor.llvm_cpython_wrapper_name)
        library_state = name, kind, (object_code, _get_empty_bitcode())
        result = self._impl.rebuild(target_context, (library_state, descriptor, *other_fields))
        result.library._get_module_for_linking = cache(partial(llvm.parse_bitcode, bitcode))
        return result

    def _get_path(self, signature: Any, codegen: Any) -> Path:
        key = _compute_digest(([*map(encode_type, signature)], codegen.magic_tuple()))
        return Path(self.cache_path, f"{self._impl.filename_base}.{key.decode()}.nbc")


@cache
def _get_empty_bitcode() -> bytes:
    return bytes(llvm.parse_assembly("").as_bitcode())


def _compute_digest(value: object) -> bytes:
    return sha256(repr(value).encode()).hexdigest()[:16].encode()
