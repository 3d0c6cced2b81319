import numpy as np

from movesift.geometry.poses import make_pose, transform_points
from movesift.geometry.range_image import NO_RETURN, AngularGrid, project_to_grid, render_range_image

GRID = AngularGrid(
    column_count=360, row_count=60, min_elevation=-0.3, row_step=0.01, beam_gap=0.04, range_unit=0.01
)


def test_projection_matches_numpy(rng):
    points = rng.normal(0, (9, 9, 1), (5000, 3)).astype("f4")
    pose = make_pose((1, 2, 0), 0.5)
    x, y, z = transform_points(pose, points).T
    expected_columns = (np.arctan2(y, x) + np.pi) * 360 / (2 * np.pi)
    expected_rows = np.clip((np.arctan2(z, np.hypot(x, y)) + 0.3) / 0.01, 0, 59.5)
    pixels, ranges = project_to_grid(GRID, points, pose)
    assert np.abs(pixels % 360 + 0.5 - expected_columns).max() < 0.52
    assert np.abs(pixels // 360 + 0.5 - expected_rows).max() < 0.52
    np.testing.assert_allclose(ranges, np.sqrt(x * x + y * y + z * z) * 100, rtol=1e-5)


def test_range_image_fills_the_rows_between_beams(rng):
    beam_rows = np.arange(10, 51, 4)
    ranges = 2 * rng.integers(250, 900, (11, 300))
    azimuth, elevation = np.meshgrid(np.radians(np.arange(300) - 179.5), -0.3 + 0.01 * (beam_rows + 0.5))
    rays = np.stack([np.cos(azimuth), np.sin(azimuth), np.tan(elevation)], -1) * np.cos(elevation)[..., None]
    points = (rays * (ranges[..., None] + 0.5) / 100).reshape(-1, 3).astype("f4")
    image = render_range_image(GRID, points, np.eye(4)).pixels.reshape(60, 360)
    direct, clear = image[:, 1:299] & 0xFFFF, image[:, 1:299] >> 16
    eroded = np.minimum.reduce([ranges[:, :-2], ranges[:, 1:-1], ranges[:, 2:]])
    for offset in (-1, 0):
        np.testing.assert_array_equal(direct[beam_rows[1:] + offset], eroded[1:])
    np.testing.assert_array_equal(clear[beam_rows[:-1] + 2], np.minimum(eroded[:-1], eroded[1:]))
    assert not image[:10].any(), "below the lowest beam"
    assert not image[:, 302:358].any(), "outside the field of view"
    assert (direct[10:51] != NO_RETURN).all()
