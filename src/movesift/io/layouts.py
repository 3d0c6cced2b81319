"""Directory layouts: which files under a path are frames, and where their sidecar files are."""

from collections.abc import Iterable
from pathlib import Path

from movesift.io.clouds.files import select_cloud_files
from movesift.io.clouds.formats import FORMATS_BY_SUFFIX
from movesift.io.config import DEFAULT_READER_CONFIG as CONFIG
from movesift.io.depth_video import find_standalone_images, is_depth_video
from movesift.io.kitti_raw import find_scan_directory
from movesift.io.listing import expand_path_pattern, list_directory_entries, select_frame_files
from movesift.runtime.errors import MovesiftError

BAG_SUFFIXES = (".bag", ".mcap", ".db3")
_BAG_STATE_SUFFIXES = (".active", ".zstd")  # After a bag's own: it is being recorded, or is compressed.
NO_COLOUR_TOPIC = "none"  # As a requested topic, it disables the automatic selection of colour.
CAPTURE_SUFFIX = ".pcap"
SCAN_DIRECTORY_NAMES = ("velodyne", "pcd", "clouds", "scans", "lidar", "points")
SIDECAR_FILE_NAMES = ("poses.txt", "times.txt", "calib.txt", "depth.txt", "rgb.txt", "cam_k.txt")
_INPUT_FIX = "Pass a directory or a glob pattern of point cloud files or depth images, or a ROS bag"


def list_candidate_files(path: Path) -> list[Path]:
    """Return the files that may be frames, for a file, a directory or a glob pattern."""
    if path.is_dir():
        path = find_scan_directory(path) or path
        entries = list_directory_entries(path)
        scan_entries = (entries[name] for name in SCAN_DIRECTORY_NAMES if name in entries)
        return list(list_directory_entries(next(filter(Path.is_dir, scan_entries), path)).values())
    if not (files := expand_path_pattern(path)):
        raise MovesiftError(f"{path}: no such file or directory. {_INPUT_FIX}.")
    return files


def find_sidecar_directory(path: Path, files: list[Path]) -> Path:
    """Return the directory in which poses.txt and times.txt are expected, for the candidate `files`."""
    directory = path if path.is_dir() else files[0].parent
    has_sidecars = not {"poses.txt", "times.txt"}.isdisjoint(list_directory_entries(directory))
    is_scan_directory = directory.name.lower() in SCAN_DIRECTORY_NAMES
    return directory.parent if is_scan_directory and not has_sidecars else directory


def find_bags(path: Path, files: list[Path]) -> list[Path]:
    """Return a ROS 2 bag directory, or the files of one split bag, or nothing if the input is no bag."""
    bags = select_bag_files(files)
    is_rosbag2 = any(not file.name.lower().endswith((".bag", ".active")) for file in bags)
    if is_rosbag2 and path / "metadata.yaml" in files:
        return [path]
    has_extracted_frames = len(bags) < len(select_cloud_files(files)) - 1 or is_depth_video(path)
    return [] if has_extracted_frames else bags


def select_bag_files(files: Iterable[Path]) -> list[Path]:
    """Return the parts of a bag in order. Of a part and its compressed copy, the first is kept."""
    files_by_plain_path = {
        file.with_suffix("") if file.suffix.lower() in _BAG_STATE_SUFFIXES else file: file
        for file in sorted(files, reverse=True)
    }
    return [files_by_plain_path[path] for path in select_frame_files(files_by_plain_path, BAG_SUFFIXES)]


def find_depth_images(directory: Path, files: list[Path]) -> list[Path]:
    """Return the depth images among `files` in no standard layout, or nothing if the input is clouds.

    A few text files next to many images are not clouds, but sidecars such as the camera matrix.
    """
    if not (images := find_standalone_images(directory, files)):
        return []
    clouds = select_cloud_files(files)
    are_few = len(clouds) < len(images) / 2 and len(clouds) <= CONFIG.max_sidecar_file_count
    return images if are_few and all(file.suffix.lower() in (".txt", ".csv") for file in clouds) else []


def require_cloud_files(path: Path, files: list[Path]) -> list[Path]:
    """Return the point cloud files in frame order. Raise MovesiftError if there are none."""
    if path.is_file() and path.suffix.lower() in FORMATS_BY_SUFFIX:
        return [path]
    if clouds := select_cloud_files(files):
        return clouds
    if path.is_file():
        suffixes = ", ".join([*FORMATS_BY_SUFFIX, *BAG_SUFFIXES, CAPTURE_SUFFIX])
        raise MovesiftError(f"{path}: unsupported file extension {path.suffix!r}. Use one of {suffixes}.")
    directory = path if path.is_dir() else path.parent
    if directory.name.lower() in ("depth", "rgb"):
        raise MovesiftError(f"{path}: no scans found. Pass the parent directory of {directory.name}/.")
    raise MovesiftError(f"{path}: no scans found. {_INPUT_FIX}.")
