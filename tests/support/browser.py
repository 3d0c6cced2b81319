"""Driving the editor's page in a real Chromium."""

import io
import time

import numpy as np
from PIL import Image
from playwright.sync_api import expect

from movesift.editor.picking import ViewCamera

PIXEL_RATIO = 0.5  # A quarter of the pixels, because they are rendered in software
RENDER_OPTIONS = f"/?fixedDpr={PIXEL_RATIO}"
# Software rendering would take most of a test's CPU time, so WebGL draws only for `count_pixels`. The page's
# frame callbacks still run continuously after any input, at a limited rate.
LAZY_RENDERING_SCRIPT = """
window.requestAnimationFrame = callback => setTimeout(() => callback(performance.now()), 100);
window.cancelAnimationFrame = clearTimeout;
window.isDrawingEnabled = false;
const prototype = WebGL2RenderingContext.prototype;
for (const name of ["clear", "drawArrays", "drawElements", "drawArraysInstanced", "drawElementsInstanced"]) {
    const draw = prototype[name];
    prototype[name] = function (...values) {
        if (window.isDrawingEnabled) draw.apply(this, values);
    };
}
"""
DRAW_FRAME_SCRIPT = """async () => {
    window.isDrawingEnabled = true;
    window.__viserMutable.requestRender();
    await new Promise(requestAnimationFrame);
    window.isDrawingEnabled = false;
}"""

expect.set_options(timeout=30_000)


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def select_option(tab, label, option):
    tab.get_by_label(label, exact=True).first.click()
    tab.get_by_role("option", name=option, exact=True).click()


def wait_for_frames(tab, frame_count):
    for _ in range(frame_count):
        tab.evaluate("new Promise(requestAnimationFrame)")


def wait_for_render(page, tab):
    """Wait until the tab has drawn all that the page has queued, which it does before it shows the status."""
    page.viewer.submit_task(lambda: None).result()  # A task may submit another.
    status = f"Marker {time.monotonic()}"
    page.viewer.submit_task(page.viewer.set_status, status)
    expect(tab.get_by_text(status)).to_be_visible()
    wait_for_frames(tab, 2)


def wait_for_node(tab, name):
    tab.wait_for_function("name => name in window.__viserSceneTree.getState()", arg=name, polling=100)


def select_tool(page, tab, tool, hint):
    select_option(tab, "Tool", tool)
    expect(tab.get_by_text(hint)).to_be_visible()
    wait_for_render(page, tab)


def get_canvas_size(camera):
    return np.array([camera.image_width, camera.image_height]) / PIXEL_RATIO


def project_to_pixel(page, point):
    """Return the pixel at which the last tab shows a point of the world frame."""
    camera = list(page.viewer.server.get_clients().values())[-1].camera
    world_from_local = page.editor.edit_stack.scans.profile.world_from_local
    view_camera = ViewCamera.from_camera_handle(camera)
    x, y, z = np.linalg.solve(
        view_camera.axes, np.linalg.solve(world_from_local, [*point, 1])[:3] - view_camera.position
    )
    return (np.array([x, y]) / z + 1) / 2 * get_canvas_size(camera)


def drag_mouse(tab, *pixels, release=True):
    tab.mouse.move(*pixels[0])
    wait_for_frames(tab, 2)
    tab.mouse.down()
    for position in pixels[1:]:
        tab.mouse.move(*position, steps=2)
        wait_for_frames(tab, 1)
    if release:
        tab.mouse.up()


def count_pixels(tab, colour, tolerance=30):
    """Return how many pixels of the scene have about this colour."""
    tab.evaluate(DRAW_FRAME_SCRIPT)
    screenshot = tab.screenshot(clip={"x": 0, "y": 0, "width": 880, "height": 800})
    pixels = np.asarray(Image.open(io.BytesIO(screenshot)).convert("RGB"), int)
    return int((np.abs(pixels - colour).max(axis=2) < tolerance).sum())
