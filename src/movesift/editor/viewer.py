"""What the pages of `segment` and `bodies` share: view controls, playback, the camera and the task queue."""

import threading
import time
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from enum import StrEnum
from functools import partial
from html import escape
from typing import Any, Protocol

import numpy as np
import viser

from movesift.core.recording import Recording
from movesift.editor import colours
from movesift.editor.browser_script import OVERLAY_NODE, enable_overlay
from movesift.editor.config import EditorConfig
from movesift.editor.picking import ScreenPosition, ViewCamera
from movesift.editor.point_renderer import (
    CameraFocus,
    CloudLayer,
    CloudSource,
    DisplayedPoints,
    PointFilter,
    PointRenderer,
)
from movesift.editor.server import LoopbackServer
from movesift.geometry.points import select_spaced_indices, subsample_rows
from movesift.runtime.arrays import Points, Vector
from movesift.runtime.errors import MovesiftError
from movesift.runtime.executors import ProgressCallback, WorkerPool

_POINT_BUDGETS = {"100 thousand": 100_000, "400 thousand": 400_000, "1.5 million": 1_500_000}
_POINTS_NODE = "/points"
_STATIC_MAP_NODE = "/map"

_FIELD_OF_VIEW_RAD = 0.9
_INITIAL_DISTANCE_DIAGONALS = 1.1
_NEAR_PLANE_DIAGONALS = 1 / 500
_FAR_PLANE_DIAGONALS = 60
_ELEVATION_COSINE, _ELEVATION_SINE = 0.85, 0.53
_DEFAULT_AZIMUTH_VECTOR = np.array([-0.75, -0.65])


class FrameMode(StrEnum):
    """Which frames are drawn. The values are the labels in the UI."""

    ALL = "All frames"
    SINGLE = "One frame"


class Page(Protocol):
    """The page of one result, as the `edit` command uses it."""

    viewer: Viewer

    @property
    def has_unsaved_edits(self) -> bool:
        """Whether `save_edits` would change the result directory."""

    def save_edits(self, progress: ProgressCallback | None) -> None:
        """Rewrite the result directory with the edits applied."""


