"""How well inpainted frames match the background that moving objects occluded."""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

import movesift
from movesift.geometry.poses import transform_points
from movesift.simulation.lidar import SpinningLidar
from movesift.simulation.objects import Scene, StationaryTrajectory


def measure_inpainting(lidar: SpinningLidar, scene: Scene, frame_count: int) -> tuple[float, float]:
    """Return the recall and the precision of inpainting.

    Recall is the fraction of the occluded background, as far as another frame observed it, that has an
    inpainted point within one cell. Precision is the fraction of the inpainted points within about half a
    metre of a surface that the frame would observe without moving objects.
    """
    simulation = lidar.record_scene(scene, frame_count)
    recording = simulation.recording
    result = movesift.segment(recording)
    cell_size = result.settings.cell
    static_points = [
        transform_points(frame.pose, frame.points[object_ids == 0])
        for frame, object_ids in zip(recording, simulation.object_ids, strict=True)
    ]
    observed_tree = KDTree(np.concatenate(static_points))
    empty_scene = replace(scene, moving_objects=[])
    empty_recording = lidar.record_scene(empty_scene, frame_count).recording
    dense_lidar = replace(lidar, elevations=np.linspace(lidar.elevations[0], lidar.elevations[-1], 400))

    is_recalled, is_correct = [], []
    for index in range(2, frame_count, 9):
        world_from_sensor = recording.poses[index]
        points = result.filled(index).points
        background = transform_points(world_from_sensor, empty_recording[index].points)
        occluded = background[KDTree(static_points[index]).query(background)[0] > cell_size]
        occluded = occluded[observed_tree.query(occluded)[0] < cell_size / 2]
        is_recalled.append(KDTree(transform_points(world_from_sensor, points)).query(occluded)[0] < cell_size)

        fixed_scene = replace(empty_scene, sensor_trajectory=StationaryTrajectory(*world_from_sensor[:2, 3]))
        visible_surface = dense_lidar.record_scene(fixed_scene, 1).recording[0].points
        inpainted = points[np.count_nonzero(~result.moving[index]) :]
        tolerances = 0.5 + 0.02 * np.linalg.norm(inpainted, axis=1)
        is_correct.append(KDTree(visible_surface).query(inpainted)[0] < tolerances)
    return float(np.concatenate(is_recalled).mean()), float(np.concatenate(is_correct).mean())
