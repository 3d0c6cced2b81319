"""The file that preserves an online segmenter's background across a restart."""

import zipfile
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from movesift.core.frame import Frame
from movesift.geometry.ground import GroundModel
from movesift.geometry.range_image import AngularGrid, RangeImage
from movesift.runtime.arrays import AnyArray
from movesift.runtime.errors import MovesiftError, require_version
from movesift.segmentation.config import Settings
from movesift.segmentation.evidence.occupancy import OccupancyHash
from movesift.segmentation.evidence.references import FramePose, ReferenceFrame
from movesift.segmentation.evidence.visibility import PosedRangeImage
from movesift.segmentation.online.clock import StreamClock
from movesift.segmentation.online.config import OnlineConfig
from movesift.segmentation.online.pose_estimator import OnlinePoseEstimator
from movesift.segmentation.online.reference_buffer import BufferedReference, ReferenceBuffer
from movesift.segmentation.online.segmenter import OnlineSegmenter
from movesift.segmentation.online.sensor_state import SensorState
from movesift.segmentation.online.sliding_window import SlidingWindowTracker
from movesift.segmentation.online.stream_state import StreamState
from movesift.storage import schemas
from movesift.storage.codec import (
    encode_record,
    parse_document,
    read_arrays,
    translate_decode_errors,
    validate_arrays,
    write_arrays,
)
from movesift.storage.conversions import (
    decode_options,
    decode_profile,
    encode_matrix,
    encode_options,
    encode_profile,
)
from movesift.storage.locking import replace_atomically
from movesift.storage.output_guard import check_output_file
from movesift.storage.schemas import ArraySchema, ArraySpec, LiveStateRecord, ReferenceRecord

_FILE_KIND = "live background"


def write_live_background(path: Path, segmenter: OnlineSegmenter, *, overwrite: bool) -> None:
    """Write the segmenter's background to `path` atomically. `overwrite` permits replacing an earlier one."""
    with segmenter.lock:
        if not (sensor := segmenter.state.sensor):
            raise MovesiftError("There is no background to save yet. Push a frame first.")
        record = _encode_state(segmenter, sensor)
        arrays = _collect_arrays(record, sensor, segmenter.state.reference_buffer)
    check = partial(check_output_file, path, _FILE_KIND, partial(_is_background, path), overwrite=overwrite)
    with replace_atomically(path, check) as temporary_path:
        write_arrays(temporary_path, arrays, _build_schema(record), compress=True)


def read_live_background[Segmenter: OnlineSegmenter](
    path: Path, create_segmenter: Callable[[Settings, float | None], Segmenter]
) -> Segmenter:
    """Validate the file, and restore its state into `create_segmenter(settings, absorb_after)`."""
    if not path.is_file():
        raise MovesiftError(f"{path}: no such file. Give one that LiveSegmenter.save wrote.")
    arrays = read_arrays(path)
    with translate_decode_errors(path, f"Give a {_FILE_KIND} that LiveSegmenter.save wrote"):
        document = parse_document(arrays["state"].tobytes())
        require_version(document["version"], schemas.LIVE_VERSION, "live", path)
        record = msgspec.convert(document, LiveStateRecord)
        validate_arrays(arrays, _build_schema(record))
        segmenter = create_segmenter(decode_options(record.settings, Settings), record.absorb_after)
        segmenter.state = _decode_state(record, arrays, segmenter.config)
    return segmenter


def _is_background(path: Path) -> bool:
    with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return {f"{key}.npy" for key in schemas.LIVE_ARRAYS} <= set(archive.namelist())
    return False


def _build_schema(record: LiveStateRecord) -> ArraySchema:
    """Return the schema of the arrays that `record` implies."""
    schema = schemas.LIVE_ARRAYS | (schemas.LIVE_GROUND_ARRAYS if record.ground_placement else {})
    schema |= schemas.LIVE_IMAGE_ARRAYS if record.profile.image_shape else schemas.LIVE_CLOUD_ARRAYS
    for index, reference in enumerate(record.references):
        if not reference.range_images:
            key = schemas.LIVE_OCCUPANCY_KEY.format(reference=index)
            schema[key] = ArraySpec("u1", (key,))
        for scanner, (grid, _, _) in enumerate(reference.range_images):
            key = schemas.LIVE_PIXELS_KEY.format(reference=index, scanner=scanner)
            schema[key] = ArraySpec("u4", (grid.row_count * grid.column_count,))
    return schema


