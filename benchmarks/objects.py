"""`python -m benchmarks.objects`: whether `segment` finds each object, and follows it as one track."""

from collections.abc import Iterator

import numpy as np

import movesift
from benchmarks.harness import Row, find_real_sets, print_table
from movesift.metrics.objects import score_segmentation
from movesift.runtime.arrays import IntArray
from movesift.simulation.outdoor_scenes import build_street_scene
from tests.support.crowd_scenes import measure_speed_errors, simulate_hall
from tests.support.glass_scenes import score_shop_window, simulate_shop_window
from tests.support.pose_scenes import simulate_drive
from tests.support.real_sets import load_into_memory
from tests.support.spurious_returns import add_raindrops
from tests.support.waving_scenes import SENSORS, simulate_waving_variant

SETS = ["pandaset", "nuscenes", "tunnel", "guardrails", "rolling-head", "wet-road", "dust"]
SCORES = ["iou", "ghosts_removed", "map_preserved", "object_recall", "association", "outliers_removed"]
SEED = 10
WAVING_SEEDS = range(80, 86)
RAY_PATTERNS = {
    "street": ["rosette", "panoramic", "raster", "rolling", "nodding"],
    "crossing": ["rosette", "panoramic", "raster"],
}
GLASS_CASES = [(70, 0.2, 0), (71, 0.5, 0), (72, 0.8, 0), (73, 0.2, 5), (74, 0.5, 5), (75, 0.8, 5)]


def score_case(
    name: str, recording: movesift.Recording, truth: list[IntArray], *, online: bool = False
) -> Row:
    """Return one row of `SCORES`."""
    scores = score_segmentation(recording, movesift.segment(recording, online=online).labels, truth)
    return name, *(f"{scores[key]:.4f}" if key in scores else "-" for key in SCORES)


def score_cases() -> Iterator[Row]:
    """Yield the scores of each test set and simulation."""
    for name, directory in find_real_sets(SETS).items():
        recording, truth = load_into_memory(directory)
        yield score_case(name, recording, truth)
    for name, directory in find_real_sets(["pandaset", "junction", "street"]).items():
        yield score_case(f"{name}, online", *load_into_memory(directory), online=True)
    simulations = {
        "hall, 20 people": simulate_hall(seed=SEED),
        "survey": movesift.simulate("survey", seed=SEED),
    }
    for name, simulation in simulations.items():
        yield score_case(f"simulated {name}", simulation.recording, simulation.compute_labels())


def measure_tracks() -> Iterator[Row]:
    """Yield the measures of the tracks' boxes and speeds."""
    drive = simulate_drive(SEED)
    errors = measure_speed_errors(movesift.segment(drive.recording), drive, build_street_scene(4, 8, SEED))
    yield "simulated traffic: median error of speed", f"{np.median(errors):.1%}"
    for name, directory in find_real_sets(["crowd"]).items():
        tracks = movesift.segment(movesift.load(directory / "input")).tracks
        is_wide = np.maximum(tracks["length"], tracks["width"]) > 1.5
        yield f"{name}: boxes over 1.5 m long or wide", f"{is_wide.mean():.1%}"


def score_waving_variants() -> Iterator[Row]:
    """Yield the mean and the lowest IoU of each sensor's random scenes."""
    for sensor in SENSORS:
        scores = []
        for seed in WAVING_SEEDS:
            recording, object_ids = simulate_waving_variant(sensor, seed)
            is_moving = np.concatenate(list(movesift.segment(recording).moving))
            expected = np.concatenate(object_ids) > 0
            scores.append((is_moving & expected).sum() / (is_moving | expected).sum())
        yield sensor, f"{np.mean(scores):.3f}", f"{min(scores):.3f}"


def score_glass_cases() -> Iterator[Row]:
    """Yield the scores of a shop window for each seed, reflectance and speed of the sensor."""
    for seed, reflectance, speed in GLASS_CASES:
        simulation = simulate_shop_window(seed, reflectance, speed)
        scores = score_shop_window(simulation, movesift.segment(simulation.recording))
        yield reflectance, speed, *(f"{score:.3f}" for score in scores)


def score_rain() -> Iterator[Row]:
    """Yield the scores of real drives with added raindrops."""
    for name, directory in find_real_sets(["pandaset", "nuscenes"]).items():
        yield score_case(name, *add_raindrops(*load_into_memory(directory)))


def score_ray_patterns() -> Iterator[Row]:
    """Yield the scores of each simulated ray pattern, on a drive and on a fixed sensor."""
    for scene, sensors in RAY_PATTERNS.items():
        for sensor in sensors:
            simulation = movesift.simulate(scene, sensor=sensor, frames=25)
            yield score_case(f"{scene}, {sensor}", simulation.recording, simulation.compute_labels())


def main() -> None:
    print_table("Objects", ["set", *SCORES], score_cases())
    print_table("Tracks", ["measure", "value"], measure_tracks())
    print_table("Waving, and a sliding panel", ["sensor", "mean IoU", "lowest"], score_waving_variants())
    header = ["reflectance", "m/s", "images removed", "shop static", "movers found"]
    print_table("Glass", header, score_glass_cases())
    print_table("Rain", ["set", *SCORES], score_rain())
    print_table("Ray patterns", ["scene and sensor", *SCORES], score_ray_patterns())


if __name__ == "__main__":
    main()
