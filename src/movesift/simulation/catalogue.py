"""`simulate`, and the named scenes and sensors that it combines."""

from collections.abc import Callable
from dataclasses import replace
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from movesift.geometry.poses import make_pose, pose_to_twist
from movesift.runtime.errors import MovesiftError
from movesift.simulation import (
    depth_noise,
    hand_scenes,
    indoor_scenes,
    outdoor_scenes,
    paper_scenes,
    ray_patterns,
)
from movesift.simulation.cloud_simulation import CloudSimulation, perturb_recording
from movesift.simulation.depth_camera import DepthCamera, DepthSimulation
from movesift.simulation.lidar import SpinningLidar
from movesift.simulation.objects import Scene, SpatialTrajectory, StationaryTrajectory
from movesift.simulation.pose_errors import PoseError, add_pose_error
from movesift.simulation.ray_patterns import PatternLidar
from movesift.simulation.structured_light import StructuredLightScanner

MAX_SIMULATED_POINTS = 100_000_000  # Over all frames, because a simulation is held in memory
_MIN_FRAME_COUNT = 2
_MIN_POINT_COUNT, _MAX_POINT_COUNT = 100, 1_000_000
_MIN_BEAM_COUNT, _MAX_BEAM_COUNT = 16, 128
_MAX_PERTURBATION_PERCENT = 20
_MAX_POSE_ERROR_SCALE = 100

type _Sensor = StructuredLightScanner | SpinningLidar | PatternLidar | DepthCamera


class SensorName(StrEnum):
    """The values of `sensor`."""

    SCANNER = "scanner"
    TWO_SCANNERS = "two-scanners"
    LIDAR = "lidar"
    ROLLING = "rolling"
    NODDING = "nodding"
    ROSETTE = "rosette"
    PANORAMIC = "panoramic"
    RASTER = "raster"
    TRIPOD = "tripod"
    DEPTH = "depth"
    STEREO = "stereo"
    ACTIVE_STEREO = "active-stereo"
    TIME_OF_FLIGHT = "time-of-flight"


class _ScenePreset(NamedTuple):
    build_scene: Callable[[float, int], Scene]  # Takes the duration in seconds, and the seed
    sensor_name: SensorName
    frame_count: int = 50
    point_count: int = 9800  # Per frame of structured light
    rigid_object_count: int = 0  # For a depth camera: the moving objects after these are non-rigid.
    has_shadows: bool = False  # For a depth camera


def _build_street_scene(duration_s: float, seed: int) -> Scene:
    return outdoor_scenes.build_street_scene(duration_s, seed=seed)


def _build_tabletop_scene(duration_s: float, _seed: int) -> Scene:
    """Beyond 2 s the bodies slow down, so that they stay above the table."""
    return indoor_scenes.build_tabletop_scene(duration_s, speed=min(2 / duration_s, 1))


def _build_hand_scene(duration_s: float, _seed: int) -> Scene:
    return hand_scenes.build_hand_scene(duration_s, has_sleeve=True)


SCENES = {
    "bridge": _ScenePreset(paper_scenes.build_bridge_scene, SensorName.TWO_SCANNERS),
    "circle": _ScenePreset(paper_scenes.build_circle_scene, SensorName.TWO_SCANNERS),
    "door": _ScenePreset(
        paper_scenes.build_door_scene, SensorName.TWO_SCANNERS, frame_count=265, point_count=35_000
    ),
    "chair": _ScenePreset(paper_scenes.build_chair_scene, SensorName.SCANNER, point_count=27_000),
    "table": _ScenePreset(paper_scenes.build_table_scene, SensorName.SCANNER, point_count=27_000),
    "waving": _ScenePreset(paper_scenes.build_waving_scene, SensorName.TWO_SCANNERS),
    "crossing": _ScenePreset(outdoor_scenes.build_crossing_scene, SensorName.LIDAR),
    "street": _ScenePreset(_build_street_scene, SensorName.LIDAR),
    "survey": _ScenePreset(outdoor_scenes.build_survey_scene, SensorName.TRIPOD, frame_count=6),
    "tabletop": _ScenePreset(_build_tabletop_scene, SensorName.DEPTH, frame_count=60, rigid_object_count=2),
    "hand": _ScenePreset(
        _build_hand_scene, SensorName.ACTIVE_STEREO, frame_count=120, rigid_object_count=1, has_shadows=True
    ),
}
_SENSORS: dict[str, _Sensor] = {
    SensorName.SCANNER: StructuredLightScanner(StructuredLightScanner.positions[:1]),
    SensorName.TWO_SCANNERS: StructuredLightScanner(),
    SensorName.LIDAR: SpinningLidar(),
    SensorName.ROLLING: PatternLidar(
        ray_patterns.compute_ring_rays, 28_800, ray_patterns.compute_rolling_pose
    ),
    SensorName.NODDING: PatternLidar(
        ray_patterns.compute_ring_rays, 28_800, ray_patterns.compute_nodding_pose
    ),
    SensorName.ROSETTE: PatternLidar(ray_patterns.compute_rosette_rays, 10_000),
    SensorName.PANORAMIC: PatternLidar(ray_patterns.compute_panoramic_rays, 20_000, mount_height=1.0),
    SensorName.RASTER: PatternLidar(ray_patterns.compute_raster_rays, 30_000),
    SensorName.TRIPOD: PatternLidar(
        ray_patterns.compute_dome_rays,
        1_000_000,
        frame_rate=1 / outdoor_scenes.STATION_INTERVAL_S,
        mount_height=1.6,
        noise_std=0.003,
    ),
    SensorName.DEPTH: DepthCamera(),
    SensorName.STEREO: DepthCamera(noise_model=depth_noise.PASSIVE_STEREO),
    SensorName.ACTIVE_STEREO: DepthCamera(noise_model=depth_noise.ACTIVE_STEREO),
    SensorName.TIME_OF_FLIGHT: DepthCamera(noise_model=depth_noise.TIME_OF_FLIGHT),
}


