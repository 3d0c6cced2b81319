"""The statistics of the stereo and time-of-flight error models, on planes and on a depth edge."""

from dataclasses import replace

import numpy as np
import pytest

from movesift.simulation.depth_noise import ACTIVE_STEREO, PASSIVE_STEREO, TIME_OF_FLIGHT, TrueView

SHAPE = (120, 160)
FOCAL_LENGTH_PX = 130
TEXTURE = np.random.default_rng(0).integers(0, 256, (*SHAPE, 3), np.uint8)
STEP = np.where(np.arange(SHAPE[1]) < 80, 2.0, 1.0)


def measure_frames(model, depth_m, *, colour=TEXTURE, cosine=1.0, focal_length_px=FOCAL_LENGTH_PX):
    """Return 12 depth images, with NaN where there is no reading."""
    view = TrueView(np.full(SHAPE, depth_m, float), np.full(SHAPE, cosine), colour, focal_length_px)
    depths = np.array([model.measure_depth(view, np.random.default_rng(seed)) for seed in range(12)])
    return np.where(depths > 0, depths, np.nan)


def compute_correlation(first, second):
    return np.nanmean(first * second) / np.nanmean(first**2)


@pytest.mark.parametrize("depth_m", [0.5, 2])
@pytest.mark.parametrize(
    ("model", "std_at_1_m", "exponent"),
    [(ACTIVE_STEREO, 0.006, 2), (PASSIVE_STEREO, 0.002, 2), (TIME_OF_FLIGHT, 0.0018, 1)],
)
def test_noise_grows_with_depth(model, std_at_1_m, exponent, depth_m):
    errors = measure_frames(model, depth_m) - depth_m
    assert np.sqrt(np.nanmean(errors**2)) == pytest.approx(std_at_1_m * depth_m**exponent, rel=0.1)


@pytest.mark.parametrize(
    ("model", "lag_rad", "expected_correlation"),
    [(ACTIVE_STEREO, 0.016, 0.5), (PASSIVE_STEREO, 0.06, 0.6), (TIME_OF_FLIGHT, 0.016, 0)],
)
@pytest.mark.parametrize("focal_length_px", [125, 250])
def test_spatial_correlation_is_independent_of_resolution(
    model, lag_rad, expected_correlation, focal_length_px
):
    errors = measure_frames(model, 1, focal_length_px=focal_length_px) - 1
    lag = round(lag_rad * focal_length_px)
    correlation = compute_correlation(errors[..., lag:], errors[..., :-lag])
    assert correlation == pytest.approx(expected_correlation, abs=0.12)


@pytest.mark.parametrize("model", [ACTIVE_STEREO, PASSIVE_STEREO, TIME_OF_FLIGHT])
def test_only_the_fixed_pattern_repeats_between_frames(model):
    errors = measure_frames(model, 1) - 1
    assert compute_correlation(errors[1:], errors[:-1]) == pytest.approx(model.fixed_pattern_share, abs=0.08)


@pytest.mark.parametrize(
    ("model", "expected_std", "expected_hole_share"),
    [(PASSIVE_STEREO, 0.012, 0.36), (ACTIVE_STEREO, 0.006, 0.02)],
)
def test_only_passive_stereo_needs_texture(model, expected_std, expected_hole_share):
    depths = measure_frames(model, 1, colour=np.full_like(TEXTURE, 128))
    assert np.nanstd(depths) == pytest.approx(expected_std, rel=0.15)
    assert np.isnan(depths).mean() == pytest.approx(expected_hole_share, rel=0.2)
    assert np.isnan(measure_frames(model, 1)).mean() < 0.03


def test_stereo_fattens_the_foreground_beside_its_occlusion():
    # At 250 px, the foreground grows by 2 px, and occludes 0.12 m * 250 px * (1/1 - 1/2) / m = 15 px.
    row = measure_frames(replace(PASSIVE_STEREO, hole_share=0), STEP, focal_length_px=250)[0, 60]
    np.testing.assert_allclose(row[78:], 1, atol=0.02)
    assert np.isnan(row[64:78]).all()
    np.testing.assert_allclose(row[:63], 2, atol=0.05)


def test_time_of_flight_has_flying_pixels_only_at_an_edge():
    depths = measure_frames(TIME_OF_FLIGHT, STEP)
    is_flying = (depths > 1.05) & (depths < 1.95)
    assert is_flying[..., 79:81].mean() == pytest.approx(0.45, abs=0.05)
    assert (np.abs(np.delete(depths - STEP, [79, 80], axis=2)) < 0.03).all()


def test_time_of_flight_has_no_reading_at_grazing_angles():
    assert np.isnan(measure_frames(TIME_OF_FLIGHT, 1, cosine=0.15)).all()
    assert not np.isnan(measure_frames(TIME_OF_FLIGHT, 1, cosine=0.25)).any()
