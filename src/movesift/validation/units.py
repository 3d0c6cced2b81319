"""Detection of the length unit of point clouds and depth images."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from movesift.core.frame import (
    MAX_MEDIAN_DEPTH_M,
    MILLIMETRES_PER_METRE,
    compute_median_depth,
    find_valid_rows,
)
from movesift.core.frame_content import FrameReader, RgbdImages
from movesift.core.recording import Recording
from movesift.geometry.noise import estimate_surface_noise
from movesift.geometry.points import subsample_rows
from movesift.preprocessing.sensor_profile import MIN_FRAME_POINTS, compute_centre_and_radius
from movesift.runtime.arrays import Points, Vector
from movesift.validation.config import DEFAULT_VALIDATION_CONFIG, UnitConfig
from movesift.validation.repair_policy import apply_repair, reject_recording


class _ScaleEvidence(NamedTuple):
    """Lengths of one scan, in its stored unit."""

    radius: float
    spacing: float
    noise: float
    near_range: float
    centre_offset: float

    def is_in_metres(self, config: UnitConfig) -> bool:
        votes = (
            self.spacing < config.max_metre_spacing,
            self.noise < config.max_metre_noise,
            self.near_range < config.max_metre_near_range,
        )
        return self.radius < config.max_metre_radius and sum(votes) >= 2

    def is_in_millimetres(self, config: UnitConfig) -> bool:
        excludes_metres = (
            self.radius >= max(config.max_metre_radius, config.min_radius_to_noise_ratio * self.noise)
            and self.spacing > config.min_millimetre_spacing
            and self.centre_offset < config.min_projected_offset_radii * self.radius
        )
        is_around_origin = self.centre_offset < self.radius  # Otherwise the near range is no sensor height.
        excludes_centimetres = (
            self.noise > config.max_centimetre_noise
            or (is_around_origin and self.near_range > config.max_centimetre_near_range)
            or self.radius > config.max_centimetre_radius
        )
        return excludes_metres and excludes_centimetres


def validate_length_unit(
    recording: Recording, config: UnitConfig = DEFAULT_VALIDATION_CONFIG.units
) -> Recording:
    """Convert an undeclared unit if the data shows millimetres. Reject a large scan of uncertain unit."""
    if recording[0].depth is not None:
        return _validate_depth_unit(recording)
    return _validate_cloud_unit(recording, config)


def find_median_depth(recording: Recording) -> float:
    """Return the median depth in metres of the first frame that has readings, or 0 if none has."""
    return next(filter(None, map(compute_median_depth, recording)), 0.0)


def get_depth_scale(recording: Recording) -> float:
    """Return the depth images' counts per metre."""
    images = _read_images(recording.readers[0])
    return images.depth_scale or (1.0 if images.depth.dtype.kind == "f" else MILLIMETRES_PER_METRE)


def replace_depth_scale(recording: Recording, depth_scale: float) -> Recording:
    """Return a recording that reads the same depth images at `depth_scale` counts per metre."""
    readers = [partial(_read_with_depth_scale, reader, depth_scale) for reader in recording.readers]
    return replace(recording, readers=readers)


def _validate_depth_unit(recording: Recording) -> Recording:
    images = _read_images(recording.readers[0])
    if images.depth.dtype.kind != "f" or images.depth_scale is not None:
        return recording
    median_depth = find_median_depth(recording)
    if not MAX_MEDIAN_DEPTH_M < median_depth < MILLIMETRES_PER_METRE * MAX_MEDIAN_DEPTH_M:
        return recording
    return apply_repair(
        recording,
        replace_depth_scale(recording, MILLIMETRES_PER_METRE),
        f"The median depth of {median_depth:,.0f} exceeds the limit of {MAX_MEDIAN_DEPTH_M:g} m.",
        "Depth is read as millimetres.",
    )


def _validate_cloud_unit(recording: Recording, config: UnitConfig) -> Recording:
    if recording.source.has_known_unit:
        return recording
    clouds = (frame.points.compress(find_valid_rows(frame.points), axis=0) for frame in recording)
    points = next((cloud for cloud in clouds if len(cloud) >= MIN_FRAME_POINTS), None)
    if points is None:
        return recording
    centre, radius = compute_centre_and_radius(points)
    if radius < config.max_radius_m:
        return recording
    evidence = _measure_scale(points.astype(float), centre, radius, config)
    if evidence.is_in_metres(config):
        return recording
    description = (
        f"The scan radius is {radius:,.0f}, the point spacing {evidence.spacing:.2g}, the noise "
        f"{evidence.noise:.2g} and the nearest range {evidence.near_range:,.0f}."
    )
    if evidence.is_in_millimetres(config):
        action = "Coordinates are read as millimetres; --unit sets another unit."
        return apply_repair(
            recording, recording.with_length_unit(1 / MILLIMETRES_PER_METRE), description, action
        )
    cause = f"{description} That does not determine the length unit."
    advice = "Set --unit to m, cm, mm or ft."
    if len(recording) < 2:  # No job runs on one frame, but `describe` accepts it.
        return recording.with_note(f"{cause} {advice}")
    return reject_recording(recording, cause, advice)


def _measure_scale(points: Points, centre: Vector, radius: float, config: UnitConfig) -> _ScaleEvidence:
    from scipy.spatial import KDTree

    distinct_points = np.unique(points, axis=0)  # Dual returns repeat a point.
    queries = subsample_rows(distinct_points, config.max_query_points)
    spacings = KDTree(distinct_points, balanced_tree=False).query(queries, 2)[0][:, 1]
    return _ScaleEvidence(
        radius,
        float(np.quantile(spacings, config.spacing_quantile)),
        estimate_surface_noise(points) or np.nan,  # It is 0 if there are too few points.
        float(np.quantile(np.linalg.norm(points, axis=1), config.near_range_quantile)),
        float(np.linalg.norm(centre)),
    )


def _read_images(reader: FrameReader) -> RgbdImages:
    images = reader()
    assert isinstance(images, RgbdImages)
    return images


def _read_with_depth_scale(reader: FrameReader, depth_scale: float) -> RgbdImages:
    return _read_images(reader)._replace(depth_scale=depth_scale)
