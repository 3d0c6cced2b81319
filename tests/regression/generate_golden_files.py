"""Write one file of every stored format with the installed release, through its public interface.

    python tests/regression/generate_golden_files.py

Run it once for each release that changes a format. Each archive in `golden/` holds the files, their input,
and `expected.npz` with the values that the release had in memory when it wrote them.
"""

import shutil
import tempfile
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

import numpy as np

import movesift
from movesift.simulation.depth_camera import DepthCamera
from movesift.simulation.indoor_scenes import build_handheld_trajectory, build_tabletop_scene
from movesift.simulation.lidar import SpinningLidar
from movesift.simulation.outdoor_scenes import build_crossing_scene

GOLDEN_DIRECTORY = Path(__file__).parent.absolute() / "golden"


def save_segmentation(result, name, outputs=None):
    result.save(name, outputs)
    return {
        f"{name}.labels": np.concatenate(list(result.labels)),
        f"{name}.tracks": result.tracks,
        f"{name}.times": result.recording.times,
        f"{name}.level": result.level,
        f"{name}.cell": result.settings.cell,
        f"{name}.map_sum": result.static_map().sum(axis=0),
        f"{name}.surface_sum": result.surface().vertices.sum(axis=0, dtype=float),
    }


def write_lidar_input():
    lidar = SpinningLidar(np.linspace(-14, 2, 16), column_count=160, frame_rate=4, max_range=22)
    lidar.record_scene(build_crossing_scene(2, 0), 8).save(Path("scan"))
    return movesift.load("scan/input", max_range=21)


def write_depth_input():
    scene = replace(build_tabletop_scene(speed=12), sensor_trajectory=build_handheld_trajectory(1, sway=0))
    DepthCamera((64, 48)).record_scene(scene, 8).save(Path("scan"))
    return movesift.load("scan/input", poses="fixed")


def write_default_files():
    result = movesift.segment(write_lidar_input(), movesift.Settings(cell=0.4))
    expected = save_segmentation(result, "result", movesift.Outputs(clouds=True, track_clouds=True))
    movesift.pack("result", "result.pack", tolerance=0.2)
    movesift.unpack("result.pack", "unpacked")
    frame = movesift.load("unpacked")[3]
    shutil.rmtree("unpacked")
    return expected | {"pack.points": frame.points, "pack.moving": frame.fields["scalar_moving"]}


def write_edited_files():
    result = movesift.segment(write_lidar_input(), movesift.Settings(cell=0.4))
    result.save("result")
    row = result.tracks[np.argmax(result.tracks["points"])]
    position, vertex = (row["x"], row["y"], row["z"]), result.surface().vertices[0]
    edits = [
        movesift.Bend(vertex, 2, (0, 0, 0.5)),
        movesift.Box((2, -3, -1), (6, 3, 1), "moving", times=(0.4, 1.1)),
        movesift.Brush([(-7, 0, 0), (-7, 1, 0)], 1, "keep", spare_ground=True),
        movesift.Lasso((0, 0, 30), [(-9, -2, 0), (-5, -2, 0), (-5, 4, 0)], "moving"),
        movesift.Answer(position, 3, "moving"),
        movesift.Flip(position, row["time"]),
    ]
    with movesift.edit("result") as editor:
        changed_counts = [editor.apply(edit) for edit in edits]
        editor.undo()
        editor.save()
        expected = save_segmentation(editor.result(), "copy")
    shutil.rmtree("copy")
    return {key.replace("copy", "result"): value for key, value in expected.items()} | {
        "changed_counts": changed_counts
    }


def write_paper_files():
    movesift.simulate("circle", frames=6, points=1200).save(Path("scan"))
    settings = movesift.Settings(
        cell=0.3, paper=movesift.Paper(gamma=1, cost=100, k=1, r=3, share=0.5, theta_bg=0.2, theta_fg=0.3)
    )
    return save_segmentation(movesift.segment(movesift.load("scan/input"), settings), "result")


def write_depth_files():
    result = movesift.segment(write_depth_input(), movesift.Settings(cell=0.04))
    return save_segmentation(result, "result")


def write_bodies_files():
    simulation = DepthCamera((96, 72)).record_scene(build_tabletop_scene(speed=3), 4)
    simulation.save(Path("scan"))
    motion = movesift.find_bodies(movesift.load("scan/input"), seed=simulation.masks[0])
    motion.save("result")
    movesift.save_models("models", motion.models)
    return {
        "masks": np.array(list(motion.masks)),
        "camera": motion.camera,
        "covariance": motion.frames[3].estimates[2].covariance,
        "map_sum": motion.static_map().sum(axis=0),
    } | {f"body_{body_id}": body.poses for body_id, body in motion.bodies.items()}


def write_live_background(recording, settings):
    live = movesift.LiveSegmenter(settings, absorb_after=20)
    for frame in recording[:-2]:
        live.push(frame)
    live.save("background.npz")
    loaded = movesift.LiveSegmenter.load("background.npz")
    return {"moving": [loaded.push(frame).moving for frame in recording[-2:]][-1]}


WRITERS = {
    "default": write_default_files,
    "edited": write_edited_files,
    "paper": write_paper_files,
    "depth": write_depth_files,
    "bodies": write_bodies_files,
    "live-occupancy": lambda: write_live_background(
        write_lidar_input(), movesift.Settings(cell=0.4, see_through=False)
    ),
    "live-range-image": lambda: write_live_background(write_depth_input(), movesift.Settings(cell=0.04)),
}

if __name__ == "__main__":
    for kind, write_files in WRITERS.items():
        with tempfile.TemporaryDirectory() as directory, chdir(directory):
            np.savez_compressed("expected.npz", **write_files())
            shutil.make_archive(str(GOLDEN_DIRECTORY / f"{movesift.__version__}-{kind}"), "xztar")
