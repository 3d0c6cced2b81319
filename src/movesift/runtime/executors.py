"""Mapping a function over an executor, in order and in bounded memory."""

import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import batched, chain
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

ProgressCallback = Callable[[str, int, int], None]  # Stage name, completed steps, total steps

FRAMES_PER_TASK = 8  # Results do not depend on it.
_FRAMES_PER_TILE = 16  # The memory of a tile, in frames, which sets the tiles in a task
_MAX_THREAD_COUNT = 8  # Bounds memory, because each thread holds its own frames.
_MAX_BACKGROUND_THREAD_COUNT = 4


def get_core_count() -> int:
    """Return the number of cores that this process may use."""
    return os.process_cpu_count() or 1


@runtime_checkable
class SchedulingPolicy(Protocol):
    """How frames are batched into tasks. An executor that implements this is used as its own policy."""

    @property
    def buffer_size(self) -> int:
        """The number of tasks that are submitted ahead of the one whose result is awaited."""

    def get_frames_per_task(self, frame_count: int) -> int:
        """Return the nominal task length for a stage of `frame_count` frames."""

    def get_next_task_length(self, frames_per_task: int, remaining_count: int) -> int:
        """Return the length of the next task, while `remaining_count` frames are not yet submitted."""


@runtime_checkable
class DirectorySharing(Protocol):
    """An executor whose workers may share a file system with this process."""

    shared_directory: Path | None  # Set if they do, in the block of `share_directory`

    def share_directory(self, directory: Path) -> AbstractContextManager[None]:
        """In the block, pass large arrays as files in an empty `directory`, if all workers can use it."""


