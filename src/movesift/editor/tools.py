"""The mouse tools, each of which converts a gesture to an edit."""

from collections.abc import Callable
from enum import StrEnum
from typing import Any, cast

import numpy as np
import viser

from movesift.api.editor import Editor
from movesift.editor import colours
from movesift.editor.count_tool import CountTool
from movesift.editor.picking import ScreenPosition, ViewCamera
from movesift.editor.shapes import SurfaceView, add_lines, add_mesh, path_to_segments
from movesift.editor.track_tools import TrackTools
from movesift.editor.viewer import Viewer
from movesift.geometry.poses import rotate_vectors, transform_points
from movesift.runtime.arrays import Points, Vector
from movesift.segmentation.editing.deformation import SurfacePatch
from movesift.segmentation.editing.edits import Bend, Brush, Edit, Lasso, Point, RegionLabel
from movesift.segmentation.editing.label_store import find_relabelled_rows


class Tool(StrEnum):
    """What the left mouse button does. The values are the labels in the UI."""

    NAVIGATE = "Navigate"
    BEND = "Bend the surface"
    BRUSH = "Brush"
    BOX = "Box"
    LASSO = "Lasso"
    FLIP = "Flip a track"
    SPLIT = "Split a track"
    MERGE = "Merge tracks"
    DELETE = "Delete a track"
    COUNT = "Count at a line"


class FrameScope(StrEnum):
    """Which frames an edit applies to. The values are the labels in the UI."""

    ALL = "All frames"
    CURRENT = "This frame"
    RANGE = "Frame range"


_STROKE_TOOLS = (Tool.BRUSH, Tool.BOX, Tool.LASSO)
_HINTS = {
    Tool.NAVIGATE: "Drag to rotate, right-drag to pan, and scroll to zoom. Choose a tool to correct labels.",
    Tool.BEND: "Drag the surface near its silhouette. The magenta points will change their label.",
    Tool.BRUSH: "Drag over the points to label. Right-drag to pan, and scroll to zoom.",
    Tool.BOX: "Drag a rectangle to label all points inside it, at any distance.",
    Tool.LASSO: "Draw an outline to label all points inside it, at any distance.",
    Tool.FLIP: "Click a moving object to label its whole track static. Click again to restore it.",
    Tool.SPLIT: "Click a track in the frame from which it is another object.",
    Tool.MERGE: "Click the track whose number remains, and then the track that joins it.",
    Tool.DELETE: "Click a track to remove it. Its points become static.",
    Tool.COUNT: "Click both ends of a line. Forward is from left to right, looking along it.",
}
_REGION_LABELS: dict[str, RegionLabel] = {"Static": "static", "Moving": "moving", "Locked": "keep"}
_BEND_OVERLAY_NAME = "bend_points"
_BACKDROP_RADIUS_DIAGONALS = 25  # Inside the camera's far plane
_OUTLINE_DEPTH_DIAGONALS = 0.01  # Just beyond the camera's near plane


