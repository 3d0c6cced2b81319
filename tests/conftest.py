import gc
import os
import shutil
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
import pytest
from hypothesis import settings

import movesift
from movesift.cli.app import main
from movesift.simulation.lidar import SpinningLidar
from movesift.simulation.outdoor_scenes import build_street_scene

settings.register_profile("seeded", derandomize=True, max_examples=30, deadline=None, database=None)
settings.load_profile("seeded")

DISABLED_CHROMIUM_FEATURES = (
    # Each window would load its address bar's pop-ups as web pages, which takes over a second.
    *("WebUIOmniboxPopup", "WebUIOmniboxAimPopup", "WebUIOmniboxFullPopup", "InitialWebUI"),
    *("PreloadTopChromeWebUI", "SpareRendererForSitePerProcess"),
    # This list replaces Playwright's, in which these affect input events or use the network.
    *("PaintHolding", "HttpsUpgrades", "MediaRouter", "OptimizationHints", "NetworkTimeServiceQuerying"),
    *("AimEnabled", "LensOverlay", "PreconnectToSearch"),
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Make each file an xdist group, except that the files that use the cached RGB-D scenarios form one.

    That group starts first, so one worker compiles the kernels of `bodies` while another compiles those of
    `segment`, and each then loads the rest from the disk cache. The long groups of real recordings follow,
    so that only short groups are left at the end, and the workers finish together.
    """

    def uses_rgbd_scenarios(item):
        return hasattr(item.module, "simulate_scenario")

    def get_priority(item):
        name = item.path.stem
        return uses_rgbd_scenarios(item), name.startswith("test_real_"), name == "test_real_segment"

    for item in items:
        group = "rgbd" if uses_rgbd_scenarios(item) else item.module.__name__
        item.add_marker(pytest.mark.xdist_group(group))
    items.sort(key=get_priority, reverse=True)


def pytest_collection_finish():
    gc.freeze()  # The garbage collector would otherwise traverse all imported modules again and again.


class CommandResult(NamedTuple):
    """The exit status, stdout and stderr of a command."""

    status: int
    stdout: str
    stderr: str


@pytest.fixture
def run_command(capsys):
    """A function that runs `movesift` in this process, and asserts that it exits with `expected_status`."""

    def run_main(*arguments, expected_status=0):
        status = 0
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as system_exit:
            status = system_exit.code
        result = CommandResult(status, *capsys.readouterr())
        assert status == expected_status, result.stderr
        return result

    return run_main


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def real_data_directory():
    """The directory of the real datasets."""
    if "MOVESIFT_DATA" not in os.environ:
        pytest.skip("MOVESIFT_DATA does not name a directory of real datasets")
    return Path(os.environ["MOVESIFT_DATA"])


@pytest.fixture(scope="session")
def street_simulation():
    """30 simulated LiDAR scans from a vehicle in traffic, with ground truth."""
    return SpinningLidar().record_scene(build_street_scene(3, 6), frames=30)


@pytest.fixture(scope="session")
def street_segmentation(street_simulation):
    """The segmentation of `drive`."""
    return movesift.segment(street_simulation.recording)


@pytest.fixture(scope="session")
def short_street_simulation():
    """10 simulated low-resolution LiDAR scans, with ground truth."""
    return SpinningLidar(column_count=512).record_scene(build_street_scene(1, 6), frames=10)


@pytest.fixture
def kitti_input_directory(short_street_simulation, tmp_path):
    """The input directory of `short_drive`, in the KITTI layout."""
    short_street_simulation.save(tmp_path / "drive")
    return tmp_path / "drive" / "input"


@pytest.fixture(scope="module")
def browser():
    """A headless Chromium."""
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("MOVESIFT_NEEDS_BROWSER") else pytest.skip)(
            "Chromium is not installed"
        )
    flags = [
        "--use-angle=swiftshader",
        "--enable-unsafe-swiftshader",
        "--disable-background-networking",
        "--disable-gpu-compositing",
        f"--disable-features={','.join(DISABLED_CHROMIUM_FEATURES)}",
    ]
    with sync_playwright() as playwright:
        instance = playwright.chromium.launch(executable_path=chromium, args=flags)
        with mock.patch.dict("movesift.editor.viewer._POINT_BUDGETS", {"400 thousand": 15_000}):
            yield instance  # With few points, because they are rendered in software
        instance.close()
