"""The reference frames of a whole recording, built on demand."""

from functools import lru_cache, partial
from typing import Any

from movesift.preprocessing.scan_loader import ScanLoader
from movesift.runtime.arrays import LabelImage
from movesift.runtime.caching import SharedPerProcess
from movesift.segmentation.evidence.config import EvidenceConfig
from movesift.segmentation.evidence.references import (
    ReferenceFrame,
    compute_frame_pose,
    is_overlap_possible,
    render_range_images,
    select_reference_indices,
)
from movesift.segmentation.evidence.strategies import EvidenceStrategy, QueryScan, VisibilityStrategy

_CACHED_REFERENCE_COUNT = 56


class ReferenceCache(SharedPerProcess):
    """Consecutive frames share most of their references, so the most recently used ones are kept."""

    def __init__(self, scans: ScanLoader, strategy: EvidenceStrategy, config: EvidenceConfig) -> None:
        super().__init__()
        self._scans = scans
        self._strategy = strategy
        self._config = config
        # A bound method would form a reference cycle, which keeps the cached frames alive after the stage.
        self._get_reference = lru_cache(_CACHED_REFERENCE_COUNT)(
            partial(_build_reference, scans, strategy, config)
        )

    def get_constructor_arguments(self) -> tuple[Any, ...]:
        """Return what a copy in another process is built from."""
        return self._scans, self._strategy, self._config

    def select_references(self, index: int) -> list[ReferenceFrame]:
        """Return the references of frame `index` that may overlap it, in ascending order."""
        poses = self._scans.local_from_sensor
        return [
            self._get_reference(reference_index)
            for reference_index in select_reference_indices(
                index,
                len(poses),
                self._config.references,
                has_tilting_head=self._scans.profile.has_tilting_head,
            )
            if is_overlap_possible(self._scans.profile, poses[reference_index], poses[index])
        ]

    def load_query_scan(self, index: int, motion_mask: LabelImage | None) -> QueryScan:
        """Return frame `index`, downsampled. What moves in `motion_mask` gets separate samples."""
        return QueryScan(
            pose=compute_frame_pose(self._scans, index),
            samples=self._scans.get_samples(index, motion_mask),
            sensor_position=self._scans.get_sensor_position(index),
            strategy=self._strategy,
            get_reference=partial(self._get_reference, index),
        )


def _build_reference(
    scans: ScanLoader, strategy: EvidenceStrategy, config: EvidenceConfig, index: int
) -> ReferenceFrame:
    pose = compute_frame_pose(scans, index)
    if type(strategy) is not VisibilityStrategy:
        return strategy.build_reference(scans, index, pose, config)
    # This reference needs no samples, and they need no motion mask. So one load of the scan serves both.
    scan = scans.load_scan(index)
    scans.prefetch_samples(index, scan)
    return ReferenceFrame(pose, render_range_images(scans, index, scan))
