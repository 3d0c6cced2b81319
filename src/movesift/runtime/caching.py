"""Caches that are shared between the threads or the tasks of one process."""

import threading
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from cachetools import LRUCache, cached


class SharedPerProcess(ABC):
    """An object with caches. Within one worker process, all its pickled copies unpickle to one instance."""

    def __init__(self) -> None:
        self.token = uuid.uuid4().int

    @abstractmethod
    def get_constructor_arguments(self) -> tuple[Any, ...]:
        """Return the arguments from which another process constructs its copy."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _get_process_copy, (self.token, type(self), self.get_constructor_arguments())


@cached(LRUCache(3), key=lambda token, *_: token, lock=threading.Lock())
def _get_process_copy(
    token: int, construct: Callable[..., SharedPerProcess], arguments: tuple[Any, ...]
) -> SharedPerProcess:
    copy = construct(*arguments)
    copy.token = token
    return copy
