"""Selecting the frame files of a directory, and sorting them."""

import glob
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from movesift.runtime.errors import MovesiftError

_HIDDEN_PREFIXES = (".", "~$")  # The second marks Microsoft Office's lock files.


def list_directory_entries(directory: Path) -> dict[str, Path]:
    """Return the entries of `directory` by lower-case name, or nothing if it is not a directory."""
    return {entry.name.lower(): entry for entry in sorted(directory.iterdir())} if directory.is_dir() else {}


def expand_path_pattern(path: Path) -> list[Path]:
    """Return `path` if it exists, else its matches as a glob pattern."""
    if path.exists():
        return [path]
    return [Path(name) for name in glob.glob(str(path), recursive=True)]  # noqa: PTH207


def select_frame_files(candidates: Iterable[Path], suffixes: Collection[str]) -> list[Path]:
    """Return the files that have one of `suffixes` and are not hidden, in natural order."""
    visible_files = (file for file in candidates if not file.name.startswith(_HIDDEN_PREFIXES))
    return sort_paths_naturally([file for file in visible_files if file.suffix.lower() in suffixes])


def drop_non_frame_files(files: list[Path]) -> list[Path]:
    """Drop maps and thumbnails from numbered frames: files with neither a number nor the frames' prefix."""
    numbered_files = [file for file in files if is_numbered(file)]
    if len(numbered_files) < max(2, len(files) / 2):
        return files
    prefixes = {_get_prefix(file) for file in numbered_files}
    return [file for file in files if is_numbered(file) or _get_prefix(file) in prefixes]


def sort_paths_naturally(files: list[Path]) -> list[Path]:
    """Sort `frame_2` before `frame_10`. If all stems are decimal numbers, such as times, sort by value."""
    if all(re.fullmatch(r"\d+\.\d+|\d+", file.stem) for file in files):
        return sorted(files, key=lambda file: (float(file.stem), file.name))
    return sorted(files, key=lambda file: (_split_numbers(file.stem.lower()), file.name))


def get_frame_names(files: Sequence[Path]) -> list[str]:
    """Return the stems of `files`. They name the output files, so they must be unique."""
    names = [file.stem for file in files]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise MovesiftError(f"{files[0].parent}: {count} frames are named {name}. Make the stems unique.")
    return names


def extract_numbers(name: str) -> tuple[int, ...]:
    """Return the integers in a file name, which pair the files of different streams."""
    return tuple(map(int, re.findall(r"\d+", name)))


def is_numbered(file: Path) -> bool:
    """Return whether the stem of `file` contains a digit."""
    return any(map(str.isdigit, file.stem))


def _get_prefix(file: Path) -> str:
    return re.split(r"[\W\d_]", file.stem)[0]


def _split_numbers(text: str) -> list[int | str]:
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", text))]
