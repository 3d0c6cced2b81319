"""Find a waving limb and its stationary body, without the door frame or the table that the body touches."""

from collections.abc import Iterator

import numpy as np

from movesift.geometry.graphs import label_components
from movesift.geometry.points import compute_group_bounds
from movesift.geometry.voxels import (
    KEY_STRIDES,
    compute_voxel_keys,
    dilate_voxels,
    find_adjacent_voxels,
    find_voxels,
    index_voxels,
)
from movesift.runtime.arrays import BoolArray, Indices, Points
from movesift.segmentation.tracking.accumulation import AccumulatedCloud
from movesift.segmentation.tracking.config import LimbConfig

_HORIZONTAL_NEIGHBOUR_COUNT = 8


def detect_articulated_objects(
    cloud: AccumulatedCloud, cell_size: float, config: LimbConfig, *, has_visibility: bool
) -> Iterator[Points]:
    """Yield the (N, 3) local points of each body with a waving limb, including the limb.

    Args:
        has_visibility: The evidence is from ray visibility, so occlusion cannot imitate a limb.
    """
    horizontal_positions = cloud.points[:, :2].T.copy()
    limb_points = np.empty((0, 3), np.float32)  # Of the bodies found so far
    for limb, scene, is_seen_through in _propose_limbs(cloud, config, has_visibility=has_visibility):
        if _find_adjacent_points(limb.points, limb_points, cell_size).any():
            continue
        x, y = np.abs(horizontal_positions - limb.points.mean(axis=0)[:2, None])
        surroundings = scene.select_samples((x < config.reach_m) & (y < config.reach_m))
        if not _is_protruding(limb, surroundings, config):
            continue
        body = _find_body(_remove_fixtures(surroundings, cell_size, config), limb, config)
        if body is None or not _is_upright_body(body, limb, config):
            continue
        if is_seen_through or not _is_occlusion_artefact(body, limb, surroundings, cell_size, config):
            limb_points = np.concatenate([limb_points, limb.points])
            yield np.concatenate([body.points, limb.points])


def _propose_limbs(
    cloud: AccumulatedCloud, config: LimbConfig, *, has_visibility: bool
) -> Iterator[tuple[AccumulatedCloud, AccumulatedCloud, bool]]:
    """Yield each candidate, `cloud` with it marked unstable, and whether rays passed through it."""
    # A small gesture leaves its positions only briefly, so most of it is unstable but not intermittent.
    for is_selected in (cloud.is_intermittent, ~cloud.is_stable):
        for limb in _find_limb_candidates(cloud.select_samples(is_selected), config):
            yield limb, cloud, has_visibility
    if not has_visibility:
        return
    # No ray returns from behind a hand that has no background in range. Unlike a dark surface that flickers,
    # it has about as many samples in every frame.
    is_vacant = _find_vacant_samples(cloud, config)
    scene = cloud._replace(is_stable=cloud.is_stable & ~is_vacant)
    for limb in _find_limb_candidates(cloud.select_samples(is_vacant), config):
        if _is_count_steady(np.bincount(limb.frame_indices, minlength=cloud.frame_indices.max() + 1), config):
            yield limb, scene, False


def _find_vacant_samples(cloud: AccumulatedCloud, config: LimbConfig) -> BoolArray:
    """Return which samples lie where many frames have none, whether or not their rays pass there."""
    table, voxel_indices, _ = index_voxels(
        compute_voxel_keys(cloud.normalised_points, config.vacancy_voxel_size)
    )
    frame_bits = np.zeros(len(table.keys), np.int64)
    np.bitwise_or.at(frame_bits, voxel_indices, 1 << cloud.frame_indices.astype(np.int64))
    first, second = find_adjacent_voxels(table).T
    neighbourhood_bits = frame_bits.copy()
    np.bitwise_or.at(neighbourhood_bits, first, frame_bits[second])
    np.bitwise_or.at(neighbourhood_bits, second, frame_bits[first])
    frame_count = cloud.frame_indices.max(initial=0) + 1
    return (np.bitwise_count(neighbourhood_bits) < config.max_occupied_fraction * frame_count)[voxel_indices]


def _find_limb_candidates(cloud: AccumulatedCloud, config: LimbConfig) -> Iterator[AccumulatedCloud]:
    """Yield the small components, at the height of an arm, that move between several frames."""
    components = cloud.compute_component_labels()
    sample_counts = np.bincount(components)
    positions = np.column_stack([cloud.points[:, :2], cloud.heights])
    low, high = compute_group_bounds(positions, components, len(sample_counts))
    is_candidate = (
        ((high - low).max(axis=1) < config.reach_m)
        & (low[:, 2] < config.max_limb_height_m)
        & (high[:, 2] > config.min_limb_height_m)
        & (sample_counts >= config.min_sample_count)
    )
    for component in np.flatnonzero(is_candidate):
        limb = cloud.select_samples(components == component)
        frame_count = np.count_nonzero(np.bincount(limb.frame_indices) > 1)
        if frame_count >= config.min_frame_count and _has_moving_centroid(limb, config):
            yield limb


def _has_moving_centroid(limb: AccumulatedCloud, config: LimbConfig) -> bool:
    """F-test: the centroids of the frames vary more than those of random samples would, unlike flicker."""
    _, frames, counts = np.unique(limb.frame_indices, return_inverse=True, return_counts=True)
    offsets = limb.points - limb.points.mean(axis=0)
    between = sum((np.bincount(frames, column) ** 2 / counts).sum() for column in offsets.T)
    within = (offsets**2).sum() - between
    return bool(between / (len(counts) - 1) > config.min_f_ratio * within / (len(offsets) - len(counts)))


