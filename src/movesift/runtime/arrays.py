"""Array type aliases, and a lazy sequence."""

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

type AnyArray = NDArray[Any]  # Only for code that is generic in the element type
type FloatArray = NDArray[np.floating]
type IntArray = NDArray[np.integer]
type BoolArray = NDArray[np.bool_]
type Records = NDArray[np.void]  # (N,) structured

type Points = NDArray[np.floating]  # (N, 3) metres. Kernels take C-contiguous float32.
type Normals = NDArray[np.floating]  # (N, 3) unit vectors
type Vector = NDArray[np.floating]  # (3,)
type Twist = NDArray[np.floating]  # (6,) a rotation vector in radians, and a translation in metres
type Pose = NDArray[np.floating]  # (4, 4) rigid transform, named `target_from_source`
type Poses = NDArray[np.floating]  # (F, 4, 4)
type Times = NDArray[np.floating]  # (N,) seconds, or frame indices if the recording has no timestamps
type Indices = NDArray[np.integer]  # (N,) rows of another array

type DepthImage = NDArray[np.floating]  # (H, W) metres along z; 0 is no reading
type ColourImage = NDArray[np.uint8]  # (H, W, 3) RGB
type LabelImage = NDArray[np.integer]  # (H, W) an ID for each pixel

type TrackId = int  # Of a track inside either method
type TrackIds = NDArray[np.integer]
type BodyId = int  # Of a rigid body, as the user sees it in masks and file names

MAX_COORDINATE = 1e9  # Larger coordinates are placeholders for "no reading", such as FLT_MAX.
NO_ROWS: Indices = np.empty(0, np.int32)


class LazySequence[T](Sequence[T]):
    """A sequence whose items are computed on each access."""

    def __init__(self, get_item: Callable[[int], T], count: int) -> None:
        self._get_item = get_item
        self._count = count

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[T]:
        return map(self._get_item, range(self._count))

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> list[T]: ...
    def __getitem__(self, index: int | slice) -> T | list[T]:
        indices = range(self._count)
        if isinstance(index, slice):
            return [self._get_item(i) for i in indices[index]]
        return self._get_item(indices[operator.index(index)])

    def __repr__(self) -> str:
        return f"<lazy sequence of {self._count} frames>"
