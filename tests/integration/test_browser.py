"""The editor's page in a real Chromium, with real mouse events; and its server's origin check."""

import json
import signal
import subprocess
import sys
from functools import partial
from http.client import HTTPConnection

import numpy as np
import pytest
import viser
from playwright.sync_api import expect
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from movesift import Brush, edit, find_bodies, load, load_result, segment, simulate
from movesift.editor.server import LoopbackServer
from movesift.editor.serving import serve_editor
from movesift.simulation.depth_camera import DepthCamera
from movesift.simulation.indoor_scenes import build_tabletop_scene
from tests.support.browser import (
    LAZY_RENDERING_SCRIPT,
    RENDER_OPTIONS,
    count_pixels,
    drag_mouse,
    project_to_pixel,
    select_option,
    select_tool,
    wait_for_node,
    wait_until,
)


@pytest.fixture
def result_directory(tmp_path):
    simulate("bridge", frames=12, points=2500).save(tmp_path / "<b>scan")
    segment(load(tmp_path / "<b>scan" / "input")).save(tmp_path / "out")
    return tmp_path / "out"


@pytest.fixture
def tab_factory(browser):
    """A function that opens a page in a new tab. No tab may request anything from another host."""
    context = browser.new_context(viewport={"width": 1280, "height": 800}, reduced_motion="reduce")
    context.add_init_script(LAZY_RENDERING_SCRIPT)
    requested_urls = []
    context.on("request", lambda request: requested_urls.append(request.url))

    def open_tab(page):
        tab = context.new_page()
        client_count = len(page.viewer.server.get_clients())
        tab.goto(page.viewer.server.url + RENDER_OPTIONS)
        expect(tab.get_by_role("tab", name="Display")).to_be_visible()
        wait_until(lambda: len(page.viewer.server.get_clients()) > client_count)
        return tab

    yield open_tab
    context.close()
    assert all(url.startswith(("http://127.0.0.1:", "blob:", "data:")) for url in requested_urls)


def save_and_load_moving_mask(tab, result_directory):
    tab.get_by_role("button", name="Save").click()
    expect(tab.get_by_text("All edits are saved.")).to_be_visible()
    return np.concatenate(list(load_result(result_directory).moving))


def test_bend_brush_undo_and_reload(tab_factory, result_directory):
    unedited_mask = np.concatenate(list(load_result(result_directory).moving))
    recording = load(result_directory.parent / "<b>scan" / "input")
    points = np.concatenate([frame.points for frame in recording])
    head = points[unedited_mask & (points[:, 0] < -1.5) & (points[:, 2] > 1.5)].mean(axis=0)
    with serve_editor(result_directory) as page:
        tab = tab_factory(page)
        expect(tab.get_by_text("<b>scan/input")).to_be_visible()
        select_tool(page, tab, "Bend the surface", "Drag the surface near")
        vertices = load_result(result_directory).surface().vertices
        head_vertices = vertices[np.linalg.norm(vertices - head, axis=1) < 0.4]
        top = head_vertices[head_vertices[:, 2].argmax()] - (0, 0, 0.03)
        drag_mouse(tab, project_to_pixel(page, top), project_to_pixel(page, top - (0, 0, 0.6)))
        expect(tab.get_by_text("1. Bend:")).to_be_visible()
        assert json.loads((result_directory / "edits.json").read_text())["edits"][0]["tool"] == "bend"
        bent_mask = save_and_load_moving_mask(tab, result_directory)
        assert (bent_mask != unedited_mask).sum() == page.editor.changed[0] > 0
        assert np.linalg.norm(points[bent_mask != unedited_mask] - top, axis=1).max() < 1

        select_tool(page, tab, "Brush", "Drag over the points")
        select_option(tab, "Mark as", "Moving")
        drag_mouse(
            tab, project_to_pixel(page, (0.2, -1.575, 0.6)), project_to_pixel(page, (0.2, -1.575, 1.4))
        )
        expect(tab.get_by_text("2. Brush:")).to_be_visible()
        brushed_mask = save_and_load_moving_mask(tab, result_directory)
        assert brushed_mask[np.linalg.norm(points - (0.2, -1.575, 1), axis=1) < 0.15].all()

        tab.get_by_role("button", name="Undo").click()
        expect(tab.get_by_text("2. Brush")).to_be_hidden()
        np.testing.assert_array_equal(save_and_load_moving_mask(tab, result_directory), bent_mask)
        tab.reload()
        expect(tab.get_by_text("1. Bend:")).to_be_visible()
        tab.close()

    with serve_editor(result_directory) as page:
        tab = tab_factory(page)
        tab.get_by_role("button", name="Redo").click()
        expect(tab.get_by_text("2. Brush:")).to_be_visible()
        np.testing.assert_array_equal(save_and_load_moving_mask(tab, result_directory), brushed_mask)


