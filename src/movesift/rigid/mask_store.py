"""Compact storage for the labelled frames of a recording."""

from concurrent.futures import Executor, Future
from typing import NamedTuple

import numpy as np

from movesift.rigid.frame_preprocessing import PreprocessedFrame
from movesift.rigid.tracks.estimator import LabelledFrame
from movesift.runtime.arrays import IntArray, LabelImage
from movesift.runtime.spill import SpillList

MASK_MEMORY_FRACTION = 1 / 16  # Of a spill list's memory budget. Masks are quick to read back from disk.


class RunLengthImage(NamedTuple):
    """A run-length encoded image, about a hundredth of the size of a mask."""

    values: IntArray  # (R,)
    lengths: IntArray  # (R,) in row-major order
    shape: tuple[int, ...]

    @classmethod
    def encode_image(cls, image: LabelImage) -> RunLengthImage:
        """Return the encoding of a non-empty `image`."""
        pixels = image.ravel()
        run_ends = np.append(np.flatnonzero(pixels[1:] != pixels[:-1]), pixels.size - 1)
        return cls(pixels[run_ends], np.diff(run_ends, prepend=-1).astype(np.int32), image.shape)

    def decode_image(self) -> LabelImage:
        """Return the image."""
        return self.values.repeat(self.lengths).reshape(self.shape)


class EncodedImages(NamedTuple):
    """The run-length encoded image of each frame. It can be pickled."""

    spill_list: SpillList[RunLengthImage]
    spill_indices: list[int]  # By frame index

    def decode_image(self, index: int) -> LabelImage:
        """Return the image of frame `index`."""
        return self.spill_list.get(self.spill_indices[index]).decode_image()


class MaskStore:
    """Labelled frames by index. `executor` upsamples and encodes their images, which spill to disk."""

    def __init__(self, executor: Executor) -> None:
        self.frames: dict[int, LabelledFrame] = {}  # With empty images
        self._executor = executor
        self._images = SpillList[RunLengthImage](memory_fraction=MASK_MEMORY_FRACTION)
        self._spill_indices: dict[int, Future[int]] = {}

    def put_frame(self, index: int, preprocessed: PreprocessedFrame, labelled: LabelledFrame) -> None:
        """Add or replace a frame. Its image has the size of the pyramid's first level."""
        self.frames[index] = labelled._replace(track_id_image=np.empty((0, 0), int))
        self._spill_indices[index] = self._executor.submit(
            self._store_image, preprocessed, labelled.track_id_image
        )

    def get_frame(self, index: int) -> LabelledFrame:
        """Return a frame with its image at full size."""
        image = self._images.get(self._spill_indices[index].result()).decode_image()
        return self.frames[index]._replace(track_id_image=image)

    def wait_for_writes(self) -> None:
        """Block until all images are stored. Raise the error of a failed write, such as a full disk."""
        for future in self._spill_indices.values():
            future.result()

    def get_images(self) -> EncodedImages:
        """Return the images of all frames, without a reference to the executor or its futures."""
        return EncodedImages(
            self._images, [self._spill_indices[index].result() for index in range(len(self.frames))]
        )

    def _store_image(self, preprocessed: PreprocessedFrame, track_id_image: LabelImage) -> int:
        return self._images.append(
            RunLengthImage.encode_image(preprocessed.upsample_track_ids(track_id_image))
        )
