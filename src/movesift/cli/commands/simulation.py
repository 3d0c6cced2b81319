"""`movesift simulate` and `movesift demo`."""

from pathlib import Path

import movesift
from movesift.cli.commands.bodies import track_bodies
from movesift.cli.commands.segment import segment_recording
from movesift.cli.console import print_result, print_status
from movesift.cli.options import OutputOption


def simulate_scene(
    scene: str,
    /,
    *,
    output: OutputOption,
    sensor: str | None = None,
    frames: int | None = None,
    points: int | None = None,
    beams: int | None = None,
    noise: float = 0,
    shake: float = 0,
    pose_error: str | None = None,
    pose_error_scale: float = 1,
    seed: int = 0,
    overwrite: bool = False,
) -> None:
    """Record a built-in scene with a simulated sensor, and write the recording with its ground truth.

    Args:
        scene: bridge, circle, door, chair, table, waving, crossing, street, survey, tabletop or hand.
        output: The directory for input/ and truth/.
        sensor: scanner, two-scanners, lidar, rolling, nodding, rosette, panoramic, raster, tripod, or an
            RGB-D camera: depth (structured light), stereo, active-stereo or time-of-flight.
            The default depends on the scene.
        frames: The number of frames. The default depends on the scene.
        points: The points per frame of any sensor but lidar and the cameras.
        beams: The beam count of a LiDAR, from 16 to 128.
        noise: The maximum displacement of each point, as a percentage of the scene's diagonal.
        shake: The maximum translation of each frame, as such a percentage. The maximum rotation, in radians,
            is a hundredth of this value.
        pose_error: An error of a LiDAR's poses: drift (2 cm and 0.1 degrees a scan), jitter (10 cm and 0.5
            degrees), jump (0.5 m and 1 degree) or mount (20 cm and 1 degree).
        pose_error_scale: A factor on that error.
        seed: The random seed of the scene and its noise.
        overwrite: Replace an existing simulation.
    """
    from movesift.storage.result_writer import check_before_run

    check_before_run(output, ("input/", "truth/"), overwrite=overwrite)
    simulation = movesift.simulate(
        scene,
        sensor=sensor,
        frames=frames,
        points=points,
        beams=beams,
        noise=noise,
        shake=shake,
        pose_error=pose_error,
        pose_error_scale=pose_error_scale,
        seed=seed,
    )
    simulation.save(output, overwrite=overwrite)
    frame_count = len(simulation.recording)
    print_result(
        f"Wrote {frame_count} frames to {output / 'input'}, with ground truth in {output / 'truth'}."
    )


def run_demo(*, output: OutputOption = Path("movesift-demo"), overwrite: bool = False) -> None:
    """Run segment and bodies on simulated scenes, and score the results.

    Args:
        output: The directory for the recordings and the results. By default movesift-demo.
        overwrite: Replace an existing demo.
    """
    from movesift.metrics.evaluation import score_result
    from movesift.simulation.depth_camera import DepthCamera
    from movesift.simulation.indoor_scenes import build_tabletop_scene
    from movesift.simulation.lidar import SpinningLidar
    from movesift.simulation.outdoor_scenes import build_street_scene

    print_status("Simulating a drive through traffic, with a 32-beam LiDAR.")
    drive = SpinningLidar().record_scene(build_street_scene(), frames=40)
    drive.save(output / "drive", overwrite=overwrite)
    segment_recording(output / "drive" / "input", output=output / "segment", overwrite=overwrite)
    scores = score_result(output / "segment", output / "drive" / "truth")
    print_result(f"Against the ground truth, the moving IoU is {scores['iou']:.3f}.\n")

    print_status("Simulating three rigid bodies on a table, with a hand-held RGB-D camera.")
    video = DepthCamera((320, 240)).record_scene(build_tabletop_scene(bodies=3, speed=1.5), frames=45)
    video.save(output / "table", overwrite=overwrite)
    track_bodies(output / "table" / "input", output=output / "bodies", overwrite=overwrite)
    scores = score_result(output / "bodies", output / "table" / "truth")
    print_result(f"Against the ground truth, the segment accuracy is {scores['segment_accuracy']:.3f}.\n")
    print_result("Next, try your own data: movesift segment INPUT -o OUT, or movesift bodies INPUT -o OUT")