class LocalScheduling:
    """The default policy: short tasks, which shrink near the end so that all cores finish together."""

    @property
    def buffer_size(self) -> int:
        return 2 * get_core_count()

    def get_frames_per_task(self, frame_count: int) -> int:
        return FRAMES_PER_TASK

    def get_next_task_length(self, frames_per_task: int, remaining_count: int) -> int:
        return min(frames_per_task, remaining_count // self.buffer_size)


@dataclass(frozen=True)
class WorkerPool:
    """An executor with progress reporting and stage timing. See `open_worker_pool`.

    Attributes:
        has_local_threads: Whether `executor` runs its tasks on threads of this process.
        timings: Seconds, by lower-case stage name. Derived pools share this dictionary.
    """

    executor: Executor
    progress: ProgressCallback | None = None
    scheduling: SchedulingPolicy = field(default_factory=LocalScheduling)
    has_local_threads: bool = True
    timings: dict[str, float] = field(default_factory=dict)

    @contextmanager
    def time_stage(self, stage: str) -> Iterator[None]:
        """Record the duration of the block in `timings`."""
        start_time = time.perf_counter()
        yield
        self.timings[stage.lower()] = round(time.perf_counter() - start_time, 4)

    def get_frames_per_task(self, frame_count: int) -> int:
        """Return the nominal task length for a stage of `frame_count` frames."""
        return self.scheduling.get_frames_per_task(frame_count)

    @contextmanager
    def use_local_threads(self) -> Iterator[WorkerPool]:
        """Yield a pool that runs in this process, for tasks that use its files."""
        with open_worker_pool(self.executor if self.has_local_threads else None, self.progress) as pool:
            yield replace(pool, timings=self.timings)

    def use_workers_with_files(self) -> AbstractContextManager[WorkerPool]:
        """Like `use_local_threads`, but keep workers that share the output directory with this process.

        Tasks must be picklable. They may write to that directory, or have more data than computation.
        """
        is_shared = isinstance(self.executor, DirectorySharing) and self.executor.shared_directory
        return nullcontext(self) if is_shared else self.use_local_threads()

    @contextmanager
    def use_background_threads(self) -> Iterator[WorkerPool]:
        """Yield a pool of threads that leaves one core to the caller."""
        thread_count = min(max(get_core_count() - 1, 1), _MAX_BACKGROUND_THREAD_COUNT)
        with ThreadPoolExecutor(thread_count) as threads:
            yield WorkerPool(threads, self.progress, timings=self.timings)

    def map[Job, Result](
        self, stage: str, function: Callable[[Job], Result], jobs: Iterable[Job], count: int
    ) -> Iterator[Result]:
        """Yield `function(job)` for each of `count` jobs, in order. Nothing runs before the first read."""
        return self._report_progress(stage, self._map_lazily(function, jobs), count)

    def start_map[Job, Result](
        self, stage: str, function: Callable[[Job], Result], jobs: Iterable[Job], count: int
    ) -> Iterator[Result]:
        """Like `map`, but the first jobs start now, and overlap the stages that precede the first read."""
        return self._report_progress(stage, self._submit_jobs(function, jobs), count)

    def map_frames[Job, Result](
        self, stage: str, function: Callable[[Job], Result], jobs: Sequence[Job]
    ) -> Iterator[Result]:
        """Like `map`, for one job per frame. Consecutive jobs are batched into one task."""
        return self.map_groups(stage, partial(_apply_to_first, function), jobs, 1)

    def map_groups[Job, Result](
        self, stage: str, function: Callable[[Sequence[Job]], Result], jobs: Sequence[Job], group_size: int
    ) -> Iterator[Result]:
        """Like `map_frames`, with one call for each `group_size` jobs. `group_size` must divide 16."""
        tasks = self._split_into_tasks(jobs, group_size)
        batches = self._map_lazily(partial(_apply_to_groups, function, group_size), tasks)
        return self._report_progress(stage, chain.from_iterable(batches), -(-len(jobs) // group_size))

    def map_tiles[Job, Result](
        self, stage: str, function: Callable[[Job], Result], jobs: Iterable[Job], count: int
    ) -> Iterator[Result]:
        """Like `map`, for jobs of many frames' size. Where a task has a high overhead, it gets several."""
        tasks = batched(jobs, max(self.get_frames_per_task(count) // _FRAMES_PER_TILE, 1), strict=False)
        batches = self._map_lazily(partial(_apply_to_groups, partial(_apply_to_first, function), 1), tasks)
        return self._report_progress(stage, chain.from_iterable(batches), count)

    def _split_into_tasks[Job](self, jobs: Sequence[Job], group_size: int) -> Iterator[Sequence[Job]]:
        frames_per_task = self.get_frames_per_task(len(jobs))
        start = 0
        while start < len(jobs):
            length = self.scheduling.get_next_task_length(frames_per_task, len(jobs) - start)
            stop = start + max(length // group_size, 1) * group_size
            yield jobs[start:stop]
            start = stop

    def _map_lazily[Job, Result](
        self, function: Callable[[Job], Result], jobs: Iterable[Job]
    ) -> Iterator[Result]:
        """`Executor.map` submits on the call. This generator defers that to the first read."""
        yield from self._submit_jobs(function, jobs)

    def _submit_jobs[Job, Result](
        self, function: Callable[[Job], Result], jobs: Iterable[Job]
    ) -> Iterator[Result]:
        # The base method needs only `submit`. A third-party override may not accept `buffersize`.
        return Executor.map(self.executor, function, jobs, buffersize=self.scheduling.buffer_size)

    def _report_progress[Result](self, stage: str, results: Iterable[Result], count: int) -> Iterator[Result]:
        with self.time_stage(stage):
            for completed_count, result in enumerate(results, start=1):
                if self.progress:
                    self.progress(stage, completed_count, count)
                yield result


@contextmanager
def open_worker_pool(
    executor: Executor | None, progress: ProgressCallback | None = None
) -> Iterator[WorkerPool]:
    """Yield a pool on `executor`, which stays open, or on one thread per core if that is None."""
    if executor is None:
        with ThreadPoolExecutor(min(get_core_count(), _MAX_THREAD_COUNT)) as threads:
            yield WorkerPool(threads, progress)
    else:
        scheduling = executor if isinstance(executor, SchedulingPolicy) else LocalScheduling()
        yield WorkerPool(executor, progress, scheduling, isinstance(executor, ThreadPoolExecutor))


def submit_background[Result](function: Callable[..., Result], *arguments: Any) -> Future[Result]:
    """Start a call of a few milliseconds on another core. With only one core, it runs immediately."""
    return _submit_to_pool("background", function, *arguments)


def submit_long_background[Result](function: Callable[..., Result], *arguments: Any) -> Future[Result]:
    """Like `submit_background`, on separate threads. It delays no short call, and may wait for one."""
    return _submit_to_pool("long", function, *arguments)


def map_cooperatively[Job, Result](function: Callable[[Job], Result], jobs: Sequence[Job]) -> list[Result]:
    """Return the results of a few short jobs, in order. The caller and one background thread share them."""
    queue = deque(enumerate(jobs))
    results: dict[int, Result] = {}

    def drain_queue() -> None:
        while queue:
            try:
                index, job = queue.popleft()
            except IndexError:  # The other thread took the last job.
                return
            results[index] = function(job)

    background = submit_background(drain_queue) if len(jobs) > 1 else make_completed_future(None)
    drain_queue()
    if not background.cancel():
        background.result()
    return [results[index] for index in range(len(jobs))]


def make_completed_future[Result](result: Result) -> Future[Result]:
    """Return a future that already holds `result`."""
    future = Future[Result]()
    future.set_result(result)
    return future


def _submit_to_pool[Result](
    pool_name: str, function: Callable[..., Result], *arguments: Any
) -> Future[Result]:
    if get_core_count() == 1:
        return make_completed_future(function(*arguments))
    return _get_background_executor(os.getpid(), pool_name).submit(function, *arguments)


@cache
def _get_background_executor(process_id: int, pool_name: str) -> Executor:
    """Cached by `process_id`, because a forked process has none of its parent's threads."""
    return ThreadPoolExecutor(2, f"movesift-{pool_name}")


def _apply_to_groups[Job, Result](
    function: Callable[[Sequence[Job]], Result], group_size: int, jobs: Sequence[Job]
) -> list[Result]:
    return [function(jobs[start : start + group_size]) for start in range(0, len(jobs), group_size)]


def _apply_to_first[Job, Result](function: Callable[[Job], Result], jobs: Sequence[Job]) -> Result:
    return function(jobs[0])
