"""Tracks, tools and questions in a real Chromium. The tests share one result and one tab."""

import numpy as np
import pytest
from playwright.sync_api import expect

from movesift import Box, count_tracks, load, segment, simulate
from movesift.analysis.floor_plan import project_box_centres
from movesift.editor import colours
from movesift.editor.picking import ViewCamera
from movesift.editor.serving import serve_editor
from tests.support.browser import (
    LAZY_RENDERING_SCRIPT,
    RENDER_OPTIONS,
    count_pixels,
    drag_mouse,
    get_canvas_size,
    project_to_pixel,
    select_option,
    select_tool,
    wait_for_node,
    wait_until,
)


@pytest.fixture(scope="module")
def shared_page(browser, tmp_path_factory):
    """A page and its one tab, for the tests that leave no edit behind."""
    directory = tmp_path_factory.mktemp("shared")
    simulate("bridge", frames=24, points=6000).save(directory / "scan")
    segment(load(directory / "scan" / "input")).save(directory / "out")
    with serve_editor(directory / "out") as page:
        tab = browser.new_page(viewport={"width": 1280, "height": 800}, reduced_motion="reduce")
        tab.add_init_script(LAZY_RENDERING_SCRIPT)
        tab.goto(page.viewer.server.url + RENDER_OPTIONS)
        wait_until(page.viewer.server.get_clients)
        expect(tab.get_by_text("24 frames")).to_be_visible()
        yield page, tab
        tab.close()


@pytest.fixture
def session(shared_page):
    page, _ = shared_page
    yield shared_page
    while page.editor.edits:
        page.viewer.submit_task(page.editor.undo).result()
    page.viewer.submit_task(page.viewer.redraw_points).result()


def find_track_pixel(page, track_id, frame_index):
    """Return a pixel at which a click hits this track, in about this frame."""
    viewer = page.viewer
    displayed = viewer.displayed_points
    camera = list(viewer.server.get_clients().values())[-1].camera
    world_from_local = page.editor.edit_stack.scans.profile.world_from_local
    rows = np.flatnonzero(displayed.object_ids == track_id)
    for row in rows[np.argsort(np.abs(displayed.frame_indices[rows] - frame_index), kind="stable")]:
        x, y = np.round(project_to_pixel(page, (world_from_local @ [*displayed.points[row], 1])[:3]))
        position = (x, y) / get_canvas_size(camera)
        picked = viewer.pick_displayed_point(ViewCamera.from_camera_handle(camera), position)
        if picked == row:
            return x, y
    raise AssertionError(f"track {track_id} is not visible")


def list_track_ids(page):
    return np.unique(page.editor.result().tracks["track"]).tolist()


def test_tracks_have_colours_and_numbers_and_are_highlighted(session):
    page, tab = session
    for track_id in (1, 2):
        wait_for_node(tab, f"/track_numbers/{track_id}")
        wait_until(lambda: count_pixels(tab, colours.get_track_colour(track_id)) > 20)  # noqa: B023
    black_count = count_pixels(tab, colours.HIGHLIGHT_COLOUR)
    tab.mouse.move(*find_track_pixel(page, 2, 3))
    expect(tab.get_by_text("Track 2 is under the pointer.")).to_be_visible()
    wait_until(lambda: count_pixels(tab, colours.HIGHLIGHT_COLOUR) > black_count + 200)
    tab.mouse.move(5, 200)
    expect(tab.get_by_text("is under the pointer.")).to_be_hidden()


def test_tracks_are_split_merged_and_deleted(session):
    page, tab = session
    select_tool(page, tab, "Split a track", "Click a track in the frame")
    tab.mouse.click(*find_track_pixel(page, 1, 11))
    expect(tab.get_by_text("1. Split track:")).to_be_visible()
    assert list_track_ids(page) == [1, 2, 3]

    select_tool(page, tab, "Merge tracks", "whose number remains")
    tab.mouse.click(*find_track_pixel(page, 3, 14))
    expect(tab.get_by_text("merge into track 3")).to_be_visible()
    tab.mouse.click(*find_track_pixel(page, 1, 2))
    expect(tab.get_by_text("2. Merge tracks:")).to_be_visible()
    assert list_track_ids(page) == [2, 3]

    select_tool(page, tab, "Delete a track", "Click a track to remove")
    tab.mouse.click(*find_track_pixel(page, 2, 2))
    expect(tab.get_by_text("points from moving to static.")).to_be_visible()
    assert list_track_ids(page) == [3]


def test_a_line_is_drawn_and_counted(session):
    page, tab = session
    select_tool(page, tab, "Count at a line", "Click both ends")
    tab.mouse.click(*find_track_pixel(page, 1, 11))
    expect(tab.get_by_text("Click the other end")).to_be_visible()
    tab.mouse.click(*find_track_pixel(page, 2, 11))
    status = tab.get_by_text("backward: --line=").inner_text()
    coordinates = list(map(float, status.partition("=")[2].split(",")))
    (count,) = count_tracks(page.editor.result(), lines=[coordinates]).lines
    assert status.startswith(f"{count.forward} forward, {count.backward} backward")
    tracks = page.editor.result().tracks
    centres = project_box_centres(tracks[(tracks["frame"] == 11)], page.editor.result().level)
    np.testing.assert_allclose(np.array(coordinates).view(complex), centres, atol=0.7)
    assert not page.editor.edits


