"""Between the objects of the code and the records that several formats store."""

import msgspec
import numpy as np

from movesift.geometry.scan_pattern import ScanPattern
from movesift.preprocessing.sensor_profile import SensorMotion, SensorProfile
from movesift.runtime.arrays import Pose
from movesift.storage.codec import convert_to_builtins
from movesift.storage.schemas import Matrix, ScanPatternRecord, SensorProfileRecord


def encode_options[Stored](options: object, record_type: type[Stored]) -> Stored:
    """Convert public options (`Settings`, `Outputs`), whose field names are fixed by the interface."""
    return msgspec.convert(convert_to_builtins(options), record_type)


def decode_options[Options](record: msgspec.Struct, options_type: type[Options]) -> Options:
    """The inverse of `encode_options`."""
    return msgspec.convert(msgspec.to_builtins(record), options_type)


def encode_matrix(matrix: Pose) -> Matrix:
    """Convert a (4, 4) array."""
    return msgspec.convert(matrix.tolist(), Matrix)


def encode_profile(profile: SensorProfile) -> SensorProfileRecord:
    """Return the stored form of a sensor profile."""
    return SensorProfileRecord(
        cell_size=float(profile.cell_size),
        world_from_local=encode_matrix(profile.world_from_local),
        scan_pattern=_encode_scan_pattern(profile.scan_pattern) if profile.scan_pattern else None,
        sensor_motion=profile.sensor_motion.value,
        noise=float(profile.noise),
        is_dense=profile.is_dense,
        image_shape=profile.image_shape,
        other_scan_patterns=[_encode_scan_pattern(pattern) for pattern in profile.other_scan_patterns],
    )


def decode_profile(record: SensorProfileRecord) -> SensorProfile:
    """The inverse of `encode_profile`."""
    return SensorProfile(
        cell_size=record.cell_size,
        world_from_local=np.array(record.world_from_local),
        scan_pattern=_decode_scan_pattern(record.scan_pattern) if record.scan_pattern else None,
        sensor_motion=SensorMotion(record.sensor_motion),
        noise=record.noise,
        is_dense=record.is_dense,
        image_shape=record.image_shape,
        other_scan_patterns=tuple(map(_decode_scan_pattern, record.other_scan_patterns)),
    )


def _encode_scan_pattern(pattern: ScanPattern) -> ScanPatternRecord:
    return ScanPatternRecord(
        axes=encode_matrix(pattern.viewpoint_from_sensor),
        layering=pattern.multilayer_ratio,
        evenness=pattern.regularity,
        column_gap=pattern.column_gap,
        beam_gap=pattern.beam_gap,
        min_elevation=pattern.min_elevation,
        max_elevation=pattern.max_elevation,
        max_range=pattern.max_range,
    )


def _decode_scan_pattern(record: ScanPatternRecord) -> ScanPattern:
    return ScanPattern(
        viewpoint_from_sensor=np.array(record.axes),
        multilayer_ratio=record.layering,
        regularity=record.evenness,
        column_gap=record.column_gap,
        beam_gap=record.beam_gap,
        min_elevation=record.min_elevation,
        max_elevation=record.max_elevation,
        max_range=record.max_range,
    )
