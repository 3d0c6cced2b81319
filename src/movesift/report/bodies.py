"""The report of `bodies`: sample masks, trajectories and a timeline."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image

from movesift.core.recording import Recording
from movesift.geometry.points import PointReservoir, subsample_rows
from movesift.geometry.poses import compute_rotation_angle, invert_pose, transform_points
from movesift.report import top_view
from movesift.report.charts import TimelineRow, render_timeline_chart
from movesift.report.levelling import estimate_level_from_first_camera
from movesift.report.masks import render_mask_samples
from movesift.report.page import render_figure, render_page, render_table
from movesift.rigid.tracker import TrackingResult
from movesift.runtime.arrays import BodyId, FloatArray, Indices, LabelImage, Points, Pose, Poses

_MAX_LISTED_BODIES = 30
_MAP_SAMPLE_COUNT = 400_000
_POINT_SPACING_M = 0.012
_MIN_MARGIN_M = 0.5  # Of the map that is drawn around the trajectories
_HEADROOM_M = 0.3  # Higher points would occlude the trajectories.


def render_bodies_report(
    run: Mapping[str, Any],
    recording: Recording,
    frames: Sequence[TrackingResult],
    masks: Sequence[LabelImage],
    map_tiles: Iterable[FloatArray],
) -> str:
    """Return the HTML page.

    Args:
        run: The content of `run.json`.
        map_tiles: The static map. The first three columns are metres in the first camera's frame.
    """
    body_ids = sorted({body_id for frame in frames for body_id in frame.bodies})[:_MAX_LISTED_BODIES]
    frame_indices = {
        body_id: np.flatnonzero([body_id in frame.bodies for frame in frames]) for body_id in body_ids
    }
    body_poses = {
        body_id: np.array([frames[index].bodies[body_id] for index in indices.tolist()])
        for body_id, indices in frame_indices.items()
    }
    world_from_camera = np.array([frame.camera for frame in frames])
    table_rows = [
        _describe_trajectory("camera", np.arange(len(frames)), world_from_camera),
        *(
            _describe_trajectory(f"body {body_id}", frame_indices[body_id], body_poses[body_id])
            for body_id in body_ids
        ),
    ]
    sections = [
        '<h2>Masks</h2><p class="note">Each rigid body has a colour. Stripes mark non-rigid motion.</p>',
        render_mask_samples(recording, masks),
        "<h2>Trajectories</h2>",
        render_figure(
            _draw_trajectories(recording, map_tiles, world_from_camera, body_poses),
            "Top view of the static map. Each trajectory is labelled at its end.",
        ),
        render_table(table_rows, ("", "Frames", "Maximum displacement (m)", "Maximum rotation (rad)")),
        "<h2>Timeline</h2>",
        _render_timeline(recording, frames, world_from_camera, frame_indices),
        '<p class="note">A bar is pale where part of the motion is unobservable.</p>',
    ]
    return render_page(f"Rigid bodies in {recording.title}", summarise_bodies(run), run, sections)


def summarise_bodies(run: Mapping[str, Any]) -> str:
    """Return the outcome in one or two sentences, from the content of `run.json`."""
    count = run["bodies"]
    subject = {0: "No rigid body moves", 1: "1 rigid body moves"}.get(count, f"{count} rigid bodies move")
    summary = f"{subject} in {run['input']['frames']:,} frames."
    return f"{summary} Non-rigid motion was detected." if run["non_rigid"] else summary


def _describe_trajectory(name: str, frame_indices: Indices, poses: Poses) -> tuple[str, str, float, float]:
    """The displacement and the rotation are relative to the first pose."""
    displacement_m = float(np.linalg.norm(poses[:, :3, 3] - poses[0, :3, 3], axis=1).max())
    rotation_rad = float(compute_rotation_angle(poses, poses[0]).max())
    return (
        name,
        f"{frame_indices[0]} to {frame_indices[-1]}",
        round(displacement_m, 3),
        round(rotation_rad, 3),
    )


def _render_timeline(
    recording: Recording,
    frames: Sequence[TrackingResult],
    world_from_camera: Poses,
    frame_indices: Mapping[BodyId, Indices],
) -> str:
    time_unit = "s" if recording.has_timestamps else "frame"
    speeds = np.linalg.norm(np.gradient(world_from_camera[:, :3, 3], recording.times, axis=0), axis=1)
    rows = []
    for body_id, indices in frame_indices.items():
        is_observable = np.array([body_id not in frames[index].unfixed for index in indices])
        rows.append(TimelineRow(f"body {body_id}", body_id - 1, indices, is_observable))
    return render_timeline_chart(recording.times, time_unit, f"camera speed (m/{time_unit})", speeds, rows)


def _draw_trajectories(
    recording: Recording,
    map_tiles: Iterable[FloatArray],
    world_from_camera: Poses,
    body_poses: Mapping[BodyId, Poses],
) -> Image.Image:
    level_from_camera = estimate_level_from_first_camera(recording)
    map_points = _sample_level_map(map_tiles, level_from_camera)
    level_from_world = level_from_camera @ invert_pose(world_from_camera[0])
    paths = [top_view.Polyline("camera", transform_points(level_from_world, world_from_camera[:, :3, 3]))]
    for body_id, poses in body_poses.items():
        palette_index = int(top_view.get_palette_indices(np.array(body_id - 1)))
        positions = transform_points(level_from_world, poses[:, :3, 3])
        paths.append(top_view.Polyline(str(body_id), positions, palette_index))

    path_points = np.concatenate([path.points for path in paths])
    nearby_points = _crop_around(map_points, path_points)
    # The trajectories are repeated, so that the view does not drop them as outliers.
    framed_points = [
        subsample_rows(nearby_points, 2000),
        path_points.repeat(500 // len(path_points) + 1, axis=0),
    ]
    view = top_view.fit_view(
        np.concatenate(framed_points), _POINT_SPACING_M, align_long_axis=False, elevation_rad=np.pi / 2
    )
    image = top_view.render_background(view, nearby_points)
    top_view.draw_polylines(image, view, paths)
    return image


def _sample_level_map(map_tiles: Iterable[FloatArray], level_from_camera: Pose) -> Points:
    reservoir = PointReservoir(_MAP_SAMPLE_COUNT)
    for tile in map_tiles:
        reservoir.add(transform_points(level_from_camera, tile[:, :3]).astype(np.float32))
    return reservoir.get_sample()


def _crop_around(map_points: Points, path_points: Points) -> Points:
    margin = max(_MIN_MARGIN_M, float(np.ptp(path_points, axis=0).max()) / 2)
    min_corner = path_points.min(axis=0) - 2 * margin
    max_corner = path_points.max(axis=0) + np.array([margin, 2 * margin, _HEADROOM_M])
    return map_points[((map_points > min_corner) & (map_points < max_corner)).all(axis=1)]
