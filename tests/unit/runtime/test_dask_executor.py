"""The scheduling policy of a Dask cluster. tests/integration/test_long_runs.py runs a real one."""

from types import SimpleNamespace

import pytest

from movesift.runtime.dask_executor import DaskExecutor
from movesift.runtime.executors import open_worker_pool


@pytest.mark.parametrize(("frame_count", "expected"), [(0, 16), (64, 16), (65, 32), (1280, 320), (1281, 176)])
def test_four_threads_get_equally_many_tasks_of_at_most_320_frames(frame_count, expected):
    client = SimpleNamespace(nthreads=lambda: {"first": 1, "second": 3})
    with open_worker_pool(DaskExecutor(client)) as workers:
        assert workers.get_frames_per_task(frame_count) == expected
        assert workers.scheduling.buffer_size == 8
