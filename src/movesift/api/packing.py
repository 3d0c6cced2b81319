"""`pack` and `unpack`: lossy compression of a segmented recording. See docs/background.md."""

from functools import partial
from os import PathLike
from pathlib import Path

from movesift.api.loading import load_result
from movesift.api.pack_decoding import write_unpacked_frames
from movesift.api.pack_encoding import PackStatistics, encode_pack
from movesift.api.saved_segmentation import SavedSegmentation
from movesift.api.segmentation_result import Segmentation
from movesift.io.listing import list_directory_entries
from movesift.runtime.errors import MovesiftError
from movesift.runtime.executors import ProgressCallback, open_worker_pool
from movesift.storage.locking import replace_atomically
from movesift.storage.output_guard import check_output_file
from movesift.storage.pack_file import is_pack, open_pack
from movesift.storage.result_reader import is_result_directory

_MIN_TOLERANCE_M = 0.001
_MAX_TOLERANCE_M = 10


def pack(
    result: Segmentation | str | PathLike[str],
    file: str | PathLike[str],
    *,
    tolerance: float | None = None,
    input: str | PathLike[str] | None = None,
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
) -> PackStatistics:
    """Write one file with the background, stored once, and each frame's moving points and pose.

    Args:
        result: A result of `segment`, or its directory.
        tolerance: The maximum error of 99% of the static points, in metres. By default a quarter of a cell,
            which is 5 cm for a street.
        input: The current path of a saved result's input, if it has moved.
    """
    segmentation = result if isinstance(result, Segmentation) else load_result(result)
    if not isinstance(segmentation, Segmentation):
        raise MovesiftError(f"{result}: this is a result of bodies. Give a result of segment.")
    if tolerance is not None and not _MIN_TOLERANCE_M <= tolerance <= _MAX_TOLERANCE_M:
        raise MovesiftError(
            f"tolerance is {tolerance}. Give metres, from {_MIN_TOLERANCE_M} to {_MAX_TOLERANCE_M}."
        )
    path = Path(file)
    check_target = partial(check_output_file, path, "pack", partial(is_pack, path), overwrite=overwrite)
    with replace_atomically(path, check_target) as temporary_path:
        if isinstance(segmentation, SavedSegmentation):
            segmentation = segmentation.with_input(input)
        with open_worker_pool(None, progress) as workers:
            return encode_pack(temporary_path, segmentation.recording, segmentation.state, tolerance, workers)


def unpack(
    file: str | PathLike[str],
    folder: str | PathLike[str],
    *,
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
) -> int:
    """Write a pack's frames to a directory that `load` reads. Return the frame count."""
    directory = Path(folder)
    if not is_result_directory(directory) and any(
        not name.startswith(".") for name in list_directory_entries(directory)
    ):
        raise MovesiftError(
            f"{directory}: it holds other files, which are never replaced. Choose an empty directory."
        )
    with open_pack(Path(file)) as reader:
        write_unpacked_frames(reader, directory, progress, overwrite=overwrite)
        return len(reader.manifest.frame_names)
