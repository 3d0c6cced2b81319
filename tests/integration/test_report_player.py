"""The players and the floor plan of the reports in a real Chromium, their size, and results in a notebook."""

import base64
import io
import re
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageColor
from playwright.sync_api import expect

import movesift
from movesift.report.charts import TimelineRow, render_timeline_chart
from movesift.report.page import PALETTE
from movesift.report.player import MAX_PLAYER_BYTES, PlayerFrame, render_player
from tests.support.rgbd_scenes import simulate_scenario
from tests.support.track_tables import build_empty_recording

READ_PIXELS = """(canvas, [x, y]) => Array.from(
    canvas.getContext("2d").getImageData(x * canvas.width - 4, y * canvas.height - 4, 9, 9).data)"""


@pytest.fixture(scope="module")
def segmentation(short_street_simulation):
    """Its world is rotated and far from the origin."""
    recording = short_street_simulation.recording
    world_from_scene = np.array([[0, -1, 0, 3000], [1, 0, 0, -2000], [0, 0, 1, 0], [0, 0, 0, 1.0]])
    result = movesift.segment(recording.with_poses(world_from_scene @ recording.poses))
    return replace(result, warnings=["<b>text"])


@pytest.fixture(scope="module")
def body_motion():
    simulation = simulate_scenario("stop-and-go")
    return movesift.find_bodies(simulation.recording[:6], seed=simulation.masks[0])


@pytest.fixture
def open_report(browser, tmp_path):
    """A function that opens a result's report. The page may log no error, and request no other file."""
    context = browser.new_context(viewport={"width": 1000, "height": 900}, offline=True)
    events = []
    context.on("console", lambda message: events.append(message.text))
    context.on("weberror", lambda error: events.append(error.error))
    context.on("request", lambda request: events.append(request.url))
    url = (tmp_path / "report.html").as_uri()

    def open_tab(result):
        result.save(tmp_path)
        tab = context.new_page()
        tab.goto(url)
        return tab

    yield open_tab
    context.close()
    assert events == [url]


def read_canvas_colours(tab, x, y):
    """Return the (81, 3) colours around a position, which is in fractions of the canvas's size."""
    return np.reshape(tab.locator("canvas").evaluate(READ_PIXELS, [x, y]), (-1, 4))[:, :3]


def test_a_track_is_drawn_at_the_coordinates_that_the_axes_and_clicks_give(segmentation, open_report):
    tab = open_report(segmentation)
    tab.get_by_role("slider").fill("9")
    expect(tab.locator("output")).to_have_text("Frame 9, 0.9 s")
    boxes = segmentation.tracks[segmentation.tracks["frame"] == 9]
    box = boxes[boxes["points"].argmax()]
    x, y, _ = segmentation.level @ [box["x"], box["y"], box["z"]]

    def locate_on_axis(value, anchor, attribute):
        ticks = (
            tab.locator(f'.plan text[text-anchor="{anchor}"]').filter(has_text=re.compile(r"^-?\d+$")).all()
        )
        pairs = [(float(tick.text_content()), float(tick.get_attribute(attribute))) for tick in ticks]
        return np.polyval(np.polyfit(*np.transpose(pairs), 1), value)

    plan = tab.locator(".plan")
    width, height = map(float, plan.get_attribute("viewBox").split()[2:])
    column, row = locate_on_axis(x, "middle", "x"), locate_on_axis(y, "end", "y")
    colour = ImageColor.getrgb(PALETTE[(box["track"] - 1) % len(PALETTE)])
    assert (read_canvas_colours(tab, column / width, row / height) == colour).all(axis=1).any()

    scale = plan.bounding_box()["width"] / width
    for offset in (0, 50):
        plan.click(position={"x": column * scale + offset, "y": row * scale})
    x1, y1, x2, y2 = map(float, tab.locator("code").text_content().removeprefix("--line ").split(","))
    assert (x1, y1, y2) == pytest.approx((x, y, y), abs=0.3)
    assert x2 > x1


def test_masks_are_played(body_motion, open_report):
    tab = open_report(body_motion)
    row, column = (
        np.quantile(np.argwhere(body_motion.masks[0] == 2), 0.3, axis=0) / body_motion.masks[0].shape
    )
    tab.wait_for_function("() => document.querySelector('canvas').toDataURL().length > 50000")
    red, _, blue = np.median(read_canvas_colours(tab, column, row), axis=0)
    assert red > blue + 100  # The first colour of the palette is orange.
    tab.get_by_role("button", name="Play").click()
    expect(tab.locator("output")).not_to_contain_text("Frame 0")
    expect(tab.get_by_role("button", name="Pause")).to_be_visible()


def test_the_size_of_a_player_is_bounded():
    frames = [PlayerFrame(f"Frame {index}", bytes(100_000)) for index in range(300)]
    html = render_player(build_empty_recording(300), frames, (640, 480), (), "")
    assert MAX_PLAYER_BYTES / 2 < len(html) < MAX_PLAYER_BYTES + 2000
    assert "Frame 296" in html


def test_the_size_of_a_timeline_is_bounded(rng):
    frame_indices = np.arange(200_000)
    row = TimelineRow("track 1", 1, frame_indices, frame_indices % 2 == 0)
    assert len(render_timeline_chart(frame_indices / 10, "s", "", rng.random(200_000), [row])) < 110_000


@pytest.mark.parametrize("is_loaded", [False, True])
def test_results_show_a_summary_and_a_picture_in_a_notebook(is_loaded, segmentation, body_motion, tmp_path):
    for name, result, expected in (("a", segmentation, "&lt;b&gt;text"), ("b", body_motion, "1 body")):
        if is_loaded:
            result.save(tmp_path / name)
        html = (movesift.load_result(tmp_path / name) if is_loaded else result)._repr_html_()
        assert expected in html
        content = base64.b64decode(re.search(r'<img [^>]*base64,([^"]+)', html)[1])
        if result is segmentation:
            assert content.count(b"<polyline") == len(result.track_summary)
            content = base64.b64decode(re.search(rb'base64,([^"]+)', content)[1])
        assert (np.asarray(Image.open(io.BytesIO(content))) > 0).mean() > 0.01  # Not the background
