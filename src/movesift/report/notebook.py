"""A result in a notebook: its summary and a picture, as HTML without scripts or global styles."""

import base64
from collections.abc import Mapping
from html import escape

import numpy as np

from movesift.geometry.points import select_spaced_indices, subsample_rows
from movesift.geometry.poses import invert_pose, transform_points
from movesift.report import top_view
from movesift.report.floor_plan import render_floor_plan
from movesift.report.page import encode_data_url
from movesift.runtime.arrays import BodyId, Points, Pose, Poses
from movesift.segmentation.pipeline import SegmentationState

_FRAME_COUNT = 20  # Whose moving points are drawn
_MAP_SAMPLE_COUNT = 400_000
_IMAGE_SIZE = (900, 560)
_MARGIN_M = 0.3  # Around the bodies
_POINT_SPACING_M = 0.012
_VIEW_FROM_CAMERA = np.diag([1.0, -1, -1, 1])  # z points to the viewer, so nearer points are darker.


def render_segmentation_html(summary: str, state: SegmentationState, map_sample: Points) -> str:
    """Return `summary` above the floor plan. `map_sample` is (N, 3), in the local frame."""
    frames = (
        state.point_labels[index] for index in select_spaced_indices(len(state.point_labels), _FRAME_COUNT)
    )
    moving_sample = np.concatenate([labels.points[labels.is_moving] for labels in frames])
    svg, _ = render_floor_plan(state, map_sample, moving_sample)
    # A notebook that is not trusted removes inline SVG, but shows an image.
    document = svg.replace("<svg ", '<svg xmlns="http://www.w3.org/2000/svg" font-family="sans-serif" ', 1)
    source = f"data:image/svg+xml;base64,{base64.b64encode(document.encode()).decode()}"
    return _render_output(summary, source, "Floor plan with the moving points and the tracks")


def render_bodies_html(
    summary: str,
    map_points: Points,
    world_from_camera: Pose,
    bodies: Mapping[BodyId, tuple[Poses, Points]],
) -> str:
    """Return `summary` above a view of the bodies at their last poses, along the axis of a camera.

    Args:
        map_points: (N, 3) of the static map, in the world frame.
        bodies: The poses of each body, and its (M, 3) points in the body frame.
    """
    view_from_world = _VIEW_FROM_CAMERA @ invert_pose(world_from_camera)
    background = transform_points(view_from_world, subsample_rows(map_points, _MAP_SAMPLE_COUNT))
    models, paths = [], []
    for body_id, (poses, points) in bodies.items():
        models.append(transform_points(view_from_world @ poses[-1], points))
        palette_index = int(top_view.get_palette_indices(np.array(body_id - 1)))
        paths.append(
            top_view.Polyline(str(body_id), transform_points(view_from_world, poses[:, :3, 3]), palette_index)
        )

    framed_points = np.concatenate(
        [*models, *(path.points for path in paths)] or [background, np.zeros((1, 3))]
    )
    low, high = np.quantile(framed_points[:, :2], [0.01, 0.99], axis=0)
    pixels_per_metre = np.min(_IMAGE_SIZE / (high - low + 2 * _MARGIN_M))
    image_from_view = pixels_per_metre * np.eye(3, 4) * [1, -1, 1, 0]
    image_from_view[:2, 3] = np.divide(_IMAGE_SIZE, 2) - image_from_view[:2, :2] @ (low + high) / 2
    point_size = int(np.clip(_POINT_SPACING_M * pixels_per_metre + 1, 1, 12))
    view = top_view.OrthographicView(image_from_view, _IMAGE_SIZE, point_size)
    image = top_view.render_background(view, background)
    for points, path in zip(models, paths, strict=True):
        image = top_view.overlay_points(
            image, view, points, np.full(len(points), path.palette_index, np.uint8)
        )
    top_view.draw_polylines(image, view, paths)
    return _render_output(summary, encode_data_url(image), "The bodies and their trajectories")


def _render_output(summary: str, image_source: str, description: str) -> str:
    return f'<pre>{escape(summary)}</pre><img alt="{description}" width="900" src="{image_source}">'
