"""The errors that poses from GNSS, wheel odometry and SLAM have."""

from enum import StrEnum
from itertools import accumulate

import numpy as np

from movesift.geometry.poses import twist_to_pose
from movesift.runtime.arrays import Pose, Poses


class PoseError(StrEnum):
    """A kind of error. The comments give its magnitude at scale 1."""

    DRIFT = "drift"  # 2 cm and 0.1 degrees more with each scan, in one direction
    JITTER = "jitter"  # 10 cm and 0.5 degrees on each scan, in a random direction
    JUMP = "jump"  # 0.5 m and 1 degree on the second half, as after a loop closure
    MOUNT = "mount"  # The sensor is 20 cm and 1 degree from where the poses say.


_MAGNITUDES = {  # Metres and degrees
    PoseError.DRIFT: (0.02, 0.1),
    PoseError.JITTER: (0.1, 0.5),
    PoseError.JUMP: (0.5, 1.0),
    PoseError.MOUNT: (0.2, 1.0),
}


def add_pose_error(world_from_sensor: Poses, kind: PoseError, scale: float = 1.0, seed: int = 0) -> Poses:
    """Return (F, 4, 4) poses with an error of `scale` times the kind's magnitude, in random directions."""
    rng, (metres, degrees) = np.random.default_rng(seed), _MAGNITUDES[kind]

    def sample_error() -> Pose:
        directions = rng.normal(size=(2, 3))
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        return twist_to_pose(scale * (directions * [[np.radians(degrees)], [metres]]).ravel(), np.zeros(3))

    if kind is PoseError.JITTER:
        return np.array([pose @ sample_error() for pose in world_from_sensor])
    if kind is PoseError.MOUNT:
        return world_from_sensor @ sample_error()
    steps = np.linalg.inv(world_from_sensor[:-1]) @ world_from_sensor[1:]
    steps[slice(None) if kind is PoseError.DRIFT else len(steps) // 2] @= sample_error()
    return np.array(list(accumulate(steps, np.matmul, initial=world_from_sensor[0])))