def simulate(
    scene: str,
    *,
    sensor: str | None = None,
    frames: int | None = None,
    points: int | None = None,
    beams: int | None = None,
    noise: float = 0,
    shake: float = 0,
    pose_error: str | None = None,
    pose_error_scale: float = 1,
    seed: int = 0,
) -> CloudSimulation | DepthSimulation:
    """Simulate a recording of a built-in scene. An option that is None takes the scene's default.

    Args:
        scene: bridge, circle, door, chair, table, waving, crossing, street, survey, tabletop or hand.
        sensor: "scanner" or "two-scanners" for structured light; "lidar", or with other ray patterns
            "rolling", "nodding", "rosette", "panoramic" or "raster"; "tripod" for a survey; or an
            RGB-D camera: "depth" (structured light), "stereo", "active-stereo" or "time-of-flight".
        frames: The number of frames. The scene's motion spans them.
        points: The maximum number of points per frame, for any sensor but "lidar" and the cameras.
        beams: The number of LiDAR beams.
        noise: Maximum displacement of each point, in percent of the scene's diagonal, as in Sofer et al.
        shake: Maximum translation of each frame, in the same unit. Each frame also rotates by up to
            `shake` / 100 radians, and the recording has no poses.
        pose_error: "drift", "jitter", "jump" or "mount": an error of the poses of a LiDAR. See `PoseError`.
        pose_error_scale: A factor on its magnitude.
        seed: Varies the scene and the noise.

    Returns:
        The recording in metres, with exact ground truth: a `DepthSimulation` for an RGB-D camera, and
        otherwise a `CloudSimulation`.
    """
    _require_argument(scene in SCENES, f"no scene is named {scene!r}. Give one of: {', '.join(SCENES)}.")
    preset = SCENES[scene]
    sensor_model, points_per_frame = _configure_sensor(sensor or preset.sensor_name, preset, points, beams)
    _require_argument(
        (scene == "survey") == ((sensor or preset.sensor_name) == SensorName.TRIPOD),
        f"scene is {scene!r} and sensor is {sensor!r}. 'survey' and 'tripod' need each other.",
    )
    frame_count = preset.frame_count if frames is None else frames
    _require_range("frames", frame_count, _MIN_FRAME_COUNT, MAX_SIMULATED_POINTS // points_per_frame)
    _require_argument(seed >= 0, f"seed is {seed}. Give 0 or more.")
    _require_argument(
        all(0 <= percent <= _MAX_PERTURBATION_PERCENT for percent in (noise, shake)),
        f"noise is {noise:g} and shake is {shake:g}. Give percentages from 0 to {_MAX_PERTURBATION_PERCENT}.",
    )
    is_perturbed = bool(noise or shake)
    if pose_error is not None:
        _require_argument(
            pose_error in PoseError, f"pose_error is {pose_error!r}. Give one of: {', '.join(PoseError)}."
        )
        _require_argument(
            isinstance(sensor_model, SpinningLidar | PatternLidar) and not shake,
            "pose_error is for the sensor 'lidar', without shake.",
        )
        _require_range("pose_error_scale", pose_error_scale, 0, _MAX_POSE_ERROR_SCALE)

    scene_model = preset.build_scene(frame_count / sensor_model.frame_rate, seed)
    scene_model = _position_sensor(scene_model, sensor_model, preset.sensor_name)
    if isinstance(sensor_model, DepthCamera):
        _require_argument(not is_perturbed, "noise and shake are for point clouds. Choose another sensor.")
        non_rigid_ids = range(preset.rigid_object_count + 1, len(scene_model.moving_objects) + 1)
        return sensor_model.record_scene(scene_model, frame_count, non_rigid_ids=non_rigid_ids)

    simulation = sensor_model.record_scene(scene_model, frame_count, seed)
    if pose_error is not None:
        poses = add_pose_error(
            simulation.recording.get_poses_or_identity(), PoseError(pose_error), pose_error_scale, seed
        )
        simulation = simulation._replace(recording=replace(simulation.recording, poses=poses))
    if not is_perturbed:
        return simulation
    recording = perturb_recording(simulation.recording, noise=noise, shake=shake, seed=seed)
    return simulation._replace(recording=replace(recording, poses=None) if shake else recording)


def _configure_sensor(
    name: str, preset: _ScenePreset, point_count: int | None, beam_count: int | None
) -> tuple[_Sensor, int]:
    """Return the sensor at the requested resolution, and its maximum number of points per frame."""
    _require_argument(name in _SENSORS, f"no sensor is named {name!r}. Give one of: {', '.join(_SENSORS)}.")
    sensor = _SENSORS[name]
    _require_argument(beam_count is None or name == SensorName.LIDAR, "beams is for the sensor 'lidar'.")
    _require_argument(
        point_count is None or isinstance(sensor, StructuredLightScanner | PatternLidar),
        "points is for the sensors 'scanner' and 'two-scanners', and for LiDARs other than 'lidar'.",
    )
    match sensor:
        case StructuredLightScanner():
            point_count = preset.point_count if point_count is None else point_count
            _require_range("points", point_count, _MIN_POINT_COUNT, _MAX_POINT_COUNT)
            return replace(sensor, max_point_count=point_count), point_count
        case SpinningLidar():
            beam_count = len(sensor.elevations) if beam_count is None else beam_count
            _require_range("beams", beam_count, _MIN_BEAM_COUNT, _MAX_BEAM_COUNT)
            elevations = np.linspace(sensor.elevations[0], sensor.elevations[-1], beam_count).tolist()
            return replace(sensor, elevations=elevations), beam_count * sensor.column_count
        case PatternLidar():
            point_count = sensor.ray_count if point_count is None else point_count
            _require_range("points", point_count, _MIN_POINT_COUNT, _MAX_POINT_COUNT)
            return replace(sensor, ray_count=point_count), point_count
        case DepthCamera():
            width, height = sensor.image_size
            return replace(sensor, has_shadows=preset.has_shadows), width * height


def _position_sensor(scene: Scene, sensor: _Sensor, default_sensor_name: SensorName) -> Scene:
    """Return the scene with a fixed pose for a LiDAR or camera, if it was designed for structured light."""
    default_sensor = _SENSORS[default_sensor_name]
    is_lidar = isinstance(sensor, SpinningLidar | PatternLidar)
    if type(sensor) is type(default_sensor) or (is_lidar and default_sensor_name == SensorName.LIDAR):
        return scene
    _require_argument(
        isinstance(default_sensor, StructuredLightScanner),
        f"this scene needs the sensor '{default_sensor_name}'.",
    )
    if isinstance(sensor, SpinningLidar):
        return replace(scene, sensor_trajectory=StationaryTrajectory(4, -3))
    if is_lidar:
        return replace(scene, sensor_trajectory=StationaryTrajectory(4, -3, yaw=2.5))
    twist = pose_to_twist(make_pose((3.2, -2.2, 1.7), yaw=2.54, pitch=0.25), np.zeros(3))
    return replace(scene, sensor_trajectory=SpatialTrajectory([[0, *twist[3:], *twist[:3]]]))


def _require_range(parameter: str, value: float, minimum: int, maximum: int) -> None:
    message = f"{parameter} is {value}. Give {minimum:,} to {maximum:,}."
    _require_argument(minimum <= value <= maximum, message)


def _require_argument(is_valid: bool, message: str) -> None:
    if not is_valid:
        raise MovesiftError(f"simulate: {message}")
