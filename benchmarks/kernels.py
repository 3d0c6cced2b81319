"""`python -m benchmarks.kernels`: the three hottest kernels against the roofline of one core."""

import os
import re
import tempfile
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from types import ModuleType
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

from benchmarks.harness import print_table, run_in_subprocess, time_best_of

HEADER = ["kernel", "vectorised", "ns per item", "memory bound", "compute bound", "ratio to bound"]
_LANE_COUNTS = {"x": 4, "y": 8, "z": 16}  # Of float32, by the first letter of the register
_FLOAT_INSTRUCTION = re.compile(r"v(?:add|sub|mul|div|sqrt|min|max|fn?m\w+?)([sp])[sd]\s.*%([xyz])mm")


class KernelCase(NamedTuple):
    """A kernel and a workload that calls it. The costs per item are counted from the source."""

    module: ModuleType
    name: str
    items_argument_index: int  # Of the array whose length is the item count
    run_workload: Callable[[], object]
    bytes_per_item: int
    operations_per_item: int


def list_cases() -> list[KernelCase]:
    """Return the cases. The imports are local, because Numba must first see `NUMBA_CACHE_DIR`."""
    import movesift
    from movesift.rigid.labelling import residuals
    from movesift.rigid.registration import gauss_newton
    from movesift.segmentation.evidence import visibility
    from movesift.simulation.depth_camera import DepthCamera
    from movesift.simulation.indoor_scenes import build_tabletop_scene

    # Set before the kernel is compiled, so that a call is one pass over its points
    gauss_newton.CONFIG = gauss_newton.CONFIG._replace(max_iterations=1)
    segment_scans = partial(movesift.segment, movesift.simulate("street", frames=12, beams=64).recording)
    find_bodies = partial(
        movesift.find_bodies, DepthCamera().record_scene(build_tabletop_scene(), 12).recording
    )
    return [
        KernelCase(visibility, "_vote_on_points", 1, segment_scans, 13, 25),
        KernelCase(residuals, "_accumulate_costs", 0, find_bodies, 80, 110),
        KernelCase(gauss_newton, "optimise_pose", 0, find_bodies, 164, 340),
    ]


def capture_largest_call(case: KernelCase) -> tuple[Any, ...]:
    """Return the arguments of the workload's call with the most items, as the kernel left them."""
    kernel = getattr(case.module, case.name)
    index = case.items_argument_index
    largest: tuple[Any, ...] = ()

    def record_call(*arguments: Any) -> Any:
        nonlocal largest
        result = kernel(*arguments)
        if not largest or len(arguments[index]) >= len(largest[index]):
            largest = deepcopy(arguments)
        return result

    with mock.patch.object(case.module, case.name, record_call):
        case.run_workload()
    return largest


def compute_vectorised_ratio(kernel: Any) -> float:
    """Return the packed fraction of the float operations in a kernel's x86 code, counted by lanes."""
    instructions = _FLOAT_INSTRUCTION.findall(kernel.inspect_asm(kernel.signatures[0]))
    packed_count = sum(_LANE_COUNTS[register] for form, register in instructions if form == "p")
    scalar_count = sum(form == "s" for form, _ in instructions)
    return packed_count / max(packed_count + scalar_count, 1)


def measure_roofline() -> tuple[float, float]:
    """Return one core's seconds per byte of a copy that exceeds its cache, and per operation of BLAS."""
    source = np.ones(8 << 20, np.uint8)
    target = source.copy()
    matrix = np.ones((512, 512), np.float32)
    _, copy_seconds = time_best_of(lambda: np.copyto(target, source), 50)
    _, product_seconds = time_best_of(lambda: matrix @ matrix, 50)
    return copy_seconds / source.size, product_seconds / (2 * len(matrix) ** 3)


def measure_kernel(case: KernelCase) -> list[object]:
    """Return a row of the table."""
    kernel = getattr(case.module, case.name)
    arguments = capture_largest_call(case)
    _, call_seconds = time_best_of(lambda: kernel(*arguments), 200)
    item_seconds = call_seconds / len(arguments[case.items_argument_index])
    bounds = np.multiply(measure_roofline(), (case.bytes_per_item, case.operations_per_item))
    return [
        f"`{case.module.__name__.rpartition('.')[2]}.{case.name}`",
        f"{compute_vectorised_ratio(kernel):.0%}",
        *(f"{1e9 * seconds:.1f}" for seconds in (item_seconds, *bounds)),
        f"{item_seconds / bounds.max():.1f}x",
    ]


def measure_kernels() -> list[list[object]]:
    return [measure_kernel(case) for case in list_cases()]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache_directory:  # Code from the cache cannot be inspected.
        os.environ |= {"NUMBA_CACHE_DIR": cache_directory, "OPENBLAS_NUM_THREADS": "1"}
        print_table("Kernels", HEADER, run_in_subprocess(measure_kernels))
