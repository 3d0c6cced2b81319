"""The ego mask of a stream, from its recent frames."""

from typing import NamedTuple

import numpy as np

from movesift.geometry.poses import invert_pose, transform_points_f32
from movesift.geometry.voxels import compute_voxel_keys, dilate_voxels
from movesift.preprocessing.ego_mask import (
    DEFAULT_EGO_CONFIG,
    EgoConfig,
    EgoMask,
    EgoProbe,
    estimate_ego_mask,
)
from movesift.preprocessing.scan_loader import ReturnFilter, ScanLoader, is_filter_supported
from movesift.preprocessing.sensor_profile import SensorMotion, SensorProfile
from movesift.segmentation.evidence.detection import ClusteredFrame
from movesift.segmentation.tracking.cluster_labels import ClusterLabels
from movesift.segmentation.tracking.detection_table import NO_TRACK


class OnlineEgoEstimator(NamedTuple):
    """The latest probes, and the mask that they give. It is immutable."""

    probes: tuple[EgoProbe, ...] = ()
    mask: EgoMask | None = None

    def get_return_filter(self, profile: SensorProfile) -> ReturnFilter | None:
        """Return the filter for the next frame, or None if `profile` supports none."""
        return ReturnFilter(self.mask) if is_filter_supported(profile) else None

    def add_frame(
        self, scans: ScanLoader, index: int, config: EgoConfig = DEFAULT_EGO_CONFIG
    ) -> OnlineEgoEstimator:
        """Return the estimator after frame `index`, which is a probe if the sensor has moved far enough."""
        if not scans.return_filter or scans.profile.sensor_motion != SensorMotion.TRAVELLING:
            return self
        if self.probes:
            offset = scans.local_from_sensor[index, :3, 3] - self.probes[-1].local_from_sensor[:3, 3]
            if np.linalg.norm(offset) < config.online_probe_spacing_m:
                return self
        probes = (*self.probes, scans.build_ego_probe(index))[-config.probe_count :]
        trajectory = np.array([probe.local_from_sensor for probe in probes])
        # Traffic may occlude every view for a while, so a mask is kept until another replaces it.
        mask = estimate_ego_mask(probes, trajectory, scans.get_viewpoint(), config) or self.mask
        return OnlineEgoEstimator(probes, mask)

    def remove_ego_tracks(
        self,
        scans: ScanLoader,
        index: int,
        frame: ClusteredFrame,
        labels: ClusterLabels,
        config: EgoConfig = DEFAULT_EGO_CONFIG,
    ) -> ClusterLabels:
        """Before there can be a mask, give track 0 to each cluster that is fixed in the sensor frame."""
        is_masked = scans.return_filter and scans.return_filter.ego_mask
        if is_masked or not 0 < len(self.probes) <= config.min_probe_count or not labels.track_ids.any():
            return labels
        rows = np.flatnonzero(np.append(labels.track_ids, NO_TRACK).take(frame.cluster_indices))
        points = transform_points_f32(invert_pose(scans.local_from_sensor[index]), frame.points[rows])
        voxels = dilate_voxels(compute_voxel_keys(self.probes[0].near_points, config.voxel_size_m))
        clusters, cluster_count = frame.cluster_indices[rows], len(labels.track_ids)
        inside = clusters[EgoMask(voxels, scans.get_viewpoint(), config).find_rows(points)]
        inside_counts, counts = (np.bincount(part, minlength=cluster_count) for part in (inside, clusters))
        is_ego = inside_counts > config.min_occupied_ratio * counts
        return labels._replace(track_ids=np.where(is_ego, np.int32(NO_TRACK), labels.track_ids))
