"""`movesift pack` and `movesift unpack`."""

from pathlib import Path

import movesift
from movesift.cli.console import print_result, show_progress


def pack_result(
    result: Path,
    file: Path,
    /,
    *,
    tolerance: float | None = None,
    input: Path | None = None,
    overwrite: bool = False,
) -> None:
    """Compress a result, lossily, into one file: the background, and each frame's moving points and pose.

    Args:
        result: A result directory of segment.
        file: The pack to write.
        tolerance: The maximum error of 99% of the static points, in metres. By default a quarter of a cell.
        input: The current path of the result's input, if it has moved.
        overwrite: Replace an existing pack.
    """
    with show_progress() as progress:
        statistics = movesift.pack(
            result, file, tolerance=tolerance, input=input, overwrite=overwrite, progress=progress
        )
    print_result(f"Wrote {file}: {statistics.bytes / 1e6:.2f} MB for {statistics.points:,} points.")
    print_result(
        f"Maximum error: moving {1000 * statistics.moving_error_max:.1f} mm; "
        f"static {1000 * statistics.static_error_max:.0f} mm "
        f"(99th percentile {1000 * statistics.static_error_p99:.0f} mm)."
    )
    print_result("Kept: positions, labels, tracks, poses and times.")
    print_result("Not kept: other fields, invalid rows, and the number and order of a frame's static points.")


def unpack_frames(file: Path, folder: Path, /, *, overwrite: bool = False) -> None:
    """Write the frames of a pack as PLY files, with their poses and times.

    Args:
        file: The pack to read.
        folder: The output directory.
        overwrite: Replace the output of an earlier unpack.
    """
    with show_progress() as progress:
        frame_count = movesift.unpack(file, folder, overwrite=overwrite, progress=progress)
    print_result(f"Wrote {frame_count:,} frames to {folder}.")
