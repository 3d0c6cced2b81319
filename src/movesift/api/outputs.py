"""The optional files of a result of `segment`."""

from dataclasses import dataclass
from math import inf
from typing import Literal, get_args

from movesift.runtime.errors import MovesiftError

CloudFormat = Literal["ply", "pcd", "laz"]

_MIN_MAP_VOXEL_M = 0.0005


@dataclass(frozen=True, kw_only=True)
class Outputs:
    """Optional files to write.

    Attributes:
        clouds: Write static/ and moving/, one file per frame, with every field of the input.
        track_clouds: Write tracks/ID/, with the points of each track in each frame.
        cloud_format: The format of those files. By default the input's.
        map_format: An additional format for the static map. static_map.ply is always written.
        map_voxel: The voxel size of the static map, in metres. By default half a cell.
        bag: Write the input bag again without the moving points: static.bag (ROS 1) or static.mcap (ROS 2).
    """

    clouds: bool = False
    track_clouds: bool = False
    cloud_format: CloudFormat | None = None
    map_format: CloudFormat = "ply"
    map_voxel: float | None = None
    bag: bool = False

    def __post_init__(self) -> None:
        if not {self.cloud_format or "ply", self.map_format} <= set(get_args(CloudFormat)):
            raise MovesiftError(
                f"cloud_format is {self.cloud_format!r} and map_format is {self.map_format!r}. "
                f"The supported formats are {', '.join(get_args(CloudFormat))}."
            )
        if self.cloud_format and not (self.clouds or self.track_clouds):
            raise MovesiftError("--cloud-format is for --clouds and --track-clouds. Add one of them.")
        if self.map_voxel is not None and not _MIN_MAP_VOXEL_M <= self.map_voxel < inf:
            raise MovesiftError(f"map_voxel is {self.map_voxel}. Give metres, at least {_MIN_MAP_VOXEL_M}.")

    def list_paths(self) -> list[str]:
        """Return the paths that these options add to a result. A directory ends in a slash."""
        paths = ["static/", "moving/"] if self.clouds else []
        if self.track_clouds:
            paths.append("tracks/")
        if self.map_format != "ply":
            paths.append(f"static_map.{self.map_format}")
        if self.bag:
            paths += ["static.bag", "static.mcap"]
        return paths
