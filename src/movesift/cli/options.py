"""Options that several commands share."""

import re
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

import movesift
from movesift.runtime.errors import MovesiftError

if TYPE_CHECKING:
    from movesift.core.recording import Recording

OutputOption = Annotated[Path, Parameter(name=["--output", "-o"])]
JsonOption = Annotated[bool, Parameter(name="--json")]
_ALLOW_NEGATIVE = Parameter(allow_leading_hyphen=True)


@Parameter(name="*", group="Input")
@dataclass(frozen=True)
class InputOptions:
    """How to read the input.

    Args:
        topic: A bag's point cloud, depth or colour topic. Repeat it for several.
        frames: A:B or A:B:STEP, a slice of frame indices from 0, excluding B.
        rate: The frame rate in Hz, for input without timestamps. It splits one file by per-point time.
        time_unit: The unit of the timestamps in files: s, ms, us or ns. Required if they do not determine it.
        poses: A pose file, a bag's topic, "fixed" or "estimate". By default the input's poses, or else
            determined from the data.
        extrinsic: The sensor's pose in the frame that --poses tracks: a file, or x,y,z,qx,qy,qz,qw.
        world_frame: The points are already in the world frame.
        unit: The length unit of clouds and poses: m, cm, mm or ft. By default that of a LAS file's
            coordinate system, or else m or mm, as the data shows.
        min_range: Exclude points closer to the sensor than this, in metres.
        max_range: Exclude points farther from the sensor than this, in metres.
        ego_box: Exclude points inside the box xmin,ymin,zmin,xmax,ymax,zmax, in the sensor frame.
        intrinsics: For depth images: a file with a 3x3 matrix, or fx,fy,cx,cy.
        depth_scale: For depth images: the units per metre.
        colour_intrinsics: The intrinsics of a colour camera that is not registered to the depth camera.
        colour_extrinsic: The transform from the depth camera's frame to the colour camera's.
        repair: Correct the input errors that validation identifies. Otherwise the input is used unchanged.
    """

    topic: tuple[str, ...] = ()
    frames: Annotated[str, _ALLOW_NEGATIVE] = ":"
    rate: float | None = None
    time_unit: str | None = None
    poses: str | None = None
    extrinsic: Annotated[str | None, _ALLOW_NEGATIVE] = None
    world_frame: bool = False
    unit: str | None = None
    min_range: float = 0.0
    max_range: float | None = None
    ego_box: Annotated[str | None, _ALLOW_NEGATIVE] = None
    intrinsics: str | None = None
    depth_scale: float | None = None
    colour_intrinsics: str | None = None
    colour_extrinsic: Annotated[str | None, _ALLOW_NEGATIVE] = None
    repair: Annotated[bool, Parameter(negative="--no-repair")] = True

    def open_recording(self, path: Path) -> "AbstractContextManager[Recording]":
        """Like `load_recording`, and prefetch the frames in the background within the block."""
        from movesift.io.frame_cache import prefetch_frames

        return prefetch_frames(self.load_recording(path))

    def load_recording(self, path: Path) -> "Recording":
        """Return the selected frames of the recording at `path`."""
        options: dict[str, Any] = asdict(self) | {"frames": parse_frame_slice(self.frames)}
        return movesift.load(path, **options)


@Parameter(name="*", group="Tracker guidance")
@dataclass(frozen=True)
class TrackerOptions:
    """Prior knowledge for the tracker.

    Args:
        seed: A mask of bodies in the first frame. Values from 2 are body IDs; a single body may be 1 or 255.
        seed_pose: The seeded body's pose in the first camera's frame, which defines the body frame: a
            file or x,y,z,qx,qy,qz,qw. For several bodies, repeat it as ID=POSE.
        exclude: A mask of the pixels that belong to no body, or a directory with one mask per frame.
        models: A result directory or a models/body_ID.npz, whose bodies keep their IDs and body frames.
    """

    seed: Path | None = None
    seed_pose: Annotated[tuple[str, ...], _ALLOW_NEGATIVE] = ()
    exclude: Path | None = None
    models: tuple[Path, ...] = ()

    def list_files(self) -> list[Path]:
        """Return the files that `load_arguments` may read."""
        from movesift.storage.body_models import list_model_files

        paths = [self.seed, self.exclude, *(Path(re.sub(r"^\d+=", "", text)) for text in self.seed_pose)]
        paths += self.exclude.iterdir() if self.exclude and self.exclude.is_dir() else []
        return [*filter(None, paths), *(file for path in self.models for file in list_model_files(path))]

    def load_arguments(self, recording: "Recording") -> dict[str, Any]:
        """Read the files, and return the keyword arguments for `find_bodies`."""
        from movesift.io.images import read_mask
        from movesift.io.masks import load_frame_masks
        from movesift.io.pose_files import load_pose

        matches = (re.fullmatch(r"(?:(\d+)=)?(.*)", text, re.DOTALL) for text in self.seed_pose)
        poses = {int(match[1] or 0): load_pose(match[2], "seed pose") for match in matches if match}
        return {
            "seed": read_mask(self.seed) if self.seed else None,
            "seed_pose": poses[0] if poses.keys() == {0} else poses or None,
            "exclude": load_frame_masks(recording, self.exclude) if self.exclude else None,
            "models": movesift.load_models(*self.models) if self.models else None,
        }


DEFAULT_INPUT_OPTIONS = InputOptions()
DEFAULT_TRACKER_OPTIONS = TrackerOptions()


def parse_frame_slice(text: str) -> slice:
    """Parse the value of `--frames`: A:B or A:B:STEP, where each part is optional and STEP is positive."""
    try:
        bounds = [int(part) if part.strip() else None for part in text.split(":")]
    except ValueError:
        bounds = []
    if len(bounds) not in (2, 3) or any(step is not None and step < 1 for step in bounds[2:]):
        raise MovesiftError(f"--frames {text}: expected A:B or A:B:STEP with integers, as in 0:100:2.")
    return slice(*bounds)
