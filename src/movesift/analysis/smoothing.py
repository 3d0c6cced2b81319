"""A filter for the outliers that occlusion causes in a track."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from movesift.runtime.arrays import FloatArray


def compute_running_median(values: FloatArray, window_size: int) -> FloatArray:
    """Return the median around each of one or more `values`. At either end the window is shifted, not cut."""
    window_size = min(window_size, len(values))
    medians = np.median(sliding_window_view(values, window_size), axis=1)
    return np.pad(medians, ((window_size - 1) // 2, window_size // 2), "edge")
