"""Depth, colour and mask images, through Pillow."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from movesift.io.clouds.numpy_files import read_array
from movesift.io.config import DEFAULT_READER_CONFIG as CONFIG
from movesift.runtime.arrays import AnyArray, ColourImage, LabelImage
from movesift.runtime.errors import MovesiftError
from movesift.runtime.executors import WorkerPool

type RawDepthImage = NDArray[np.integer | np.floating]  # (H, W) as stored: counts, or float metres

_FILE_BUFFER_BYTES = 1 << 20
_DECODER_BLOCK_BYTES = 1 << 24  # An image is then decoded in one call, which releases the GIL.


class ImageSize(NamedTuple):
    """In pixels."""

    width: int
    height: int

    def __str__(self) -> str:
        return f"{self.width}x{self.height}"


def get_image_size(image: AnyArray) -> ImageSize:
    """Return the size of an (H, W) or (H, W, C) image."""
    return ImageSize(image.shape[1], image.shape[0])


def require_pixel_count(size: ImageSize, source: object) -> None:
    """Raise MovesiftError if an image exceeds the size limit. Call it before allocating the image."""
    if size.width * size.height > CONFIG.max_pixel_count:
        raise _make_size_error(source, f"the {size} image")


def read_image_size(path: Path) -> ImageSize:
    """Return the size of an image file. Only an .npy file is read beyond its header."""
    if path.suffix.lower() == ".npy":
        return get_image_size(read_depth(path))
    with _open_image(path, path) as image:
        return ImageSize(*image.size)


def read_image_mode(file: BinaryIO, source: object) -> str:
    """Return Pillow's name for the pixel format of an encoded image, from its header."""
    with _open_image(file, source) as image:
        return image.mode


def read_depth(file: Path | BinaryIO, source: object = None) -> RawDepthImage:
    """Return (H, W) depth as stored: integer counts or floats. `source` names a stream in errors."""
    source = source or file
    if isinstance(file, Path) and file.suffix.lower() == ".npy":
        depth = read_array(file).squeeze()
        if depth.ndim != 2:
            raise MovesiftError(f"{file}: the array has shape {depth.shape}. Store depth as (H, W).")
        require_pixel_count(get_image_size(depth), file)
        return depth
    with _open_image(file, source) as image:
        if not image.mode.startswith(("I", "F")):
            raise MovesiftError(
                f"{source}: an 8-bit image (mode {image.mode}) is a visualisation, not metric depth. "
                "Export depth as single-channel 16-bit PNG."
            )
        return np.asarray(image)


def read_colour(file: Path | BinaryIO, source: object = None) -> ColourImage:
    """Return (H, W, 3) uint8 RGB. `source` names a stream in errors."""
    with _open_image(file, source or file) as image:
        if image.mode.startswith("I"):  # 16-bit greyscale
            return np.dstack([(np.asarray(image) >> 8).astype(np.uint8)] * 3)
        return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def read_mask(path: Path) -> LabelImage:
    """Return (H, W) uint16 labels from a single-channel or greyscale image."""
    with _open_image(path, path) as image:
        mask = np.asarray(image)
    if mask.ndim == 3 and (mask[..., :3] == mask[..., :1]).all():  # Greyscale that was saved as RGB
        mask = mask[..., 0]
    if mask.ndim != 2:
        raise MovesiftError(f"{path}: the mask has {mask.shape[2]} channels. Save it with a single channel.")
    return mask.astype(np.uint16)


def write_masks(
    directory: Path, names: Sequence[str], masks: Sequence[LabelImage], workers: WorkerPool
) -> None:
    """Create `directory`, and write each frame's (H, W) uint16 mask to it as NAME.png."""
    directory.mkdir(parents=True)

    def write_mask(index: int) -> None:
        write_image(directory / f"{names[index]}.png", masks[index])

    with workers.use_local_threads() as threads:
        list(threads.map("Masks", write_mask, range(len(names)), len(names)))


def write_image(path: Path, image: LabelImage | ColourImage) -> None:
    """Write (H, W) uint16 or (H, W, 3) uint8 as a PNG file."""
    Image.fromarray(image).save(path, compress_level=1)


@contextmanager
def _open_image(file: Path | BinaryIO, source: object) -> Iterator[Image.Image]:
    """Pillow decodes lazily, so errors in the body of the `with` block are translated too."""
    with file.open("rb", _FILE_BUFFER_BYTES) if isinstance(file, Path) else file as stream:
        try:
            image = Image.open(stream)
            require_pixel_count(ImageSize(*image.size), source)
            image.decodermaxblock = _DECODER_BLOCK_BYTES
            yield image
        except Image.DecompressionBombError, Image.DecompressionBombWarning:
            raise _make_size_error(source, "the image") from None
        except OSError, SyntaxError, ValueError:
            raise MovesiftError(f"{source}: truncated, or not an image. Copy or export it again.") from None


def _make_size_error(source: object, subject: str) -> MovesiftError:
    return MovesiftError(
        f"{source}: {subject} exceeds the limit of {CONFIG.max_pixel_count >> 20} megapixels. Downscale it."
    )
