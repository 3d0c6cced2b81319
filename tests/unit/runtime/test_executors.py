"""Order, laziness, bounded submission and task lengths of a worker pool."""

from concurrent.futures import Executor, ThreadPoolExecutor

import pytest

from movesift.runtime import executors
from movesift.runtime.executors import make_completed_future, map_cooperatively, open_worker_pool


class RecordingExecutor(Executor):
    """Runs each task on submission, and records its job."""

    def __init__(self):
        self.jobs = []

    def submit(self, function, job):
        self.jobs.append(job)
        return make_completed_future(function(job))

    def map(self, function, *iterables):
        raise AssertionError("An override of map may not accept buffersize.")


class FixedLengthExecutor(RecordingExecutor):
    buffer_size = 3

    def get_frames_per_task(self, frame_count):
        return 16

    def get_next_task_length(self, frames_per_task, remaining_count):
        return frames_per_task


def test_map_submits_on_the_first_read_and_only_a_buffer_ahead():
    with open_worker_pool(executor := FixedLengthExecutor()) as workers:
        results = workers.map("Stage", str, range(10), 10)
        assert executor.jobs == []
        assert next(results) == "0"
        assert executor.jobs == [0, 1, 2, 3]
        assert list(results) == list("123456789")


def test_progress_is_reported_and_the_stage_is_timed_when_it_ends():
    calls = []
    with open_worker_pool(None, lambda *call: calls.append(call)) as workers:
        results = workers.map_groups("Sums", sum, range(5), 2)
        assert workers.timings == {}
        assert list(results) == [1, 5, 4]
    assert calls == [("Sums", 1, 3), ("Sums", 2, 3), ("Sums", 3, 3)]
    assert workers.timings.keys() == {"sums"}


@pytest.mark.parametrize(
    ("executor_type", "group_size", "expected_lengths"),
    [
        (RecordingExecutor, 1, [8, 6, 3, 1, 1, 1]),  # At most half of the remaining frames
        (RecordingExecutor, 4, [8, 4, 4, 4]),
        (FixedLengthExecutor, 1, [16, 4]),
    ],
)
def test_task_lengths_follow_the_policy(monkeypatch, executor_type, group_size, expected_lengths):
    monkeypatch.setattr(executors, "get_core_count", lambda: 1)
    with open_worker_pool(executor_type()) as workers:
        assert list(workers.map_groups("Stage", min, range(20), group_size)) == list(range(0, 20, group_size))
    assert [len(job) for job in workers.executor.jobs] == expected_lengths


def test_local_threads_replace_a_remote_executor_and_its_policy():
    with open_worker_pool(FixedLengthExecutor()) as workers, workers.use_local_threads() as threads:
        assert isinstance(threads.executor, ThreadPoolExecutor)
        assert (workers.get_frames_per_task(100), threads.get_frames_per_task(100)) == (16, 8)
        assert threads.timings is workers.timings


def test_local_threads_reuse_a_thread_pool():
    with open_worker_pool(None) as workers, workers.use_local_threads() as threads:
        assert threads.executor is workers.executor


@pytest.mark.parametrize("job_count", [0, 1, 50])
def test_cooperative_map_keeps_the_order(job_count):
    assert map_cooperatively(str, range(job_count)) == [str(job) for job in range(job_count)]
