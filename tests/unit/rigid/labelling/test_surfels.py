"""The surfel graph against plain NumPy and analytic scenes."""

import numpy as np
import pytest

from movesift.geometry.voxels import KEY_TAG_STRIDE, decode_voxel_keys
from movesift.rigid.frame_preprocessing import preprocess_frame
from movesift.rigid.labelling.surfels import Feature, build_surfel_graph
from movesift.rigid.registration.pyramid import DEPTH_CHANNEL
from movesift.simulation.depth_camera import DepthCamera
from movesift.simulation.indoor_scenes import build_tabletop_scene
from tests.support.planes import RESOLUTION, build_crease_pyramid


@pytest.fixture(scope="module")
def pyramid():
    simulation = DepthCamera((320, 240)).record_scene(build_tabletop_scene(bodies=3, pattern=0), 2)
    return preprocess_frame(simulation.recording[0]).pyramid


def test_surfels_are_the_means_of_cells_that_grow_with_depth(pyramid):
    surfels = build_surfel_graph(pyramid, RESOLUTION)
    pixels, intrinsics = pyramid.levels[0]
    has_depth = pixels[..., DEPTH_CHANNEL] > 0
    points = intrinsics.backproject_image(pixels[..., DEPTH_CHANNEL])[has_depth]
    indices = surfels.index_image[has_depth]
    sizes = (RESOLUTION.min_cell_size * 2.0 ** (surfels.cell_keys // KEY_TAG_STRIDE))[indices]

    offsets_in_cell = points / sizes[:, None] - decode_voxel_keys(surfels.cell_keys)[indices]
    assert np.abs(offsets_in_cell - 0.5).max() < 0.501
    assert np.abs(np.log2(sizes / (RESOLUTION.depth_coefficient * points[:, 2])) - 0.5).max() < 0.501
    expected_y = np.bincount(indices, points[:, 1]) / np.bincount(indices)
    np.testing.assert_allclose(surfels.means[:, Feature.Y], expected_y, atol=1e-4)


def test_every_boundary_is_an_edge_or_a_silhouette(pyramid):
    surfels = build_surfel_graph(pyramid, RESOLUTION)
    has_depth = (pyramid.levels[0].pixels[..., DEPTH_CHANNEL] > 0).astype(int)
    expected = sum(
        ((indices[1:] != indices[:-1]) * (valid[1:] + valid[:-1])).sum()
        for indices, valid in ((surfels.index_image, has_depth), (surfels.index_image.T, has_depth.T))
    )
    assert 2 * surfels.boundary_lengths.sum() + surfels.silhouette_lengths.sum() == expected


def test_a_concave_crease_has_a_lower_affinity_than_a_convex_one():
    convex, concave = (
        np.quantile(
            build_surfel_graph(build_crease_pyramid(is_convex=is_convex), RESOLUTION).affinities, 0.002
        )
        for is_convex in (True, False)
    )
    assert concave < 0.3
    assert convex > 0.8
