"""Opening a result directory."""

from os import PathLike
from pathlib import Path

from movesift.api.body_motion import BodyMotion
from movesift.api.saved_body_motion import load_body_motion
from movesift.api.saved_segmentation import load_segmentation
from movesift.api.segmentation_result import Segmentation
from movesift.runtime.errors import MovesiftError
from movesift.storage.result_reader import ResultReader, ResultReplacedError
from movesift.storage.schemas import BodiesRun, SegmentRun


def load_result(folder: str | PathLike[str]) -> Segmentation | BodyMotion:
    """Open a result that `save` or a command wrote, without changing it. Frames are read on demand."""
    while True:
        reader = ResultReader(Path(folder).absolute())
        try:
            match reader.run:
                case SegmentRun() as run:
                    return load_segmentation(reader, run)
                case BodiesRun() as run:
                    return load_body_motion(reader, run)
                case run:
                    job = run.__struct_config__.tag
                    raise MovesiftError(
                        f"{folder}: it holds the output of '{job}', which is not a loadable result."
                    )
        except ResultReplacedError:  # A writer finished meanwhile, so its result is loaded.
            continue
