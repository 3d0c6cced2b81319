"""The covariance of a track's pose, from its last registration."""

import numpy as np

from movesift.geometry.poses import make_skew_matrix
from movesift.rigid.tracks.track import RigidTrack
from movesift.runtime.arrays import FloatArray


def compute_pose_covariance(track: RigidTrack, focal_length: float) -> FloatArray:
    """Return the (6, 6) covariance of a rotation, in radians, and a translation, in metres, in camera axes.

    The rotation is about a body's origin, or about the camera for the world. The covariance is zero in the
    frame that defines the pose.
    """
    fit, config = track.fit, track.config.uncertainty
    if fit.information is None or not track.keyframes:
        return np.zeros((6, 6))
    radius = track.largest_template.rms_radius
    centroid = track.compute_centroid()
    prior_information = np.eye(6) / (config.degenerate_deviation * radius) ** 2
    step_covariance = config.correlated_pixel_count * np.linalg.inv(fit.information + prior_information)
    step_covariance += np.eye(6) * (config.bias_px * centroid[2] / focal_length) ** 2
    twist_per_step = np.repeat([1 / radius, 1], 3)
    twist_covariance = (
        step_covariance * np.outer(twist_per_step, twist_per_step)
        + config.degenerate_deviation**2 * fit.degenerate_twists.T @ fit.degenerate_twists
    )
    adjoint = np.eye(6)  # Moves the centre of rotation from the centroid to the origin
    adjoint[3:, :3] = make_skew_matrix(centroid - (0 if track.is_world else track.camera_from_body[:3, 3]))
    return adjoint @ twist_covariance @ adjoint.T
