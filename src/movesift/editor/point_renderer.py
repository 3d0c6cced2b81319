"""Drawing labelled clouds within a point budget."""

from enum import StrEnum
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np
import viser

from movesift.editor import colours
from movesift.editor.config import EditorConfig
from movesift.editor.level_of_detail import SamplingWeights, compute_sampling_density, select_rows_to_draw
from movesift.geometry.points import select_spaced_indices, subsample_rows
from movesift.runtime.arrays import BoolArray, Indices, IntArray, Points, Vector
from movesift.runtime.executors import WorkerPool

# The sizes of the samples from which the scene's bounds and the sampling density are estimated
_PROBE_FRAME_COUNT = 8
_BOUNDS_PROBE_POINT_COUNT = 3000
_DENSITY_PROBE_POINT_COUNT = 2000


class CloudSource(Protocol):
    """Labelled clouds in one coordinate frame, whose z axis points up."""

    def __len__(self) -> int: ...

    def get_cloud(self, index: int) -> tuple[Points, BoolArray]:
        """Return a frame's (N, 3) float32 points, and which of them are moving."""

    def get_sensor_position(self, index: int) -> Vector | None:
        """Return the sensor's position for a frame, or None if it is unknown."""

    def colour_points(self, index: int, rows: Indices, point_colours: colours.PointColours) -> IntArray:
        """Recolour the greys of a frame's `rows` in place. Return the track or body of each, or 0."""


class PointFilter(StrEnum):
    """Which class of points is drawn. The values are the labels in the UI."""

    BOTH = "Both"
    MOVING = "Moving"
    STATIC = "Static"

    def compute_mask(self, is_moving: BoolArray) -> BoolArray:
        """Return which points pass this filter."""
        return (
            np.ones_like(is_moving) if self is PointFilter.BOTH else is_moving == (self is PointFilter.MOVING)
        )


class CloudLayer(NamedTuple):
    """What one node of the scene draws."""

    node_name: str
    frame_indices: list[int]
    point_filter: PointFilter
    point_budget: int
    relative_point_size: float


class DisplayedPoints(NamedTuple):
    """The points that a layer has on the screen."""

    points: Points
    is_moving: BoolArray
    frame_indices: Indices
    object_ids: IntArray  # The track or the body, or 0


class CameraFocus(NamedTuple):
    """The point that a camera looks at, and its distance from it in metres."""

    target: Vector
    distance: float


class _FrameSample(NamedTuple):
    """The part of a frame that is drawn, before its labels are applied."""

    frame_index: int
    rows: Indices
    points: Points
    greys: colours.PointColours


