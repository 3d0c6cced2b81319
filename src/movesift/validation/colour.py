"""Checking that colour is registered to depth, and calibrating the colour camera if it is not."""

from dataclasses import replace
from operator import itemgetter

import numpy as np

from movesift.core.recording import Recording
from movesift.geometry.camera import ColourCamera, Intrinsics
from movesift.geometry.points import select_spaced_indices
from movesift.geometry.poses import make_pose
from movesift.runtime.arrays import FloatArray
from movesift.runtime.executors import map_cooperatively
from movesift.validation.config import DEFAULT_VALIDATION_CONFIG, ColourValidationConfig
from movesift.validation.edge_alignment import (
    IDENTITY_WARP,
    FrameEdges,
    Warp,
    extract_edges,
    refine_warp,
    search_shift,
)
from movesift.validation.repair_policy import apply_repair


def validate_colour_registration(
    recording: Recording, config: ColourValidationConfig = DEFAULT_VALIDATION_CONFIG.colour
) -> Recording:
    """Register colour to depth, if one warp aligns their edges far better in most frames."""
    coarse_frames = _load_edges(recording, config.image_width_px, config)
    if not coarse_frames or (warp := _search_warp(coarse_frames, config)) is None:
        return recording
    warp = refine_warp(coarse_frames, warp, config)
    if not _improves_most_frames(coarse_frames, warp, config) or _may_be_latency(recording, warp, config):
        return recording

    frames = _load_edges(recording, 2 * config.image_width_px, config) or coarse_frames
    upscale = frames[0].intrinsics.fx / coarse_frames[0].intrinsics.fx
    warp = refine_warp(frames, Warp(warp.scale, *(upscale * pixels for pixels in warp[1:])), config)

    intrinsics = recording[0].intrinsics
    assert intrinsics
    camera = recording.colour_camera or ColourCamera(intrinsics, np.eye(4))
    offset_px = intrinsics.fx / frames[0].intrinsics.fx * frames[0].measure_displacement(warp)
    return apply_repair(
        recording,
        replace(recording, colour_camera=_apply_warp(camera, warp, frames[0].intrinsics)),
        f"Colour is not registered to depth: their edges are offset by about {offset_px:.0f} pixels.",
        "It is registered by those edges. --colour-intrinsics and --colour-extrinsic are more accurate.",
    )


def _load_edges(recording: Recording, width: int, config: ColourValidationConfig) -> list[FrameEdges]:
    indices = select_spaced_indices(len(recording), config.probe_count)
    frames = map_cooperatively(lambda index: extract_edges(recording[index], width, config), indices)
    return list(filter(None, frames))


def _search_warp(frames: list[FrameEdges], config: ColourValidationConfig) -> Warp | None:
    """Return the best scale and shift, or None if they are ambiguous or close to the identity."""
    warp, peak_sigmas = search_shift(frames, IDENTITY_WARP)
    if peak_sigmas < config.registered_peak_sigmas or warp != IDENTITY_WARP:
        scales = config.scale_step ** np.arange(-config.scale_step_count, config.scale_step_count + 1)
        warp, peak_sigmas = max((search_shift(frames, Warp(scale)) for scale in scales), key=itemgetter(1))
    if (
        peak_sigmas < config.min_peak_sigmas
        or frames[0].measure_displacement(warp) < config.min_displacement_px
    ):
        return None
    return warp


def _improves_most_frames(frames: list[FrameEdges], warp: Warp, config: ColourValidationConfig) -> bool:
    # Colour that is exposed just after depth is slightly offset in each frame, so one pixel is allowed for.
    near_zero = slice(config.max_shift_px - 1, config.max_shift_px + 2)

    def score_frames(candidate: Warp) -> FloatArray:
        return np.array([edges.score_shifts(candidate)[near_zero, near_zero].max() for edges in frames])

    before, after = score_frames(IDENTITY_WARP), score_frames(warp)
    return bool(
        after.mean() >= config.min_score_factor * before.mean()
        and np.mean(after > before) >= config.min_improved_frame_ratio
    )


def _may_be_latency(recording: Recording, warp: Warp, config: ColourValidationConfig) -> bool:
    """Return whether the image moves so fast that a delay of the colour stream would explain `warp`."""
    if len(recording) <= 2:
        return False
    motion_ratios = []
    for index in select_spaced_indices(len(recording) - 1, config.latency_probe_count):
        edges = extract_edges(recording[index], config.image_width_px, config)
        if edges and (next_edges := extract_edges(recording[index + 1], config.image_width_px, config)):
            to_current, _ = search_shift([edges], warp)
            to_next, _ = search_shift([edges._replace(contrast_spectra=next_edges.contrast_spectra)], warp)
            motion_px = np.hypot(to_current.shift_x - to_next.shift_x, to_current.shift_y - to_next.shift_y)
            motion_ratios.append(motion_px / edges.measure_displacement(warp))
    return bool(motion_ratios and np.median(motion_ratios) > config.max_frame_motion_ratio)


def _apply_warp(camera: ColourCamera, warp: Warp, downscaled: Intrinsics) -> ColourCamera:
    """Return the colour camera that includes `warp`, which is in pixels of the `downscaled` depth camera."""
    fx, fy, cx, cy = camera.intrinsics
    intrinsics = Intrinsics(
        fx * warp.scale,
        fy * warp.scale,
        cx + warp.shift_x * fx / downscaled.fx,
        cy + warp.shift_y * fy / downscaled.fy,
    )
    baseline_m = warp.parallax / warp.scale / downscaled.fx
    return ColourCamera(intrinsics, make_pose((baseline_m, 0, 0)) @ camera.colour_from_depth)
