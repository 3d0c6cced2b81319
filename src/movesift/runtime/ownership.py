"""Protection of internal state against writes by callers and by other threads."""

import threading

import numpy as np

from movesift.runtime.arrays import AnyArray


def view_read_only(array: AnyArray) -> AnyArray:
    """Return a view of `array` that rejects writes. `array` itself keeps its flags."""
    view = array.view()
    view.setflags(write=False)
    return view


def copy_read_only(array: AnyArray) -> AnyArray:
    """Return a C-contiguous copy of `array` that rejects writes."""
    copied = np.array(array, order="C")
    copied.setflags(write=False)
    return copied


class ReentrantLock:
    """A `threading.RLock` for objects that are pickled or deep-copied. A copy is a new, released lock."""

    def __init__(self) -> None:
        self._lock = threading.RLock()

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def __reduce__(self) -> tuple[type[ReentrantLock], tuple[()]]:
        return ReentrantLock, ()
