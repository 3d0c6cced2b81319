"""The `state/` of a result of `segment`: the data that editing needs. docs/results.md describes each file."""

from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

import msgspec

from movesift.core.recording import Recording
from movesift.geometry.volumes import ScalarVolume
from movesift.runtime.arrays import NO_ROWS, LazySequence
from movesift.segmentation.classifier.base_terms import SampledVolume
from movesift.segmentation.classifier.decision_function import (
    DecisionFunction,
    WeightedSamples,
    build_decision_function,
)
from movesift.segmentation.pipeline import SegmentationState
from movesift.segmentation.point_labels import PointLabels
from movesift.storage import schemas
from movesift.storage.codec import encode_record, parse_document, read_arrays, write_arrays
from movesift.storage.conversions import decode_profile, encode_profile
from movesift.storage.migrations import migrate_segmentation_state
from movesift.storage.result_reader import ResultReader
from movesift.storage.schemas import SegmentationStateRecord, SegmentRun

STATE_DIRECTORY = "state"
EDITED_STATE_DIRECTORY = "state/edited"


def create_state_directory(directory: Path) -> None:
    """Create `directory` for `write_segmentation_state` and `write_point_labels`."""
    (directory / "frames").mkdir(parents=True)


def write_segmentation_state(directory: Path, recording: Recording, state: SegmentationState) -> None:
    """Write the state into `directory`, except for the files of `write_point_labels`."""
    decision_function = state.decision_function
    _write_decision_function(directory, decision_function)
    arrays = {
        "times": recording.times,
        "poses": recording.get_poses_or_identity(),
        "boxes": state.boxes,
        "to_sensor": recording.sensor_from_stored,
    }
    write_arrays(directory / "recording.npz", arrays, schemas.RECORDING_ARRAYS)
    record = SegmentationStateRecord(
        **msgspec.structs.asdict(encode_profile(state.profile)),
        version=schemas.STATE_VERSION,
        tile_count=len(decision_function.tile_samples) + len(decision_function.edit_samples),
        has_timestamps=recording.has_timestamps,
        frame_names=list(recording.names),
    )
    (directory / "state.json").write_bytes(encode_record(record))


def read_segmentation_state(
    reader: ResultReader, run: SegmentRun, directory: str
) -> tuple[Recording, SegmentationState]:
    """Read what `write_segmentation_state` wrote to `directory`, which is relative to the result.

    The recording has names, times and poses, but cannot read its frames. Labels are read on demand.
    """
    record = reader.read_file(f"{directory}/state.json", partial(_parse_state_record, run.release))
    arrays = reader.read_file(
        f"{directory}/recording.npz", partial(read_arrays, schema=schemas.RECORDING_ARRAYS)
    )
    recording = Recording([], record.frame_names, arrays["times"], record.has_timestamps, arrays["poses"])
    recording = replace(recording, sensor_from_stored=arrays.get("to_sensor"))
    profile = decode_profile(record)
    tile_samples = LazySequence(partial(_read_tile, reader, directory), record.tile_count)
    decision_function = build_decision_function(tile_samples, profile.cell_size)
    if run.settings.paper:
        base_term = reader.read_file(f"{directory}/published.npz", _parse_sampled_volume)
        decision_function = decision_function._replace(base_term=base_term)
    point_labels = LazySequence(partial(_read_point_labels, reader, directory), len(recording))
    return recording, SegmentationState(profile, decision_function, point_labels, arrays["boxes"])


def _write_decision_function(directory: Path, decision_function: DecisionFunction) -> None:
    """The samples of each edit are stored as one more tile. A constant bias needs no file."""
    for index, samples in enumerate(chain(decision_function.tile_samples, decision_function.edit_samples)):
        (directory / "field").mkdir(exist_ok=True)
        write_arrays(directory / "field" / f"{index:06d}.npz", {"samples": samples}, schemas.TILE_ARRAYS)
    match decision_function.base_term:
        case SampledVolume(volume):
            arrays = {"values": volume.values, "corner": volume.corner, "spacing": volume.spacing}
            write_arrays(directory / "published.npz", arrays, schemas.PAPER_GRID_ARRAYS)


def write_point_labels(directory: Path, index: int, labels: PointLabels) -> None:
    """Write the labels of frame `index` into the state in `directory`."""
    arrays = {
        "row_count": labels.row_count,
        "invalid": labels.invalid_rows,
        "rows": labels.rows,
        "points": labels.points,
        "moving": labels.is_moving,
        "sure": labels.is_certain,
        "tracks": labels.track_ids,
        "ego": labels.ego_rows if len(labels.ego_rows) else None,
        "outliers": labels.outlier_rows if len(labels.outlier_rows) else None,
    }
    write_arrays(directory / "frames" / f"{index:06d}.npz", arrays, schemas.FRAME_ARRAYS)


def _read_point_labels(reader: ResultReader, directory: str, index: int) -> PointLabels:
    path = f"{directory}/frames/{index:06d}.npz"
    arrays = reader.read_file(path, partial(read_arrays, schema=schemas.FRAME_ARRAYS))
    return PointLabels(
        row_count=int(arrays["row_count"]),
        invalid_rows=arrays["invalid"],
        rows=arrays["rows"],
        points=arrays["points"],
        is_moving=arrays["moving"],
        is_certain=arrays["sure"],
        track_ids=arrays["tracks"],
        ego_rows=arrays.get("ego", NO_ROWS),
        outlier_rows=arrays.get("outliers", NO_ROWS),
    )


def _read_tile(reader: ResultReader, directory: str, index: int) -> WeightedSamples:
    path = f"{directory}/field/{index:06d}.npz"
    return reader.read_file(path, partial(read_arrays, schema=schemas.TILE_ARRAYS))["samples"]


def _parse_state_record(release: str, path: Path) -> SegmentationStateRecord:
    document = migrate_segmentation_state(parse_document(path.read_bytes()), release, path)
    return msgspec.convert(document, SegmentationStateRecord)


def _parse_sampled_volume(path: Path) -> SampledVolume:
    arrays = read_arrays(path, schemas.PAPER_GRID_ARRAYS)
    return SampledVolume(ScalarVolume(arrays["values"], arrays["corner"], float(arrays["spacing"])))