class ToolPanel:
    """The tool controls, and the state of the current gesture. Scene coordinates are in the local frame."""

    def __init__(
        self, viewer: Viewer, editor: Editor, surface: SurfaceView, apply_edit: Callable[[Edit], None]
    ) -> None:
        self._viewer = viewer
        self._edit_stack = edit_stack = editor.edit_stack
        self._surface = surface
        self._apply_edit = apply_edit
        self._config = viewer.config
        self._scene = viewer.server.scene
        self._profile = edit_stack.scans.profile
        self._max_bend_length = edit_stack.config.max_bend_length_cells * self._profile.cell_size

        self._stroke_positions: list[ScreenPosition] = []
        self._brush_centres: list[Vector] = []
        self._bend_start: Point = (0, 0, 0)  # In the world frame
        self._bend_patch: SurfacePatch | None = None
        self._backdrop: viser.IcosphereHandle | None = None
        self._preview_nodes: set[str] = set()

        self._latest_drag_event: object = None
        self._track_tools = track_tools = TrackTools(viewer, edit_stack, apply_edit)
        self._count_tool = CountTool(viewer, editor)
        self._click_handlers: dict[Tool, Callable[..., None]] = {
            Tool.FLIP: track_tools.flip_track,
            Tool.SPLIT: track_tools.split_track,
            Tool.MERGE: track_tools.merge_tracks,
            Tool.DELETE: track_tools.delete_track,
            Tool.COUNT: self._count_tool.add_point,
        }

        self._add_controls(viewer.server.gui)
        self._scene.on_click()(cast(Any, self._on_click))
        self._update_controls()

    @property
    def tool(self) -> Tool:
        """The selected tool."""
        return Tool(self.tool_dropdown.value)

    def _add_controls(self, gui: viser.GuiApi) -> None:
        cell_size = self._profile.cell_size
        step = 10.0 ** np.floor(np.log10(cell_size))
        max_radius = step * (self._max_bend_length // step)
        default_radius = step * round(self._config.default_radius_cells * cell_size / step)
        last_frame = len(self._edit_stack.label_store) - 1

        self.tool_dropdown = gui.add_dropdown("Tool", list(map(str, Tool)))
        self._hint_label = gui.add_html("")
        self._label_dropdown = gui.add_dropdown("Mark as", list(_REGION_LABELS))
        self._brush_radius_slider, self._bend_radius_slider = (
            gui.add_slider(label, 2 * step, max_radius, step, default_radius)
            for label in ("Brush radius (m)", "Bend radius (m)")
        )
        self._spare_ground_checkbox = gui.add_checkbox("Exclude ground", False)
        self._scope_dropdown = gui.add_dropdown("Applies to", list(map(str, FrameScope)))
        self._range_slider = gui.add_multi_slider("Frames", 0, last_frame, 1, (0, last_frame))
        for control in (self.tool_dropdown, self._scope_dropdown):
            control.on_update(self._viewer.make_handler(self._update_controls))

    def _update_controls(self) -> None:
        """Show the selected tool's controls, and route drags to it."""
        tool = self.tool
        self._hint_label.content = colours.render_paragraph(_HINTS[tool])
        self._label_dropdown.visible = self._spare_ground_checkbox.visible = tool in _STROKE_TOOLS
        self._brush_radius_slider.visible = tool is Tool.BRUSH
        self._bend_radius_slider.visible = tool is Tool.BEND
        self._track_tools.cancel_merge()
        self._count_tool.cancel_line()
        self._scope_dropdown.visible = is_edit = tool not in (Tool.NAVIGATE, Tool.COUNT)
        self._range_slider.visible = is_edit and self._scope_dropdown.value == FrameScope.RANGE
        self._surface.set_drag_handler(self._on_drag if tool is Tool.BEND else None)
        if self._backdrop:
            self._backdrop.remove()
        self._backdrop = self._add_backdrop() if tool in _STROKE_TOOLS else None

    def _add_backdrop(self) -> viser.IcosphereHandle:
        """viser reports drags only on meshes, so an invisible sphere around the scene receives strokes."""
        backdrop = self._scene.add_icosphere(
            "/backdrop",
            _BACKDROP_RADIUS_DIAGONALS * self._viewer.renderer.scene_diagonal,
            subdivisions=1,
            opacity=0,
            side="back",
            position=self._viewer.renderer.scene_centre,
            cast_shadow=False,
            receive_shadow=False,
        )
        backdrop.on_drag(self._on_drag)
        return backdrop

    def _get_time_range(self) -> tuple[float, float] | None:
        match FrameScope(self._scope_dropdown.value):
            case FrameScope.ALL:
                return None
            case FrameScope.CURRENT:
                first = last = self._viewer.frame_index
            case FrameScope.RANGE:
                first, last = self._range_slider.value
        times = self._edit_stack.scans.recording.times
        return float(times[first]), float(times[last])

    def _transform_to_world(self, points: Points) -> Any:
        """Return (N, 3) points, which the edits accept in place of tuples."""
        return transform_points(self._profile.world_from_local, np.atleast_2d(points))

    async def _on_drag(self, event: viser.SceneNodeDragEvent[Any]) -> None:
        if self.tool is Tool.BEND:
            self._latest_drag_event = event
            self._viewer.submit_task(self._update_bend, event)
        else:
            camera = ViewCamera.from_camera_handle(event.client.camera)
            self._viewer.submit_task(self._update_stroke, event, camera)

    async def _on_click(self, event: viser.SceneClickEvent) -> None:
        camera = ViewCamera.from_camera_handle(event.client.camera)
        if handler := self._click_handlers.get(self.tool):
            self._viewer.submit_task(handler, camera, event.screen_pos, self._get_time_range())
        elif self.tool is Tool.BRUSH:
            self._viewer.submit_task(self._add_brush_sphere, camera, event.screen_pos)
            self._viewer.submit_task(self._finish_stroke, camera)

    def _update_bend(self, event: viser.SceneNodeDragEvent[Any]) -> None:
        start = np.array(event.start_position)
        if event.phase == "start":
            self._bend_start = tuple(self._transform_to_world(start)[0].tolist())
            self._bend_patch = self._edit_stack.get_surface_patch(
                self._bend_start, self._bend_radius_slider.value
            )
        if not (patch := self._bend_patch):
            return
        shift = event.end_position - start
        shift *= min(
            1, self._config.max_drag_fraction * self._max_bend_length / (np.linalg.norm(shift) + 1e-9)
        )
        world_shift = cast(Any, rotate_vectors(self._profile.world_from_local, shift[None])[0])
        bend = Bend(self._bend_start, patch.radius, world_shift, times=self._get_time_range())
        if event.phase == "end":
            self._bend_patch = None
            self._clear_previews()
            self._apply_edit(bend)
        elif (
            event is self._latest_drag_event
        ):  # A preview is slower than the events, so the rest are dropped.
            self._preview_bent_surface(patch, shift)
            self._preview_bent_points(bend)

    def _preview_bent_points(self, bend: Bend) -> None:
        if (plan := self._edit_stack.plan_bend(bend)) is None:
            return
        points = [np.empty((0, 3), np.float32)]
        for change in plan.changes:
            frame = self._edit_stack.label_store[change.frame_index]
            points.append(frame.points[find_relabelled_rows(change, frame.flags[change.rows])])
        self._viewer.draw_overlay_points(_BEND_OVERLAY_NAME, np.concatenate(points), colours.SELECTION_COLOUR)
        self._viewer.set_status(f"Release to make {sum(map(len, points)):,} points {plan.label}.")

    def _preview_bent_surface(self, patch: SurfacePatch, shift: Vector) -> None:
        mesh = patch.deform_mesh(shift)
        is_displaced = (patch.compute_displacement_weights(shift)[mesh.faces] > 0).any(axis=1)
        displaced_mesh = mesh._replace(faces=mesh.faces[is_displaced])
        add_mesh(self._scene, self._register_preview("bend"), displaced_mesh, colours.PREVIEW_COLOUR, 0.6)

    def _update_stroke(self, event: viser.SceneNodeDragEvent[Any], camera: ViewCamera) -> None:
        if event.phase == "start":
            self._stroke_positions = [event.start_screen_pos]
            self._brush_centres = []
        if not self._stroke_positions:
            return
        previous, current = np.array(self._stroke_positions[-1]), event.end_screen_pos
        self._stroke_positions.append(current)
        if self.tool is Tool.BRUSH:
            step_count = int(np.linalg.norm(current - previous) / self._config.brush_step_screen_fraction) + 2
            for position in np.linspace(previous, current, step_count):
                self._add_brush_sphere(camera, position)
        else:
            outline = self._compute_outline(camera)
            segments = path_to_segments(np.vstack([outline, outline[:1]]))
            add_lines(self._scene, self._register_preview("outline"), segments, colours.LINE_COLOUR)
        if event.phase == "end":
            self._finish_stroke(camera)

    def _add_brush_sphere(self, camera: ViewCamera, position: ScreenPosition) -> None:
        if (index := self._viewer.pick_displayed_point(camera, position)) is None:
            return
        centre = self._viewer.displayed_points.points[index]
        radius = self._brush_radius_slider.value
        min_spacing = radius / self._config.brush_spheres_per_radius
        if self._brush_centres and np.linalg.norm(centre - self._brush_centres[-1]) < min_spacing:
            return
        self._brush_centres.append(centre)
        self._scene.add_icosphere(
            self._register_preview(f"brush_{len(self._brush_centres)}"),
            radius,
            colours.PREVIEW_COLOUR,
            subdivisions=2,
            opacity=0.3,
            position=centre,
            cast_shadow=False,
        )

    def _compute_outline(self, camera: ViewCamera) -> Points:
        """Return the stroke, or its rectangle for the box tool, as a polygon in front of the camera."""
        positions = self._stroke_positions
        if not positions:
            return np.empty((0, 3))
        if self.tool is Tool.BOX:
            (left, top), (right, bottom) = positions[0], positions[-1]
            positions = [(left, top), (right, top), (right, bottom), (left, bottom)]
        depth = _OUTLINE_DEPTH_DIAGONALS * self._viewer.renderer.scene_diagonal
        return camera.position + camera.compute_rays(positions) * depth

    def _finish_stroke(self, camera: ViewCamera) -> None:
        label = _REGION_LABELS[self._label_dropdown.value]
        options: Any = {"spare_ground": self._spare_ground_checkbox.value, "times": self._get_time_range()}
        brush_centres = self._brush_centres
        outline = self._compute_outline(camera)
        self._stroke_positions = []
        self._brush_centres = []
        self._clear_previews()
        if brush_centres:
            path = self._transform_to_world(np.array(brush_centres))
            self._apply_edit(Brush(path, self._brush_radius_slider.value, label, **options))
        elif self.tool is not Tool.BRUSH and len(outline) > 2:
            viewpoint = self._transform_to_world(camera.position)[0]
            self._apply_edit(Lasso(viewpoint, self._transform_to_world(outline), label, **options))
        else:
            self._viewer.set_status("There is no point under that stroke.")

    def _register_preview(self, suffix: str) -> str:
        """Return the name for a scene node that `_clear_previews` will remove."""
        node_name = f"/preview_{suffix}"
        self._preview_nodes.add(node_name)
        return node_name

    def _clear_previews(self) -> None:
        self._viewer.remove_overlay(_BEND_OVERLAY_NAME)
        while self._preview_nodes:
            self._scene.remove_by_name(self._preview_nodes.pop())
