"""The encodings of point labels."""

import numpy as np
import pytest

from movesift.segmentation.point_labels import PointLabels, labels_to_mask, mask_to_labels


@pytest.mark.parametrize(("track_id", "encoded_id"), [(0, 0), (7, 7), (65535, 65535), (65536, 1)])
def test_encoded_labels_follow_semantic_kitti(track_id, encoded_id):
    labels = PointLabels(
        row_count=4,
        invalid_rows=np.array([0]),
        rows=np.array([2, 3]),
        points=np.zeros((2, 3), "f4"),
        is_moving=np.array([False, True]),
        is_certain=np.array([False, True]),
        track_ids=np.int32([5, track_id]),
    )
    assert labels.encode_labels().tolist() == [0, 9, 9, encoded_id * 65536 + 251]
    assert labels.compute_moving_mask().tolist() == [False, False, False, True]


def test_masks_and_labels_convert_both_ways():
    labels = np.uint32([0, 9, 251, 7 * 65536 + 251])
    mask = np.uint16([0, 1, 2, 9])
    np.testing.assert_array_equal(labels_to_mask(labels), mask, strict=True)
    np.testing.assert_array_equal(mask_to_labels(mask.reshape(2, 2)), labels, strict=True)