def _encode_state(segmenter: OnlineSegmenter, sensor: SensorState) -> LiveStateRecord:
    state, ground = segmenter.state, sensor.ground
    placement = (float(ground.origin_x), float(ground.origin_y), float(ground.spacing)) if ground else None
    return LiveStateRecord(
        version=schemas.LIVE_VERSION,
        profile=encode_profile(sensor.profile),
        settings=encode_options(segmenter.settings, schemas.SettingsRecord),
        absorb_after=None if segmenter.absorb_after is None else float(segmenter.absorb_after),
        frame_count=state.frame_count,
        clock=float(state.clock.elapsed_time),
        period=float(state.clock.frame_period),
        has_poses=state.has_input_poses,
        last_track_id=state.tracker.last_track_id,
        ground_placement=placement,
        references=[_encode_reference(entry) for entry in state.reference_buffer.entries],
    )


def _encode_reference(entry: BufferedReference) -> ReferenceRecord:
    pose = entry.reference.pose
    translation, angle = pose.interframe_motion.tolist()
    return ReferenceRecord(
        frame_index=pose.frame_index,
        local_from_sensor=encode_matrix(pose.local_from_sensor),
        interframe_motion=(translation, angle),
        range_images=[
            schemas.RangeImageRecord(
                schemas.RasterRecord(*image.grid), image.max_range, encode_matrix(viewpoint_from_local)
            )
            for image, viewpoint_from_local in entry.reference.range_images
        ],
        time=float(entry.time),
        is_anchor=bool(entry.is_keyframe),
    )


def _collect_arrays(
    record: LiveStateRecord, sensor: SensorState, reference_buffer: ReferenceBuffer
) -> dict[str, ArrayLike | None]:
    anchor_frame = sensor.pose_estimator.anchor_frame
    arrays: dict[str, ArrayLike | None] = {
        "state": np.frombuffer(encode_record(record), np.uint8),
        "pose": sensor.pose_estimator.world_from_sensor,
        "ground": sensor.ground.grid if sensor.ground else None,
        "points": anchor_frame.points if anchor_frame.depth is None else None,
        "depth": anchor_frame.depth,
        "colour": anchor_frame.colour,
        "intrinsics": anchor_frame.intrinsics,
    }
    for index, (reference, _, _) in enumerate(reference_buffer.entries):
        if not reference.range_images:
            arrays[schemas.LIVE_OCCUPANCY_KEY.format(reference=index)] = reference.occupancy.occupancy_bits
        for scanner, (image, _) in enumerate(reference.range_images):
            arrays[schemas.LIVE_PIXELS_KEY.format(reference=index, scanner=scanner)] = image.pixels
    return arrays


def _decode_state(record: LiveStateRecord, arrays: dict[str, AnyArray], config: OnlineConfig) -> StreamState:
    placement = record.ground_placement
    ground = GroundModel(_require_two_rows(arrays["ground"]), *placement) if placement else None
    anchor_frame = Frame(
        arrays.get("points"),
        depth=arrays.get("depth"),
        colour=arrays.get("colour"),
        intrinsics=arrays.get("intrinsics"),
    )
    pose_estimator = OnlinePoseEstimator(anchor_frame, arrays["pose"])
    entries = tuple(
        BufferedReference(_decode_reference(reference, index, arrays), reference.time, reference.is_anchor)
        for index, reference in enumerate(record.references)
    )
    return StreamState(
        tracker=SlidingWindowTracker(record.last_track_id, config),
        sensor=SensorState(decode_profile(record.profile), pose_estimator, ground),
        reference_buffer=ReferenceBuffer(entries),
        clock=StreamClock(elapsed_time=record.clock, frame_period=record.period),
        frame_count=record.frame_count,
        has_input_poses=record.has_poses,
    )


def _decode_reference(record: ReferenceRecord, index: int, arrays: dict[str, AnyArray]) -> ReferenceFrame:
    pose = FramePose(
        record.frame_index, np.array(record.local_from_sensor), np.array(record.interframe_motion)
    )
    if not record.range_images:
        bits = _require_two_rows(arrays[schemas.LIVE_OCCUPANCY_KEY.format(reference=index)])
        return ReferenceFrame(pose, occupancy=OccupancyHash(bits))
    range_images = []
    for scanner, (grid, max_range, viewpoint_from_local) in enumerate(record.range_images):
        pixels = _require_two_rows(arrays[schemas.LIVE_PIXELS_KEY.format(reference=index, scanner=scanner)])
        image = RangeImage(AngularGrid(*grid), pixels, max_range)
        range_images.append(PosedRangeImage(image, np.array(viewpoint_from_local)))
    return ReferenceFrame(pose, range_images=range_images)


def _require_two_rows(array: AnyArray) -> AnyArray:
    """Kernels clamp their indices to such an array, and check no bounds."""
    if len(array) < 2:
        raise ValueError(f"an array has the shape {array.shape}")
    return array
