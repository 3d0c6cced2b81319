"""Masks from the labels of surfels."""

import numpy as np

from movesift.rigid.labelling.masks import map_to_mask_values, refine_label_boundaries, upsample_labels
from movesift.rigid.labelling.surfels import Feature, build_surfel_graph
from movesift.rigid.registration.pyramid import DEPTH_CHANNEL, build_pyramid
from tests.support.planes import FRAME_SHAPE, INTRINSICS, RESOLUTION, build_crease_pyramid


def test_upsampling_restores_depth_edges():
    depth = np.full(FRAME_SHAPE, 2, "f4")
    depth[101:303, 205:421] = 1
    depth[:7] = 0
    pyramid = build_pyramid(depth, None, INTRINSICS)
    labels = pyramid.levels[0].pixels[..., DEPTH_CHANNEL].astype("i4")
    np.testing.assert_array_equal(upsample_labels(pyramid, labels, depth), depth)


def test_refinement_moves_a_boundary_to_the_crease():
    pyramid = build_crease_pyramid(is_convex=True)
    surfels = build_surfel_graph(pyramid, RESOLUTION)
    track_ids = refine_label_boundaries(pyramid, surfels, np.where(surfels.means[:, Feature.NX] > 0, 2, 3))
    expected = np.where(np.arange(150, 172) < 161, 3, 2)
    assert np.mean(track_ids[:, 150:172] == expected) > 0.94


def test_track_ids_are_clamped_to_the_table_of_mask_values():
    mask = map_to_mask_values(np.int32([[-1, 0, 1, 2, 9]]), np.uint16([0, 7, 5]))
    assert mask.tolist() == [[0, 0, 7, 5, 5]]
