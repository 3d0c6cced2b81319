"""`python -m benchmarks.background`: pack compression and inpainting."""

import io
import tempfile
from collections.abc import Iterator
from pathlib import Path

import laspy
import numpy as np
from scipy.spatial import KDTree

import movesift
from benchmarks.harness import Row, find_real_sets, print_table
from movesift.simulation.lidar import SpinningLidar
from movesift.simulation.outdoor_scenes import build_crossing_scene, build_street_scene
from tests.support.inpainting import measure_inpainting

ERROR_FRAME_STRIDE = 6  # The reconstruction error of a pack is measured on every sixth frame.


def compute_laz_size(frame: movesift.Frame, intensity_scale: float) -> int:
    """Return the size in bytes of a scan as LAZ at 1 mm resolution. A scale of 0 discards intensity."""
    header = laspy.LasHeader(point_format=0)
    header.scales = [0.001] * 3
    las = laspy.LasData(header)
    las.xyz = frame.points.astype(float)
    las.intensity = (intensity_scale * frame.fields["intensity"]).astype("u2")
    buffer = io.BytesIO()
    las.write(buffer, do_compress=True)
    return len(buffer.getvalue())


def measure_packs(data_sets: dict[str, Path], scratch_directory: Path) -> Iterator[Row]:
    pack_path = scratch_directory / "pack"
    for name, directory in data_sets.items():
        recording = movesift.load(directory / "input")
        result = movesift.segment(recording)
        pack_size = movesift.pack(result, pack_path, overwrite=True).bytes
        laz_sizes = [sum(compute_laz_size(frame, scale) for frame in recording) for scale in (0, 255)]

        movesift.unpack(pack_path, scratch_directory / name)
        unpacked = movesift.load(scratch_directory / name)
        frame_indices = range(0, len(recording), ERROR_FRAME_STRIDE)
        errors_m = np.concatenate(
            [KDTree(unpacked[index].points).query(recording[index].points)[0] for index in frame_indices]
        )
        is_moving = np.concatenate([result.moving[index] for index in frame_indices])
        yield [
            name,
            f"{pack_size / 1e6:.2f}",
            *(f"{laz_size / pack_size:.1f}x" for laz_size in laz_sizes),
            f"{1000 * errors_m[is_moving].max():.2f}",
            f"{np.mean(errors_m[~is_moving] < 0.05):.2%}",
        ]


def score_inpainting() -> Iterator[Row]:
    scenes = {"crossing": build_crossing_scene(5, seed=4), "street": build_street_scene(5, 6, seed=4)}
    for name, scene in scenes.items():
        recall, precision = measure_inpainting(SpinningLidar(), scene, 50)
        yield [name, f"{recall:.2%}", f"{precision:.2%}"]


def main() -> None:
    data_sets = find_real_sets(["junction", "street"])
    with tempfile.TemporaryDirectory() as scratch_directory:
        header = ["set", "MB", "ratio to LAZ", "with intensity", "max moving error, mm", "static within 5 cm"]
        print_table("Packs", header, measure_packs(data_sets, Path(scratch_directory)))
    print_table("Inpainting", ["scene", "filled", "on a visible surface"], score_inpainting())


if __name__ == "__main__":
    main()
