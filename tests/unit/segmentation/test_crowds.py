"""Which tracks are people."""

import numpy as np
import pytest

from movesift.segmentation.crowds import find_pedestrian_tracks
from movesift.segmentation.point_labels import PointLabels
from movesift.segmentation.tracking.object_config import PedestrianConfig
from tests.support.track_tables import build_track

FRAME_COUNT = 12


@pytest.mark.parametrize(
    ("offset", "width", "expected"),
    [(0.8, 0.3, True), (5, 0.3, False), (0.8, 2, False)],
    ids=["a head in the crowd", "a low object on its own", "a trolley in the crowd"],
)
def test_a_low_track_is_a_person_only_next_to_people(offset, width, expected, rng):
    sizes = [(0.4, 0.4, 1.7), (width, width, 0.3)]
    tracks = [
        build_track(track_id, np.full(FRAME_COUNT, x), size=size)
        for track_id, x, size in zip((1, 2), (0, offset), sizes, strict=True)
    ]
    points = np.concatenate(
        [
            rng.uniform(-0.5, 0.5, (2000, 3)) * size + (x, 0, 0)
            for x, size in zip((0, offset), sizes, strict=True)
        ]
    )
    points[2000:, 1] += width / 2 + 0.5  # Not connected to the person
    rows, is_moving = np.arange(len(points)), np.ones(len(points), bool)
    track_ids = np.repeat(np.int32([1, 2]), 2000)
    labels = PointLabels(len(rows), rows[:0], rows, points.astype("f4"), is_moving, is_moving, track_ids)
    boxes = np.sort(np.concatenate(tracks), order="frame")
    is_pedestrian = find_pedestrian_tracks([labels] * FRAME_COUNT, boxes, 1, PedestrianConfig())
    assert is_pedestrian.tolist() == [False, True, expected]
