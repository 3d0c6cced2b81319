"""The paper's real-time mode: frames that arrive while the tracker is busy are dropped."""

import math
import time
from collections.abc import Callable, Iterable, Iterator

from movesift.rigid.tracker import TrackingResult


def simulate_real_time[Job](
    push: Callable[[Job], TrackingResult],
    arrivals: Iterable[tuple[float, Job]],
    clock: Callable[[], float] = time.perf_counter,
) -> Iterator[TrackingResult]:
    """Yield a result for each (time in seconds, job). A dropped frame repeats the last result.

    This never sleeps: the duration of each `push`, measured by `clock`, is added to the recording's time.
    """
    result = None
    busy_until = -math.inf
    for arrival_time, job in arrivals:
        if result and arrival_time < busy_until:
            yield result._replace(time=arrival_time, dropped=True)
        else:
            start_time = clock()
            result = push(job)
            busy_until = arrival_time + clock() - start_time
            yield result