def _is_protruding(limb: AccumulatedCloud, surroundings: AccumulatedCloud, config: LimbConfig) -> bool:
    """Return whether the limb extends away from stable surfaces, and beyond one spot, unlike flicker."""
    stable_points = surroundings.points[surroundings.is_stable]
    is_protruding = ~_find_adjacent_points(limb.points, stable_points, config.hand_size_m / 2)
    return bool(
        is_protruding.sum() >= config.min_protruding_count
        and is_protruding.mean() >= config.min_protruding_fraction
        and np.linalg.norm(np.ptp(limb.points, axis=0)) > config.min_extent_hands * config.hand_size_m
    )


def _remove_fixtures(cloud: AccumulatedCloud, cell_size: float, config: LimbConfig) -> AccumulatedCloud:
    """Remove the columns that rise above head height, what hangs above it, and large level surfaces."""
    table, voxel_indices, first_samples = index_voxels(compute_voxel_keys(cloud.points, cell_size))
    is_stable, heights = cloud.is_stable[first_samples], cloud.heights[first_samples]

    band_edges = np.array(config.height_bands_m)
    bands = np.digitize(heights, band_edges)
    columns, column_indices, _ = index_voxels(table.keys % KEY_STRIDES[2])
    is_band_filled = np.zeros((len(columns.keys), len(band_edges) + 1), bool)
    is_band_filled[column_indices[is_stable], bands[is_stable]] = True
    is_overhead = is_stable & (heights > config.max_body_height_m)
    # A tall person also fills the bands, but has nothing overhead.
    is_roofed = find_voxels(dilate_voxels(columns.keys[column_indices[is_overhead]]), columns.keys) >= 0
    is_tall = (is_band_filled[:, 1:-1].all(axis=1) & is_roofed)[column_indices] | is_overhead

    edges = find_adjacent_voxels(table)
    levels = table.keys // KEY_STRIDES[2]
    edges = edges[levels[edges[:, 0]] == levels[edges[:, 1]]]
    slabs = label_components(edges, is_stable)
    is_interior = np.bincount(edges.ravel(), minlength=len(first_samples)) == _HORIZONTAL_NEIGHBOUR_COUNT
    is_table = (
        is_interior & (np.bincount(slabs, is_interior) * cell_size**2 > config.min_table_area_m2)[slabs]
    )

    fixtures = dilate_voxels(table.keys[is_tall | is_table])
    return cloud.select_samples(find_voxels(fixtures, table.keys)[voxel_indices] < 0)


def _find_body(
    cloud: AccumulatedCloud, limb: AccumulatedCloud, config: LimbConfig
) -> AccumulatedCloud | None:
    """Return the component with the most stable samples close to the limb, if there are any."""
    low, high = limb.points.min(axis=0), limb.points.max(axis=0)
    gaps = np.linalg.norm(cloud.points - np.clip(cloud.points, low, high), axis=1)
    is_close = cloud.is_stable & (gaps < config.max_body_gap_m)
    if not is_close.any():
        return None
    components = cloud.compute_component_labels()
    return cloud.select_samples(components == np.bincount(components[is_close]).argmax())


def _is_upright_body(body: AccumulatedCloud, limb: AccumulatedCloud, config: LimbConfig) -> bool:
    """Return whether the body is mostly stable, and has the proportions of a person."""
    positions = np.column_stack([body.points[:, :2], body.heights])[body.is_stable]
    low, high = np.quantile(positions, config.size_quantiles, axis=0)
    width, height = (high - low)[:2].max(), (high - low)[2]
    sample_count = max(len(body.points), config.min_body_to_limb_ratio * limb.is_intermittent.sum())
    return bool(
        body.is_stable.sum() > config.min_stable_fraction * sample_count
        and width < min(config.max_body_width_m, config.max_body_aspect_ratio * height)
        and config.min_body_height_m < high[2] < np.float64(config.height_bands_m[-1])
    )


def _is_occlusion_artefact(
    body: AccumulatedCloud,
    limb: AccumulatedCloud,
    surroundings: AccumulatedCloud,
    cell_size: float,
    config: LimbConfig,
) -> bool:
    """Return whether the body grows or shrinks, or the limb is a low part that one frame covers entirely.

    A moving object leaves one position to reach another. A surface that it disoccludes does not, and is
    seldom high up.
    """
    frame_sample_counts = np.unique(body.frame_indices, return_counts=True)[1]
    fullest_frame = np.bincount(limb.frame_indices).argmax()
    is_covered = _find_adjacent_points(
        limb.points[limb.frame_indices != fullest_frame],
        surroundings.points[surroundings.frame_indices == fullest_frame],
        cell_size,
    )
    return bool(
        not _is_count_steady(frame_sample_counts, config)
        or (is_covered.mean() > config.max_covered_fraction and limb.heights.min() < config.min_body_height_m)
    )


def _is_count_steady(frame_sample_counts: Indices, config: LimbConfig) -> bool:
    low_count, high_count = np.quantile(frame_sample_counts, config.count_quantiles)
    return bool(low_count >= config.min_count_ratio * high_count > 0)


def _find_adjacent_points(points: Points, others: Points, voxel_size: float) -> BoolArray:
    """Return which of `points` lie in or next to a voxel that holds one of `others`."""
    neighbourhood = dilate_voxels(compute_voxel_keys(others, voxel_size))
    return find_voxels(neighbourhood, compute_voxel_keys(points, voxel_size)) >= 0