def test_strokes_on_one_object_give_one_track_and_an_empty_stroke_is_no_edit(session):
    page, tab = session
    select_tool(page, tab, "Box", "Drag a rectangle")
    select_option(tab, "Mark as", "Moving")
    drag_mouse(tab, (10, 200), (50, 240))
    expect(tab.get_by_text("that is not an edit")).to_be_visible()
    assert not page.editor.edits

    page.viewer.submit_task(page.apply_edit, Box((-3, -1.3, -1), (3, 3, 3), "keep")).result()
    (left, top), (right, bottom) = np.sort(
        [project_to_pixel(page, (x, -1.575, z)) for x, z in ((-0.3, 0.3), (0.3, 0.7))], axis=0
    )
    drag_mouse(tab, (left, top), (right, bottom))
    expect(tab.get_by_text("2. Box:")).to_contain_text("points from static to moving")
    select_tool(page, tab, "Brush", "Drag over the points")
    drag_mouse(tab, project_to_pixel(page, (0, -1.575, 1.2)), project_to_pixel(page, (0, -1.575, 1.4)))
    expect(tab.get_by_text("3. Brush:")).to_be_visible()
    assert list_track_ids(page) == [1, 2, 3]
    boxes = page.editor.result().tracks
    assert boxes["width"][boxes["track"] == 3].max() < 0.5


def test_bend_previews_the_points_that_it_changes_and_keeps_its_own_radius(session):
    page, tab = session
    select_tool(page, tab, "Brush", "Drag over the points")
    radius_field = tab.locator("input[inputmode=decimal]:visible").last
    default_radius = float(radius_field.input_value())
    radius_field.fill(str(2 * default_radius))
    wait_until(lambda: page.tools._brush_radius_slider.value == 2 * default_radius)
    select_tool(page, tab, "Bend the surface", "Drag the surface near")
    vertices = page.editor.result().surface().vertices
    top = vertices[np.linalg.norm(vertices - (-1.5, 0.7, 1.75), axis=1).argmin()] - (0, 0, 0.1)
    drag_mouse(tab, project_to_pixel(page, top), project_to_pixel(page, top - (0, 0, 0.6)), release=False)
    wait_until(lambda: count_pixels(tab, colours.SELECTION_COLOUR) > 20)
    page.viewer.submit_task(lambda: None).result()
    preview = page.viewer.status_label.content
    tab.mouse.up()
    expect(tab.get_by_text("1. Bend:")).to_be_visible()
    assert f"Release to make {page.editor.changed[0]:,} points static." in preview
    assert page.editor.edits[0].radius == default_radius
    wait_until(lambda: count_pixels(tab, colours.SELECTION_COLOUR) == 0)


def test_every_control_fits_the_screen(session):
    page, tab = session
    select_tool(page, tab, "Brush", "Drag over the points")
    select_option(tab, "Applies to", "Frame range")
    for tab_name, last_control in (("Display", "Track numbers"), ("Edit", "Save")):
        tab.get_by_role("tab", name=tab_name).click()
        expect(tab.get_by_text(last_control, exact=True)).to_be_in_viewport(ratio=1)
        expect(tab.get_by_text("Play", exact=True)).to_be_in_viewport(ratio=1)
    select_option(tab, "Applies to", "All frames")


def test_double_click_answers_once_undo_returns_and_the_review_closes(session):
    page, tab = session
    page.viewer.submit_task(page.apply_edit, Box((-3, -3, -1), (3, 3, 3), "static")).result()
    page.viewer.submit_task(page.apply_edit, Box((-1, 1.2, 0.2), (1, 2, 1.5), "moving")).result()
    tab.get_by_role("button", name="Review suspects").click()
    expect(tab.get_by_text("moving or static?")).to_be_visible()
    question = page.questions.question
    wait_until(lambda: count_pixels(tab, colours.SELECTION_COLOUR) > 200)
    tab.get_by_role("button", name="Moving", exact=True).dblclick(delay=50)
    expect(tab.get_by_text("3. Answer:")).to_be_visible()
    page.viewer.submit_task(lambda: None).result()
    assert page.questions.question.point != question.point  # A second click would have answered this one.
    assert len(page.editor.edits) == 3

    tab.get_by_role("button", name="Undo").click()
    expect(tab.get_by_text(f"It has {question.doubtful:,} points")).to_be_visible()
    assert (len(page.editor.edits), page.questions.question.point) == (2, question.point)
    tab.get_by_role("button", name="Close").click()
    expect(tab.get_by_role("button", name="Review suspects")).to_be_visible()
    wait_until(lambda: count_pixels(tab, colours.SELECTION_COLOUR) == 0)
