"""The selection and classification of template points."""

import numpy as np
import pytest

from movesift.rigid.registration.pyramid import build_pyramid
from movesift.rigid.registration.templates import (
    PointColumn,
    PointType,
    extract_template,
    has_enough_surface_points,
)
from tests.support.planes import FRAME_SHAPE, INTRINSICS, LEVEL_SHAPE, build_wall_pyramid


def extract_point_types(pyramid, weights, *, is_body):
    points = extract_template(pyramid, weights.astype("f4"), np.eye(4), 1000, is_body=is_body).levels[0]
    return {PointType(int(value)) for value in points[:, PointColumn.POINT_TYPE]}


@pytest.mark.parametrize(("pixel_count", "expected"), [(24, False), (25, True)])
def test_a_template_needs_25_surface_points(pixel_count, expected):
    pyramid = build_wall_pyramid()
    weights = np.zeros(LEVEL_SHAPE, "f4")
    weights[100, 100 : 100 + pixel_count] = 1
    assert has_enough_surface_points(pyramid, weights, 1000, is_body=True) == expected
    assert (extract_template(pyramid, weights, np.eye(4), 1000, is_body=True) is not None) == expected


@pytest.mark.parametrize(
    ("background_depth", "is_body", "expected"),
    [(3, True, True), (3, False, True), (0, True, True), (0, False, False), (0.5, True, False)],
    ids=["body before a wall", "world before a wall", "body before no depth", "range limit", "occluded"],
)
def test_a_silhouette_needs_a_farther_background(background_depth, is_body, expected):
    depth = np.full(FRAME_SHAPE, background_depth, "f4")
    depth[160:320, 240:400] = 1
    pyramid = build_pyramid(depth, None, INTRINSICS)
    point_types = extract_point_types(pyramid, depth[::2, ::2] == 1, is_body=is_body)
    assert (PointType.SILHOUETTE in point_types) == expected


# One grey level per frame pixel is 2 / 255 = 0.0078 per pixel of level 0.
@pytest.mark.parametrize(("grey_levels_per_pixel", "expected"), [(0, False), (0.5, False), (1, True)])
def test_texture_needs_a_gradient_above_the_noise(grey_levels_per_pixel, expected):
    pyramid = build_wall_pyramid(grey=np.minimum(grey_levels_per_pixel * np.arange(640), 255))
    point_types = extract_point_types(pyramid, np.ones(LEVEL_SHAPE), is_body=False)
    assert (PointType.TEXTURED in point_types) == expected
