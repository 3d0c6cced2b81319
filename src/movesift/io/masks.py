"""Masks that the user supplies: one file, or a directory with one file per frame."""

from pathlib import Path

from movesift.core.recording import Recording
from movesift.io.images import read_mask
from movesift.io.listing import extract_numbers, list_directory_entries, select_frame_files
from movesift.runtime.arrays import LabelImage, LazySequence
from movesift.runtime.errors import MovesiftError

_MASK_SUFFIXES = (".png", ".tif", ".tiff", ".pgm", ".bmp")


def load_frame_masks(recording: Recording, path: Path) -> LazySequence[LabelImage]:
    """Return an (H, W) uint16 mask for each frame.

    A file applies to every frame. In a directory, a frame's mask has its name, or the numbers in its name.
    """
    if not path.is_dir():
        mask = read_mask(path)
        return LazySequence(lambda _: mask, len(recording))
    files = select_frame_files(list_directory_entries(path).values(), _MASK_SUFFIXES)
    files_by_stem = {file.stem: file for file in files}
    files_by_numbers = {extract_numbers(file.stem): file for file in files}

    def find_mask_file(name: str) -> Path:
        if file := files_by_stem.get(name) or files_by_numbers.get(extract_numbers(name)):
            return file
        raise MovesiftError(f"{path}: no mask for frame {name}. Add one for each frame, such as {name}.png.")

    mask_files = [find_mask_file(name) for name in recording.names]
    return LazySequence(lambda index: read_mask(mask_files[index]), len(mask_files))
