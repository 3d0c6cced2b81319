"""Objects that slide along their own surface, so that only their two ends show the motion."""

from collections.abc import Iterator

import numpy as np

from movesift.geometry.graphs import label_components, sum_neighbourhoods
from movesift.geometry.points import compute_group_bounds
from movesift.geometry.voxels import KEY_STRIDES, compute_voxel_keys, find_adjacent_voxels, index_voxels
from movesift.runtime.arrays import BoolArray, FloatArray, Indices, Points
from movesift.segmentation.tracking.accumulation import AccumulatedCloud, Accumulation, concatenate_clouds
from movesift.segmentation.tracking.config import PanelConfig, PropagationConfig
from movesift.segmentation.tracking.vertical_planes import extract_vertical_planes


def detect_sliding_objects(
    cloud: AccumulatedCloud, components: Indices, cell_size: float, config: PropagationConfig
) -> Iterator[Indices]:
    """Yield the samples of each component whose two ends move together. Occlusion moves one end at a time."""
    min_corners, max_corners, sample_counts = _measure_frame_bounds(
        cloud.points, components, cloud.frame_indices
    )
    is_visible = sample_counts >= config.min_sample_count
    min_frame_count = max(is_visible.shape[1] / 2, config.min_frame_count)
    for component in np.flatnonzero(is_visible.sum(axis=1) >= min_frame_count):
        low, high = (corners[component, is_visible[component]] for corners in (min_corners, max_corners))
        quantiles = np.quantile([(low + high) / 2, high - low], config.slide_quantiles, axis=1)
        centre_spread, size_spread = np.ptp(quantiles, axis=0)
        excess = centre_spread - size_spread
        if excess.max() <= config.min_slide_cells * cell_size:
            continue
        # The sparse ends of a long wall shift with the phase of the rays, but its centroid does not.
        rows, axis = np.flatnonzero(components == component), excess.argmax()
        sums = np.bincount(cloud.frame_indices[rows], cloud.points[rows, axis], is_visible.shape[1])
        centroids = sums[is_visible[component]] / sample_counts[component, is_visible[component]]
        (centre_variance, covariance), (_, centroid_variance) = np.cov((low + high)[:, axis], centroids)
        if covariance > config.min_centroid_correlation * np.sqrt(centre_variance * centroid_variance):
            yield rows


def detect_sliding_panels(
    accumulation: Accumulation, cell_size: float, config: PanelConfig, *, requires_evidence: bool = False
) -> Iterator[Indices]:
    """Yield the stationary samples of each upright panel that slides in its plane.

    Its plane separates it from a wall behind it. The plane is tested in horizontal strips, which separates
    it from a rail above it and from a person who occludes a part of it. Its ends may be tracked already.
    With `requires_evidence`, some of its samples must be intermittent or tracked, unlike a static wall's.
    """
    stationary, components, translating = accumulation
    cloud = concatenate_clouds([stationary, translating])
    components = np.pad(components, (0, len(translating.points)), constant_values=-1)
    for rows, direction in extract_vertical_planes(cloud.points, components, cell_size, config.planes):
        points = cloud.points.take(rows, axis=0) / np.float32(cell_size)
        positions = np.zeros_like(points)  # In cells: along the plane, 0, and up
        positions[:, 0], positions[:, 2] = points[:, :2] @ direction, points[:, 2]
        is_dense = _find_dense_samples(positions, cloud.frame_indices.take(rows), config)
        rows, positions = rows[is_dense], positions[is_dense]
        plane = cloud.select_samples(rows)
        for members in _find_panels_in_plane(plane, positions, config):
            is_stationary = rows[members] < len(stationary.points)
            has_evidence = plane.is_intermittent[members] | ~is_stationary
            if requires_evidence and has_evidence.mean() < config.min_evidence_fraction:
                continue
            if is_stationary.mean() > config.min_stationary_fraction:
                yield rows[members][is_stationary]