class Viewer:
    """The view that all tabs share. Every change to the scene runs on one thread, through `submit_task`."""

    def __init__(
        self,
        server: LoopbackServer,
        source: CloudSource,
        workers: WorkerPool,
        recording: Recording,
        config: EditorConfig,
        tab_names: Sequence[str] = (),
    ) -> None:
        """The panel has a tab for each of `tab_names`, in `tabs`, and then `display_tab`."""
        self.server = server
        self.source = source
        self.config = config
        self.renderer = PointRenderer(server.scene, source, workers, config)
        self.on_redraw: Callable[[], None] = lambda: None
        self.displayed_points = DisplayedPoints(
            np.empty((0, 3), np.float32), np.empty(0, bool), np.empty(0, int), np.empty(0, int)
        )
        self._task_queue = ThreadPoolExecutor(1)
        self._overlays: dict[str, viser.PointCloudHandle] = {}
        self._closed = threading.Event()
        self._is_redraw_pending = False
        self._resample_deadline = np.inf  # On the monotonic clock
        self._set_initial_camera()

        server.gui.set_panel_label("movesift")
        server.gui.add_html(colours.render_paragraph(f"<b>{escape(recording.title)}</b>"))
        self.status_label = server.gui.add_html("")
        self._add_frame_controls(server.gui)
        tab_group = server.gui.add_tab_group()
        self.tabs = {name: tab_group.add_tab(name) for name in tab_names}
        self.display_tab = tab_group.add_tab("Display")
        with self.display_tab:
            self._add_display_controls(server.gui)
        enable_overlay(server)
        server.on_client_connect(self._on_client_connect)
        frame_period_s = _compute_frame_period(recording, config)
        threading.Thread(target=self._run_timer, args=[frame_period_s], daemon=True).start()

    @property
    def frame_mode(self) -> FrameMode:
        """The selected mode."""
        return FrameMode(self._frame_mode_dropdown.value)

    @frame_mode.setter
    def frame_mode(self, mode: FrameMode) -> None:
        self._frame_mode_dropdown.value = mode.value

    @property
    def frame_index(self) -> int:
        """The position of the frame slider."""
        return int(self._frame_slider.value)

    @frame_index.setter
    def frame_index(self, index: int) -> None:
        self._frame_slider.value = index

    def submit_task(self, task: Callable[..., Any], *arguments: Any) -> Future[None]:
        """Queue a call. If it fails, the error is shown in the status line."""
        return self._task_queue.submit(self._run_task, partial(task, *arguments))

    def make_handler(self, task: Callable[..., Any], *arguments: Any) -> Callable[[Any], Any]:
        """Return a GUI callback that queues a call. A button group appends the pressed button's label."""

        async def handle_event(event: Any) -> None:  # viser runs coroutines in the order of their events.
            labels = [event.target.value] if isinstance(event.target, viser.GuiButtonGroupHandle) else []
            self.submit_task(task, *arguments, *labels)

        return handle_event

    def set_status(self, text: str) -> None:
        """Show plain text in the status line, at the top of the panel."""
        self.status_label.content = colours.render_paragraph(escape(text))

    def close(self) -> None:
        """Stop playback, and wait for the queued tasks."""
        if not self._closed.is_set():
            self._closed.set()
            self._task_queue.submit(lambda: None).result()  # A queued task may submit another.
        self._task_queue.shutdown()

    def redraw_points(self, *, resample: bool = True) -> None:
        """Send the points again. Without `resample`, they are the same points in their current colours."""
        self._is_redraw_pending = False
        is_single_frame = self.frame_mode is FrameMode.SINGLE
        overlay_indices = select_spaced_indices(len(self.source), self.config.max_overlay_frame_count)
        layer = CloudLayer(
            node_name=_POINTS_NODE,
            frame_indices=[self.frame_index] if is_single_frame else overlay_indices,
            point_filter=PointFilter(self._point_filter_dropdown.value),
            point_budget=_POINT_BUDGETS[self._point_budget_dropdown.value],
            relative_point_size=self._point_size_slider.value,
        )
        self.displayed_points = self.renderer.draw_layer(layer, resample=resample)

        # The static map is sent when it is switched on and after an edit, but not for each frame of playback.
        self._static_map_checkbox.disabled = not is_single_frame
        if not (is_single_frame and self._static_map_checkbox.value):
            self.renderer.remove_layer(_STATIC_MAP_NODE)
        elif not (resample and self.renderer.has_layer(_STATIC_MAP_NODE)):
            map_layer = layer._replace(
                node_name=_STATIC_MAP_NODE, frame_indices=overlay_indices, point_filter=PointFilter.STATIC
            )
            self.renderer.draw_layer(map_layer, resample=False)
        self.on_redraw()

    def pick_displayed_point(self, camera: ViewCamera, position: ScreenPosition) -> int | None:
        """Return the index in `displayed_points` of the point at a screen position, or None."""
        return camera.pick_point(self.displayed_points.points, position, self.config.pick_angles_rad)

    def draw_overlay_points(
        self, name: str, points: Points, colour: colours.Colour, camera_distance: float | None = None
    ) -> None:
        """Add or replace (N, 3) points over the scene, sized for `camera_distance` or the current one."""
        if not len(points):
            self.remove_overlay(name)
            return
        size = (camera_distance or self.renderer.focus.distance) * self.config.overlay_point_size_rad
        self._overlays[name] = self.server.scene.add_point_cloud(
            f"{OVERLAY_NODE}/{name}",
            subsample_rows(points, self.config.max_overlay_point_count),
            colour,
            point_size=size,
            point_shape="diamond",
            precision="float32",
            point_shading="flat",
        )

    def remove_overlay(self, name: str) -> None:
        """Remove the points that `draw_overlay_points` drew under `name`, if there are any."""
        if handle := self._overlays.pop(name, None):
            handle.remove()

    def focus_camera(self, target: Vector, distance: float) -> None:
        """Point every tab's camera at `target`, from `distance` metres away."""
        for client in self.server.get_clients().values():
            with client.atomic():
                client.camera.position = target + distance * self._get_camera_offset(target, self.frame_index)
                client.camera.look_at = target

    def _get_camera_offset(self, target: Vector, frame_index: int) -> Vector:
        """Return a unit vector from `target` to above the sensor, from where its measured side is visible."""
        sensor_position = self.source.get_sensor_position(frame_index)
        horizontal = _DEFAULT_AZIMUTH_VECTOR if sensor_position is None else (sensor_position - target)[:2]
        return np.append(
            _ELEVATION_COSINE * horizontal / (np.linalg.norm(horizontal) + 1e-9), _ELEVATION_SINE
        )

    def _set_initial_camera(self) -> None:
        centre, diagonal = self.renderer.scene_centre, self.renderer.scene_diagonal
        camera = self.server.initial_camera
        camera.look_at = centre
        camera.up = (0, 0, 1)
        camera.position = centre + _INITIAL_DISTANCE_DIAGONALS * diagonal * self._get_camera_offset(centre, 0)
        camera.fov = _FIELD_OF_VIEW_RAD
        camera.near = _NEAR_PLANE_DIAGONALS * diagonal
        camera.far = _FAR_PLANE_DIAGONALS * diagonal

    def _add_frame_controls(self, gui: viser.GuiApi) -> None:
        # `Any`, because mypy takes the `value` of a viser handle to be read-only.
        self._frame_mode_dropdown: Any = gui.add_dropdown("Show", list(map(str, FrameMode)))
        self._frame_slider: Any = gui.add_slider("Frame", 0, len(self.source) - 1, 1, 0)
        self._play_checkbox = gui.add_checkbox("Play", False)
        self._frame_mode_dropdown.on_update(self._request_redraw)
        self._frame_slider.on_update(self._on_playback_update)
        self._play_checkbox.on_update(self._on_playback_update)

    def _add_display_controls(self, gui: viser.GuiApi) -> None:
        self._point_filter_dropdown = gui.add_dropdown("Points", list(map(str, PointFilter)))
        self._static_map_checkbox = gui.add_checkbox(
            "Static map", False, hint="Add the static points of all frames to a single frame"
        )
        self._point_size_slider = gui.add_slider("Point size", 0.2, 4.0, 0.1, 1.0)
        self._point_budget_dropdown = gui.add_dropdown(
            "Point budget", list(_POINT_BUDGETS), initial_value="400 thousand"
        )
        for control in (
            self._point_filter_dropdown,
            self._static_map_checkbox,
            self._point_size_slider,
            self._point_budget_dropdown,
        ):
            control.on_update(self._request_redraw)

    async def _request_redraw(self, _: object = None) -> None:
        if not self._is_redraw_pending:
            self._is_redraw_pending = True
            self.submit_task(self.redraw_points)

    async def _on_playback_update(self, event: viser.GuiEvent[Any]) -> None:
        if event.client:  # The user made the change, not the program.
            self.frame_mode = FrameMode.SINGLE
        await self._request_redraw()

    async def _on_client_connect(self, client: viser.ClientHandle) -> None:
        client.camera.on_update(self._on_camera_update)

    async def _on_camera_update(self, camera: viser.CameraHandle) -> None:
        old = self.renderer.focus
        new = CameraFocus(camera.look_at, float(np.linalg.norm(camera.position - camera.look_at)))
        min_ratio, max_ratio = self.config.zoom_ratio_range
        has_panned = (
            np.linalg.norm(new.target - old.target) > self.config.max_target_shift_fraction * old.distance
        )
        if has_panned or not min_ratio < new.distance / old.distance < max_ratio:
            self.renderer.focus = new
            self._resample_deadline = time.monotonic() + self.config.camera_debounce_s

    def _run_timer(self, period_s: float) -> None:
        """Advance playback, and resample once the camera has stopped."""
        while not self._closed.wait(period_s):
            with suppress(RuntimeError):  # The task queue may have been shut down meanwhile.
                if self._play_checkbox.value and not self._is_redraw_pending:
                    self.frame_index = (self.frame_index + 1) % len(self.source)
                elif time.monotonic() > self._resample_deadline:
                    self._resample_deadline = np.inf
                    self.submit_task(self.redraw_points)

    def _run_task(self, task: Callable[[], Any]) -> None:
        try:
            task()
        except (MovesiftError, OSError) as error:
            self.set_status(str(error))
        except Exception:
            traceback.print_exc()
            self.set_status("Internal error. The traceback is in the terminal.")
        self.server.flush()


def _compute_frame_period(recording: Recording, config: EditorConfig) -> float:
    if not recording.has_timestamps:
        return config.default_frame_period_s
    return float(np.clip(np.median(np.diff(recording.times)), *config.frame_period_range_s))
