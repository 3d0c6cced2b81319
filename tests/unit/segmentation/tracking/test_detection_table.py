"""Evidence classes, and the rows of the detection table."""

import numpy as np
import pytest

from movesift.segmentation.tracking.config import ClassificationConfig
from movesift.segmentation.tracking.detection_table import (
    EvidenceClass,
    build_box_trajectory,
    classify_clusters,
    group_clusters_by_track,
)
from tests.support.detections import Cube, build_statistics, build_table, create_static_cube


@pytest.mark.parametrize(
    ("cube", "is_scene_in_view", "expected"),
    [
        (Cube(motion=0.16), False, EvidenceClass.DYNAMIC),
        (Cube(motion=0.14), False, EvidenceClass.INCONCLUSIVE),
        (Cube(motion=0.5, sample_count=1), False, EvidenceClass.INCONCLUSIVE),
        (Cube(motion=0.5, sample_count=2), False, EvidenceClass.DYNAMIC),
        (Cube(motion=0.4, static=0.4), False, EvidenceClass.INCONCLUSIVE),
        (Cube(motion=0, absence=0.3), False, EvidenceClass.LIKELY_DYNAMIC),
        (Cube(motion=0, absence=0.3, static=0.1), False, EvidenceClass.INCONCLUSIVE),
        (Cube(motion=0, absence=0.3, sample_count=2), False, EvidenceClass.INCONCLUSIVE),
        (Cube(motion=0, static=0.29), False, EvidenceClass.INCONCLUSIVE),
        (Cube(motion=0, static=0.31), False, EvidenceClass.LIKELY_STATIC),
        (create_static_cube(free_margin=0.2), True, EvidenceClass.ALWAYS_STATIC),
        (create_static_cube(free_margin=0.3), True, EvidenceClass.LIKELY_STATIC),
        (create_static_cube(free_margin=0.2), False, EvidenceClass.LIKELY_STATIC),
        (create_static_cube(free_margin=0, sample_count=2), True, EvidenceClass.LIKELY_STATIC),
    ],
)
def test_evidence_classes(cube, is_scene_in_view, expected):
    classes = classify_clusters(
        build_statistics([cube]), ClassificationConfig(), is_scene_in_view=is_scene_in_view
    )
    assert classes.tolist() == [expected]


def test_a_trajectory_merges_the_boxes_of_one_frame():
    table, _ = build_table([[Cube(0), Cube(6)], [], [Cube(3)]])
    trajectory = build_box_trajectory(table, np.arange(3))
    assert trajectory.frame_indices.tolist() == [0, 2]
    assert trajectory.min_corners[:, 0].tolist() == [0, 3]
    assert trajectory.max_corners[:, 0].tolist() == [11, 8]
    assert trajectory.cluster_rows.tolist() == [0, 0, 1]


def test_tracks_are_grouped_in_order_of_appearance():
    table, _ = build_table([[Cube()]] * 5)
    table.track_ids[:] = 9, 0, 2, 9, 2
    assert [members.tolist() for members in group_clusters_by_track(table)] == [[0, 3], [2, 4]]