def _find_dense_samples(positions: Points, frame_indices: Indices, config: PanelConfig) -> BoolArray:
    """Return which of a plane's samples are on a surface in it, and not range noise of one beside it."""
    coordinates = positions / np.float32(config.density_voxel_size_cells)
    coordinates[:, 1] = 2 * frame_indices  # No two frames are adjacent.
    table, voxel_indices, _ = index_voxels(compute_voxel_keys(coordinates, 1))
    counts = np.bincount(voxel_indices, minlength=len(table.keys))
    densities = sum_neighbourhoods(find_adjacent_voxels(table), counts)[voxel_indices]
    return densities * len(densities) >= config.min_density_ratio * densities.sum()


def _measure_frame_bounds(
    points: Points, groups: Indices, frame_indices: Indices
) -> tuple[FloatArray, FloatArray, Indices]:
    """Return the (G, F, 3) minimum and maximum corners and the (G, F) sample counts of G groups."""
    shape = groups.max(initial=-1) + 1, frame_indices.max(initial=0) + 1
    indices, count = groups * shape[1] + frame_indices, shape[0] * shape[1]
    low, high = (corners.reshape(*shape, 3) for corners in compute_group_bounds(points, indices, count))
    return low, high, np.bincount(indices, minlength=count).reshape(shape)


def _find_panels_in_plane(
    plane: AccumulatedCloud, positions: Points, config: PanelConfig
) -> Iterator[BoolArray]:
    """Yield a mask for each stack of sliding strips, with the strips that are connected within its width."""
    table, voxel_indices, _ = index_voxels(compute_voxel_keys(plane.normalised_points, 1))
    edges = find_adjacent_voxels(table)
    voxel_strips = label_components(edges, (table.keys // KEY_STRIDES[2]).astype(np.int32))
    strips = voxel_strips[voxel_indices]
    low, high, sample_counts = _measure_frame_bounds(positions, strips, plane.frame_indices)
    is_sliding = _find_sliding_strips(low[..., 0], high[..., 0], sample_counts, config)
    if not is_sliding.any():
        return
    low, high = low.min(axis=1), high.max(axis=1)
    stacks = label_components(edges, is_sliding[voxel_strips])[voxel_indices]
    is_assigned = np.zeros(len(strips), bool)
    for stack in np.unique(stacks[is_sliding[strips]]):
        is_member = stacks == stack
        members = np.unique(strips[is_member])
        if is_assigned[is_member].any() or np.ptp(positions[is_member, 2]) < config.min_height_cells:
            continue
        is_within = (low[:, 0] > low[members, 0].min() - config.width_tolerance_cells) & (
            high[:, 0] < high[members, 0].max() + config.width_tolerance_cells
        )
        parts = label_components(edges, is_within[voxel_strips])[voxel_indices]
        is_member = parts == parts[is_member.argmax()]
        is_assigned |= is_member
        yield is_member


def _find_sliding_strips(
    low: FloatArray, high: FloatArray, sample_counts: Indices, config: PanelConfig
) -> BoolArray:
    """Return which strips translate at their full width, given their (S, F) ends in cells."""
    if low.shape[1] < config.min_frame_count:
        return np.zeros(len(low), bool)
    is_visible = sample_counts >= config.min_strip_sample_count
    low, high = np.where(is_visible, low, 0), np.where(is_visible, high, 0)
    widths = high - low
    full_widths = np.sort(widths, axis=1)[:, -2:-1]  # The maximum may include a passing hand.
    is_complete = is_visible & (np.abs(widths - full_widths) < config.width_tolerance_cells)
    centres = (low + high) / 2
    travel = centres.max(axis=1, where=is_complete, initial=-np.inf) - centres.min(
        axis=1, where=is_complete, initial=np.inf
    )
    min_frame_count = max(config.min_complete_fraction * low.shape[1], config.min_frame_count)
    sample_spacings = full_widths[:, 0] / np.maximum(sample_counts.max(axis=1), 1)
    min_travel = np.maximum(config.min_travel_cells, config.min_travel_sample_spacings * sample_spacings)
    return (is_complete.sum(axis=1) >= min_frame_count) & (travel > min_travel)