class PointRenderer:
    """Samples, colours and sends the layers of a scene."""

    def __init__(
        self, scene: viser.SceneApi, source: CloudSource, workers: WorkerPool, config: EditorConfig
    ) -> None:
        self._scene = scene
        self._source = source
        self._workers = workers
        self._config = config
        self._samples: dict[str, list[_FrameSample]] = {}  # By node name
        self._handles: dict[str, viser.PointCloudHandle] = {}

        probes = [
            subsample_rows(source.get_cloud(index)[0], _BOUNDS_PROBE_POINT_COUNT)
            for index in select_spaced_indices(len(source), _PROBE_FRAME_COUNT)
        ]
        min_corner, max_corner = np.quantile(np.concatenate(probes), config.scene_quantiles, axis=0)
        self._height_range = min_corner[2], max_corner[2]
        self.scene_centre = (min_corner + max_corner) / 2
        self.scene_diagonal = float(np.linalg.norm(max_corner - min_corner)) or 1.0
        self.focus = CameraFocus(self.scene_centre, self.scene_diagonal)

    def has_layer(self, node_name: str) -> bool:
        """Return whether a layer is in the scene."""
        return node_name in self._samples

    def remove_layer(self, node_name: str) -> None:
        """Remove a layer, if it is in the scene."""
        if self._samples.pop(node_name, None) is not None:
            self._handles.pop(node_name).remove()

    def draw_layer(self, layer: CloudLayer, *, resample: bool) -> DisplayedPoints:
        """Add or replace a layer. Without `resample` it keeps its rows, unless its frames have changed."""
        samples = self._samples.get(layer.node_name, [])
        if resample := resample or [sample.frame_index for sample in samples] != layer.frame_indices:
            samples = self._samples[layer.node_name] = self._sample_frames(layer)
        frames = map(partial(self._apply_labels, layer.point_filter), samples)
        *columns, point_colours = map(np.concatenate, zip(*frames, strict=True))
        displayed = DisplayedPoints._make(columns)
        if (
            not resample
            and layer.point_filter is PointFilter.BOTH
            and len(self._handles[layer.node_name].points) == len(point_colours)
        ):
            self._handles[layer.node_name].colors = point_colours  # A fifth of the bytes
            return displayed
        self._handles[layer.node_name] = self._scene.add_point_cloud(
            layer.node_name,
            displayed.points,
            point_colours,
            point_size=layer.relative_point_size * self._estimate_point_spacing(len(displayed.points)),
            point_shape="circle",
            precision="float32",
            point_shading="flat",
        )
        return displayed

    def _estimate_point_spacing(self, point_count: int) -> float:
        """Return the spacing in metres that the points would have on a square as wide as the view."""
        view_width = min(self.scene_diagonal, 1.5 * self.focus.distance)
        return view_width / np.clip(1.2 * point_count**0.5, 300, 700)

    def _sample_frames(self, layer: CloudLayer) -> list[_FrameSample]:
        target, distance = self.focus
        falloff_distance = distance / self._config.falloffs_per_camera_distance
        weights = SamplingWeights(target, falloff_distance, self._config.moving_point_weight)
        density = self._estimate_density(layer, weights)

        def sample_frame(index: int) -> _FrameSample:
            points, is_moving = self._source.get_cloud(index)
            rows = select_rows_to_draw(points, is_moving, index, density, weights)
            points = points.take(rows, axis=0)
            return _FrameSample(
                index, rows, points, colours.shade_by_height(points[:, 2], *self._height_range)
            )

        return list(self._workers.map_frames("Level of detail", sample_frame, layer.frame_indices))

    def _estimate_density(self, layer: CloudLayer, weights: SamplingWeights) -> float:
        """Return the sampling density at which a layer meets its budget."""
        frame_count = len(layer.frame_indices)
        clouds = [
            self._source.get_cloud(layer.frame_indices[position])
            for position in select_spaced_indices(frame_count, _PROBE_FRAME_COUNT)
        ]
        points = np.concatenate([subsample_rows(points, _DENSITY_PROBE_POINT_COUNT) for points, _ in clouds])
        is_moving = np.concatenate([subsample_rows(mask, _DENSITY_PROBE_POINT_COUNT) for _, mask in clouds])
        is_shown = layer.point_filter.compute_mask(is_moving)
        total_count = np.mean([len(mask) for _, mask in clouds]) * frame_count
        shown_count = total_count * (is_shown.sum() + 1) / (len(is_shown) + 1)
        fraction = layer.point_budget / max(shown_count, 1) if is_shown.any() else 1
        return compute_sampling_density(points[is_shown], is_moving[is_shown], fraction, weights)

    def _apply_labels(
        self, point_filter: PointFilter, sample: _FrameSample
    ) -> tuple[Points, BoolArray, Indices, IntArray, colours.PointColours]:
        frame_index, rows, points, greys = sample
        is_moving = self._source.get_cloud(frame_index)[1].take(rows)
        if point_filter is not PointFilter.BOTH:
            is_shown = point_filter.compute_mask(is_moving)
            rows, points, greys, is_moving = (
                values.compress(is_shown, axis=0) for values in (rows, points, greys, is_moving)
            )
        point_colours = greys.copy()
        object_ids = self._source.colour_points(frame_index, rows, point_colours)
        return points, is_moving, np.full(len(rows), frame_index, np.int32), object_ids, point_colours
