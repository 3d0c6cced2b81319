"""The approximations that bound the paper preset's work. The published parameters are in `Paper`."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class PaperSolverConfig:
    """How finely the training samples and the decision value are discretised."""

    # Samples of one class in a voxel are merged into one with a larger C, since the kernel cannot tell them
    # apart. The sizes are multiples of 1 / sqrt(gamma); the first that leaves `max_sample_count` is used.
    merge_voxel_sizes: tuple[float, ...] = (0.04, 0.08, 0.12, 0.16)
    # The solver's time grows with the square of the sample count.
    max_sample_count: int = 20_000
    # Grid nodes per standard deviation of the kernel. With fewer, interpolation displaces the surface.
    nodes_per_sigma: int = 10
    # Bounds the memory of the grid when gamma is large.
    max_nodes_per_axis: int = 256


DEFAULT_PAPER_SOLVER_CONFIG = PaperSolverConfig()
