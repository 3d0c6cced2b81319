"""The files of one recording, and the container that reads each."""

import shutil
from collections.abc import Sequence
from compression import zstd
from contextlib import ExitStack, suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from movesift.io.layouts import select_bag_files
from movesift.io.ros.containers.base import Container, create_temporary_directory
from movesift.io.ros.containers.mcap import McapContainer
from movesift.io.ros.containers.rosbag1 import Rosbag1Container
from movesift.io.ros.containers.sqlite import SqliteContainer
from movesift.runtime.errors import report_full_disk

_COPY_BLOCK_BYTES = 1 << 16  # At most this much is lost where a compressed file is truncated.


class BagFiles(NamedTuple):
    """The parts of a recording, in order."""

    present: list[Path]
    missing: list[Path]  # Listed in metadata.yaml


def list_bag_files(paths: Sequence[Path]) -> BagFiles:
    """Return `paths`, or for a ROS 2 directory the files that its metadata.yaml lists."""
    if not paths[0].is_dir():
        return BagFiles(list(paths), [])
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    files = select_bag_files(paths[0].iterdir())
    with suppress(YAMLError, LookupError, TypeError, ValueError):  # The recorder was killed while writing it.
        metadata = YAML(typ="safe").load(paths[0] / "metadata.yaml")["rosbag2_bagfile_information"]
        names = [PurePosixPath(name).name.removesuffix(".zstd") for name in metadata["relative_file_paths"]]
        by_name = {file.name.removesuffix(".zstd"): file for file in files}
        if present := [by_name[name] for name in names if name in by_name]:
            return BagFiles(present, [paths[0] / name for name in names if name not in by_name])
    return BagFiles(files, [])


def open_container(path: Path, exit_stack: ExitStack) -> Container:
    """Open a file by its extension. `exit_stack` closes it, and removes temporary copies."""
    match path.suffix.lower():
        case ".zstd":
            return open_container(_decompress_file(path, exit_stack), exit_stack)
        case ".mcap":
            return McapContainer(path)
        case ".db3":
            return SqliteContainer(path, exit_stack)
        case _:
            return Rosbag1Container(path)


def _decompress_file(path: Path, exit_stack: ExitStack) -> Path:
    """A truncated file gives a truncated copy, which its container reports."""
    copy = create_temporary_directory(exit_stack) / path.stem
    with report_full_disk(copy.parent), zstd.open(path) as source, copy.open("wb") as target:  # noqa: SIM117
        with suppress(EOFError):
            shutil.copyfileobj(source, target, _COPY_BLOCK_BYTES)
    return copy