def test_box_and_flip_appear_in_a_second_tab(tab_factory, result_directory):
    with serve_editor(result_directory) as page:
        second_tab, tab = tab_factory(page), tab_factory(page)
        select_tool(page, tab, "Box", "Drag a rectangle")
        select_option(tab, "Applies to", "This frame")
        drag_mouse(tab, (60, 180), (800, 760))
        expect(second_tab.get_by_text("1. Box:")).to_be_visible()
        moving = page.editor.result().moving
        assert [i for i in range(12) if (moving[i] != load_result(result_directory).moving[i]).any()] == [0]

        select_tool(page, tab, "Flip a track", "Click a moving object")
        select_option(tab, "Applies to", "All frames")
        tab.get_by_role("tab", name="Display").click()
        select_option(tab, "Points", "Moving")
        wait_until(lambda: page.viewer.displayed_points.is_moving.all())
        tab.mouse.click(*project_to_pixel(page, page.editor.result().recording[9].points[moving[9]][0]))
        expect(second_tab.get_by_text("2. Flip:")).to_be_visible()
        assert page.editor.changed[1] > 300


def test_bodies_page_plays_frames_with_ids_axes_and_paths_on_top(tab_factory, tmp_path):
    DepthCamera((160, 120)).record_scene(build_tabletop_scene(speed=2), 25).save(tmp_path / "shot")
    find_bodies(load(tmp_path / "shot" / "input")).save(tmp_path / "out")
    with serve_editor(tmp_path / "out") as page:
        tab = tab_factory(page)
        expect(tab.get_by_text("body 2")).to_be_visible()
        tab.get_by_label("Play").click()
        wait_until(
            lambda: (
                page.viewer.displayed_points.frame_indices[0] > 10
                and page.viewer.displayed_points.is_moving.any()
            )
        )
        tab.get_by_label("Play").click()
        wait_for_node(tab, "/body_ids/2")
        # The axes start inside the bodies, and only they are pure red or blue.
        wait_until(lambda: min(count_pixels(tab, colour, 90) for colour in ((255, 0, 0), (0, 0, 255))) > 3)
        wait_for_node(tab, "/overlay/path_2")


def test_edit_command_saves_on_sigint(result_directory):
    with edit(result_directory) as editor:
        editor.apply(Brush([(0, 0, 1)], 9, "static"))
    arguments = [sys.executable, "-m", "movesift", "edit", result_directory, "--no-browser", "--port", "0"]
    # A test run in the background ignores SIGINT, and the child process would inherit that.
    restore_sigint = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True, preexec_fn=restore_sigint) as process:
        assert "http://127.0.0.1:" in process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert "Saved" in process.communicate(timeout=60)[0]
    assert process.returncode == 0
    assert not np.concatenate(list(load_result(result_directory).moving)).any()


def test_server_accepts_only_same_origin_requests(monkeypatch):
    monkeypatch.setattr(viser._viser, "ViserTunnel", lambda *_: pytest.fail("a tunnel was opened"))
    server = LoopbackServer(0)
    try:
        options = {
            "uri": server.url.replace("http", "ws"),
            "subprotocols": [f"viser-v{viser.__version__}"],
            "proxy": None,
        }
        with connect(origin=server.url, **options) as connection:
            assert connection.recv(10)
        for origin in ("http://example.test", "http://127.0.0.1:1", "null", None):
            with pytest.raises(InvalidStatus, match="403"), connect(origin=origin, **options):
                pass
        for host, status in (("localhost", 200), ("example.test", 403)):
            client = HTTPConnection("127.0.0.1", server.get_port())
            client.request("GET", "/", headers={"Host": f"{host}:{server.get_port()}"})
            with client.getresponse() as response:
                assert response.status == status
                assert status == 403 or response.headers["X-Frame-Options"] == "DENY"
            client.close()
        assert (server.get_host(), server.request_share_url()) == ("127.0.0.1", None)
    finally:
        server.stop()
