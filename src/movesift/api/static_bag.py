"""static.bag or static.mcap: the input bag without the moving points."""

from pathlib import Path

from movesift.core.recording import Recording
from movesift.runtime.arrays import LazySequence
from movesift.runtime.errors import MovesiftError
from movesift.runtime.executors import WorkerPool
from movesift.segmentation.pipeline import SegmentationState


def require_bag_input(recording: Recording) -> None:
    """Raise unless the labels of `recording` apply to the messages of a bag."""
    if not recording.source.bag_paths:
        raise MovesiftError(
            f"{recording.path or recording.title}: --bag needs a ROS bag or MCAP file as input. "
            "For other inputs, --clouds writes the static points of each frame."
        )
    if "intrinsics" in recording.source.load_options:
        raise MovesiftError(
            f"{recording.path}: --bag cannot apply masks of undistorted images to the raw ones. "
            "Choose a rectified --topic, or pass --intrinsics to ignore the distortion."
        )


def write_static_bag(
    directory: Path, recording: Recording, state: SegmentationState, workers: WorkerPool
) -> list[str]:
    """Write the bag into `directory`, and return the warnings about it."""
    from movesift.io.ros.filtering import write_filtered_bag

    masks = LazySequence(lambda index: state.point_labels[index].compute_moving_mask(), len(recording))
    with workers.time_stage("Bag"):
        unchanged_count = write_filtered_bag(directory / "static", recording, masks)
    warning = (
        f"Sensor messages that are in no frame, and keep their moving points in the bag: {unchanged_count}."
    )
    return [warning] if unchanged_count else []
