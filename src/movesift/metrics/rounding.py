"""The precision in which metrics are reported."""

from collections.abc import Mapping
from typing import SupportsFloat

_DECIMAL_COUNT = 4


def round_scores(scores: Mapping[str, SupportsFloat]) -> dict[str, float]:
    """Return `scores` as rounded Python floats."""
    return {name: round(float(value), _DECIMAL_COUNT) for name, value in scores.items()}
