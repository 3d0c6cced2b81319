"""A Dask cluster as an executor."""

import math
import os
import pickle
import uuid
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from movesift._version import __version__
from movesift.runtime.array_exchange import Message, decode_message, delete_message_file, encode_message
from movesift.runtime.errors import MovesiftError, describe_missing_extra

_MAX_FRAMES_PER_TASK = 320
_TASK_LENGTH_MULTIPLE = 16  # Frames. Every group size of `WorkerPool.map_groups` divides it.
_CONNECT_TIMEOUT_S = 20  # For the scheduler to respond, and for the first worker to join


class DaskExecutor(Executor):
    """An executor that is its own `SchedulingPolicy`, and a `DirectorySharing`.

    Each stage's function is sent once. Tasks are assigned round-robin, so a range of frames goes to the
    worker that cached it in the previous stage.
    """

    def __init__(self, client: Any) -> None:
        self._client = client
        self._function: object = None
        self._remote_function: Any = None  # A Dask future of `_function`
        self._task_count = 0  # Submitted for `_function`
        self._thread_addresses: list[str] = []  # The worker of each thread in the cluster
        self._refresh_threads()
        self.shared_directory: Path | None = None
        self._local_thread = ThreadPoolExecutor(1)  # For the tasks of a worker without that directory

    @property
    def buffer_size(self) -> int:
        return 2 * len(self._thread_addresses)

    def get_frames_per_task(self, frame_count: int) -> int:
        """Give each thread equally many tasks. They are long, because each rebuilds its reference frames."""
        thread_count = len(self._thread_addresses)
        tasks_per_thread = math.ceil(frame_count / (_MAX_FRAMES_PER_TASK * thread_count)) or 1
        multiple_count = math.ceil(frame_count / (_TASK_LENGTH_MULTIPLE * tasks_per_thread * thread_count))
        return _TASK_LENGTH_MULTIPLE * max(multiple_count, 1)

    def get_next_task_length(self, frames_per_task: int, remaining_count: int) -> int:
        return frames_per_task

    @contextmanager
    def share_directory(self, directory: Path) -> Iterator[None]:
        """In the block, pass large arrays as files in an empty `directory`, if all workers can write to it.

        A path may name another directory on a worker's machine, so this process must see the workers' files.
        """
        directory = directory.resolve()
        replies = self._client.run(_create_probe_file, directory, on_error="return").values()
        is_shared = bool(replies) and all(isinstance(path, Path) and path.exists() for path in replies)
        previous_directory = self.shared_directory
        self.shared_directory = directory if is_shared else None
        try:
            yield
        finally:
            self.shared_directory = previous_directory
            self._function = None  # It may hold mapped arrays.

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **_: Any) -> Future[Any]:
        import cloudpickle

        if function is not self._function:
            # Sent as a task, which Dask runs again if the worker that holds its result dies.
            pickled_function = cloudpickle.dumps(function)
            self._remote_function = self._client.submit(cloudpickle.loads, pickled_function, pure=False)
            self._function = function
            self._task_count = 0
            self._refresh_threads()
        address = self._thread_addresses[self._task_count % len(self._thread_addresses)]
        self._task_count += 1
        executor = self._client.get_executor(pure=False, workers=[address], allow_other_workers=True)
        if (directory := self.shared_directory) is None:
            return executor.submit(
                _call_with_pickled_arguments, self._remote_function, cloudpickle.dumps(arguments)
            )
        request = encode_message(arguments, directory, forward=True)
        task = executor.submit(_call_with_message, self._remote_function, pickle.dumps((request, directory)))

        def decode_reply() -> Any:
            """It refers to `arguments`, which keeps their files until the task has ended."""
            delete_message_file(request, directory)
            if (reply := task.result()) is None:
                return function(*arguments)
            return decode_message(pickle.loads(reply), directory, owns_file=True)

        return _chain_future(task, decode_reply, self._local_thread)

    def _refresh_threads(self) -> None:
        """The previous addresses are kept while the cluster has no workers."""
        thread_counts = sorted(self._client.nthreads().items())
        if addresses := [address for address, count in thread_counts for _ in range(count)]:
            self._thread_addresses = addresses


@contextmanager
def dask_executor(address: str) -> Iterator[DaskExecutor]:
    """Connect to the Dask scheduler at `address`, and yield an executor for `segment` and `save`.

    Workers need this version of movesift, and the input at the same path.
    """
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise MovesiftError(describe_missing_extra("--scheduler", "cluster")) from None
    try:
        client = Client(address, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise MovesiftError(
            f"{address}: cannot connect to a Dask scheduler ({error}). Start `dask scheduler`."
        ) from None
    with client, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        _require_workers(client, address)
        try:
            yield DaskExecutor(client)
        except KilledWorker:
            raise MovesiftError(
                f"{address}: Dask workers were killed repeatedly. Give each at least 1.5 GB of memory."
            ) from None


def _require_workers(client: Any, address: str) -> None:
    try:
        client.wait_for_workers(1, timeout=_CONNECT_TIMEOUT_S)
    except TimeoutError:
        raise MovesiftError(
            f"{address}: the cluster has no workers. Start `dask worker {address}`."
        ) from None
    for worker, version in client.run(_get_version, on_error="return").items():
        if version != __version__:
            raise MovesiftError(f"{worker}: this worker lacks movesift {__version__}. Install it there.")


def _get_version() -> str:
    return __version__


def _create_probe_file(directory: Path) -> Path:
    (path := directory / uuid.uuid4().hex).touch()
    return path


def _chain_future(first: Future[Any], get_result: Callable[[], Any], thread: Executor) -> Future[Any]:
    """Return the future of `get_result`, which runs on `thread` after `first`. Cancelling it cancels both."""
    future = Future[Any]()

    def resolve_future(future: Future[Any], get_result: Callable[[], Any]) -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(get_result())
            except BaseException as error:
                future.set_exception(error)

    pending = [partial(resolve_future, future, get_result)]  # Emptied, so that no cycle keeps the arrays
    first.add_done_callback(lambda _: thread.submit(pending.pop()))
    future.add_done_callback(lambda _: first.cancel())
    return future


def _call_with_message(function: Callable[..., Any], content: bytes) -> bytes | None:
    """Return the pickled reply, or None if this worker joined later and cannot write to the directory."""
    request: Message
    request, directory = pickle.loads(content)
    if not os.access(directory, os.W_OK):
        return None
    result = function(*decode_message(request, directory, owns_file=False))
    return pickle.dumps(encode_message(result, directory, forward=False))


def _call_with_pickled_arguments(function: Callable[..., Any], arguments: bytes) -> Any:
    """Bytes pass through the scheduler intact. Dask would traverse other arguments, array by array."""
    return function(*pickle.loads(arguments))
