"""Scripts in the page, for what viser lacks: pointer events, overlays and double-click protection."""

import json
from collections.abc import Callable, Sequence
from typing import Any

import viser
from viser._messages import RunJavascriptMessage

from movesift.editor.picking import ScreenPosition, ViewCamera

OVERLAY_NODE = "/overlay"  # Its children are drawn on top of the points, whatever their depth.

_POLL_PERIOD_MS = 60
_DOUBLE_CLICK_INTERVAL_MS = 400

# A node's object is created after its message, and again when it changes, so overlays are polled.
_OVERLAY_SCRIPT = """
clearInterval(window.overlayTimer);
const getRoot = () => window.__viserMutable?.nodeRefFromName[options.node];
window.overlayTimer = setInterval(() => getRoot()?.traverse(object => {
  if (!object.material?.depthTest) return;
  object.material.depthTest = false;
  object.material.transparent = true;
  object.renderOrder = 1;
  window.__viserMutable.requestRender();
}), options.periodMs);
"""
_POINTER_SCRIPT = """
let position = null;
document.onpointermove = event => {
  const canvas = window.__viserMutable?.canvas;
  if (!canvas || event.buttons) return;
  const { left, top, width, height } = canvas.getBoundingClientRect();
  const isOverCanvas = event.target.contains(canvas);
  position = isOverCanvas ? [(event.clientX - left) / width, (event.clientY - top) / height] : [-1, -1];
};
clearInterval(window.pointerTimer);
window.pointerTimer = setInterval(() => {
  const message = { type: "GuiUpdateMessage", uuid: options.uuid, updates: { value: position } };
  if (position) window.__viserMutable.sendMessage(message);
  position = null;
}, options.periodMs);
"""
_DOUBLE_CLICK_SCRIPT = """
let previousTime = -Infinity;
document.removeEventListener("click", window.clickFilter, true);
window.clickFilter = event => {
  if (!options.labels.includes(event.target.closest("button")?.textContent)) return;
  if (event.detail > 1 || event.timeStamp - previousTime < options.intervalMs) event.stopPropagation();
  else previousTime = event.timeStamp;
};
document.addEventListener("click", window.clickFilter, true);
"""


def enable_overlay(server: viser.ViserServer) -> None:
    """Add `OVERLAY_NODE` to the scene."""
    server.scene.add_frame(OVERLAY_NODE, show_axes=False)
    _run_script(server, _OVERLAY_SCRIPT, node=OVERLAY_NODE, periodMs=_POLL_PERIOD_MS)


def report_pointer_moves(
    server: viser.ViserServer, handler: Callable[[ViewCamera, ScreenPosition | None], None]
) -> None:
    """Call `handler` when the pointer moves with no button down. Its position is None outside the scene."""
    control = server.gui.add_vector2("Pointer", (-1.0, -1.0), visible=False)

    async def handle_update(event: viser.GuiEvent[Any]) -> None:
        if event.client:
            position = control.value if min(control.value) >= 0 else None
            handler(ViewCamera.from_camera_handle(event.client.camera), position)

    control.on_update(handle_update)
    _run_script(server, _POINTER_SCRIPT, uuid=control._impl.uuid, periodMs=_POLL_PERIOD_MS)


def ignore_double_clicks(server: viser.ViserServer, button_labels: Sequence[str]) -> None:
    """Make a double click on any of these buttons count as one click."""
    _run_script(server, _DOUBLE_CLICK_SCRIPT, labels=button_labels, intervalMs=_DOUBLE_CLICK_INTERVAL_MS)


def _run_script(server: viser.ViserServer, source: str, **options: object) -> None:
    """The script runs in every tab, and again when one reconnects."""
    message = RunJavascriptMessage(f"const options = {json.dumps(options)};{source}")
    server._websock_server.queue_message(message)
