"""Depth and RGB-D video as image files: the TUM layout, and plain image directories."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from movesift.core.frame import MILLIMETRES_PER_METRE
from movesift.core.frame_content import RgbdImages
from movesift.core.recording import Recording, SourceInfo
from movesift.geometry.camera import Intrinsics
from movesift.io.cameras import CameraOptions, RgbdFormat, attach_colour_camera, load_intrinsics
from movesift.io.images import ImageSize, read_colour, read_depth, read_image_size, write_image
from movesift.io.listing import (
    drop_non_frame_files,
    extract_numbers,
    get_frame_names,
    list_directory_entries,
    select_frame_files,
)
from movesift.io.ordering import match_colour_frames
from movesift.io.tables import make_line_error, read_lines
from movesift.io.time_units import TimeUnit, convert_times_to_seconds, find_header_unit
from movesift.runtime.arrays import Times
from movesift.runtime.errors import MovesiftError

_COLOUR_DIRECTORY_NAMES = ("rgb", "color", "colour")
IMAGE_DIRECTORY_NAMES = ("depth", *_COLOUR_DIRECTORY_NAMES)

_TUM_DEPTH_SCALE = 5000.0  # Counts per metre
_TUM_INTRINSICS = Intrinsics(525, 525, 319.5, 239.5)
_TUM_IMAGE_SIZE = ImageSize(640, 480)
_DEPTH_SUFFIXES = (".png", ".tif", ".tiff", ".pgm")
_IMAGE_SUFFIXES = (*_DEPTH_SUFFIXES, ".jpg", ".jpeg", ".ppm", ".bmp", ".npy")
_IMAGE_LIST_LINE = re.compile(
    r'[\s"]*(?P<time>\d+(?:[.,]\d+)?(?:e[-+]?\d+)?)[\s",;|]+(?P<file>.+?\.[a-z]{3,4})[\s",;|]*', re.IGNORECASE
)
_IMAGE_LIST_FORMAT = "a timestamp and a file name on each line"


def is_depth_video(directory: Path) -> bool:
    """Return whether `directory` contains depth/ or depth.txt."""
    return not {"depth", "depth.txt"}.isdisjoint(list_directory_entries(directory))


def find_standalone_images(directory: Path, files: list[Path]) -> list[Path]:
    """Return the `files` that may be a depth video, unless `directory` is a part of a standard layout."""
    if directory.name.lower() in IMAGE_DIRECTORY_NAMES and is_depth_video(directory.parent):
        return []
    images = drop_non_frame_files(select_frame_files(files, _DEPTH_SUFFIXES))
    return images if len(images) > 1 else []


def load_depth_video(
    directory: Path,
    options: CameraOptions,
    time_unit: TimeUnit | None,
    standalone_images: list[Path] | None = None,
) -> Recording:
    """Return the video in `directory`, with timestamps if it has the TUM layout.

    Args:
        standalone_images: The depth images, if they are in no standard layout.
    """
    entries = list_directory_entries(directory)
    times, depth_files = (
        (None, standalone_images) if standalone_images else _list_depth_images(entries, time_unit)
    )
    colour_files = _pair_colour_images(entries, depth_files, times, time_unit)

    is_tum = times is not None
    depth_size = read_image_size(depth_files[0])
    rgbd_format = RgbdFormat(
        depth_size,
        next((read_image_size(file) for file in colour_files if file), depth_size),
        options.resolve_intrinsics(depth_size) or _find_intrinsics(directory, depth_size, is_tum=is_tum),
        options.depth_scale,
        _TUM_DEPTH_SCALE if is_tum else MILLIMETRES_PER_METRE,
    )
    readers = [
        partial(_read_frame, depth_file, colour_file, rgbd_format)
        for depth_file, colour_file in zip(depth_files, colour_files, strict=True)
    ]
    source = SourceInfo(
        "TUM's layout" if is_tum else "image folders",
        is_slow_to_decode=True,
        files=(*depth_files, *filter(None, colour_files)),
    )
    recording = replace(Recording.from_readers(readers, get_frame_names(depth_files)), source=source)
    recording = attach_colour_camera(recording, options, rgbd_format, directory)
    return recording if times is None else replace(recording, times=times, has_timestamps=True)


def write_tum(directory: Path, recording: Recording) -> list[str]:
    """Write a depth video in the TUM layout. Return the frame names, which are the timestamps."""
    names = [f"{time:.6f}" for time in recording.times]
    lines_by_stream = defaultdict[str, list[str]](list)
    for name, frame in zip(names, recording, strict=True):
        assert frame.depth is not None
        depth_counts = np.round(frame.depth * _TUM_DEPTH_SCALE).astype(np.uint16)
        for stream, image in (("depth", depth_counts), ("rgb", frame.colour)):
            if image is not None:
                (directory / stream).mkdir(parents=True, exist_ok=True)
                write_image(directory / stream / f"{name}.png", image)
                lines_by_stream[stream].append(f"{name} {stream}/{name}.png\n")
    for stream, lines in lines_by_stream.items():
        (directory / f"{stream}.txt").write_text("".join(lines))
    np.savetxt(directory / "cam_K.txt", (frame.intrinsics or _TUM_INTRINSICS).to_matrix(), fmt="%.4f")
    return names


def _read_frame(depth_file: Path, colour_file: Path | None, rgbd_format: RgbdFormat) -> RgbdImages:
    depth = read_depth(depth_file)
    colour = read_colour(colour_file) if colour_file else None
    return rgbd_format.make_images(depth, colour, depth_file, colour_file)


def _list_images(directory: Path) -> list[Path]:
    files = select_frame_files(list_directory_entries(directory).values(), _IMAGE_SUFFIXES)
    return drop_non_frame_files(files)


def _list_depth_images(
    entries: dict[str, Path], time_unit: TimeUnit | None
) -> tuple[Times | None, list[Path]]:
    if "depth.txt" in entries:
        return _read_image_list(entries["depth.txt"], time_unit)
    if not (files := _list_images(entries["depth"])):
        raise MovesiftError(f"{entries['depth']}: no images found. Store depth as 16-bit PNG files.")
    return None, files


def _read_image_list(path: Path, time_unit: TimeUnit | None) -> tuple[Times, list[Path]]:
    """Parse lines such as `1.52 depth/1.52.png`. The result is sorted by time and has no duplicate."""
    rows = set[tuple[float, Path]]()
    for index, line in enumerate(read_lines(path)):
        if match := _IMAGE_LIST_LINE.fullmatch(line):
            rows.add((float(match["time"].replace(",", ".")), path.parent / match["file"].replace("\\", "/")))
        elif (text := line.strip(' \t,;|"')) and not text.startswith("#"):
            is_header = not rows and not text[0].isdigit()
            if not is_header:
                raise make_line_error(path, index, text, _IMAGE_LIST_FORMAT)
        time_unit = time_unit or (None if rows else find_header_unit(line))
    if not rows:
        raise MovesiftError(f"{path}: no images are listed. Expected {_IMAGE_LIST_FORMAT}.")
    times, files = zip(*sorted(rows), strict=True)
    return convert_times_to_seconds(np.array(times), time_unit, path), list(files)


def _pair_colour_images(
    entries: dict[str, Path], depth_files: list[Path], times: Times | None, time_unit: TimeUnit | None
) -> Sequence[Path | None]:
    """Return the colour image of each depth image: by time if both are listed, else by name."""
    if times is not None and "rgb.txt" in entries:
        colour_times, colour_files = _read_image_list(entries["rgb.txt"], time_unit)
        indices = match_colour_frames(times, colour_times, entries["rgb.txt"])
        return [None if index is None else colour_files[index] for index in indices]
    directory = next((entries[name] for name in _COLOUR_DIRECTORY_NAMES if name in entries), None)
    if directory and (colour_files := _list_images(directory)):
        return _pair_by_name(depth_files, colour_files)
    return [None] * len(depth_files)


def _pair_by_name(depth_files: list[Path], colour_files: list[Path]) -> Sequence[Path | None]:
    """Pair by the numbers in the file names, or by index if those identify no pair."""
    files_by_numbers = {extract_numbers(file.stem): file for file in colour_files}
    are_numbers_unique = len(files_by_numbers) == len(colour_files)
    matches = [files_by_numbers.get(extract_numbers(file.stem)) for file in depth_files]
    if are_numbers_unique and all(matches):
        return matches
    if len(colour_files) == len(depth_files) and not (are_numbers_unique and any(matches)):
        return colour_files
    unmatched = depth_files[matches.index(None) if None in matches else 0]
    raise MovesiftError(
        f"{colour_files[0].parent}: {len(colour_files)} colour images cannot be paired with "
        f"{len(depth_files)} depth images: none matches {unmatched.name}. "
        "Give each depth image a colour image of the same name."
    )


def _find_intrinsics(directory: Path, size: ImageSize, *, is_tum: bool) -> Intrinsics:
    if file := list_directory_entries(directory).get("cam_k.txt"):
        return load_intrinsics(file, size)
    if is_tum and size == _TUM_IMAGE_SIZE:
        return _TUM_INTRINSICS
    raise MovesiftError(
        f"{directory}: no intrinsics for its {size} depth images. "
        "Add cam_K.txt with the 3x3 camera matrix, or pass --intrinsics fx,fy,cx,cy."
    )
