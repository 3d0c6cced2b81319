"""Rows of `tracks.csv` and results that are built by hand."""

import numpy as np

from movesift import Recording
from movesift.segmentation.track_table import TRACK_BOX_DTYPE

PERSON_SIZE = (0.5, 0.45, 1.7)
CAR_SIZE = (4.3, 1.8, 1.5)


def build_track(track_id, positions, first_frame=0, size=PERSON_SIZE):
    """Return the rows of a track at 10 Hz. `positions` are x + iy, in consecutive frames."""
    positions = np.asarray(positions, complex)
    boxes = np.zeros(len(positions), TRACK_BOX_DTYPE)
    boxes["frame"] = first_frame + np.arange(len(positions))
    boxes["time"], boxes["track"] = boxes["frame"] / 10, track_id
    boxes["x"], boxes["y"] = positions.real, positions.imag
    boxes["length"], boxes["width"], boxes["height"] = size
    velocities = 10 * np.gradient(positions)
    boxes["vx"], boxes["vy"], boxes["moving_now"] = velocities.real, velocities.imag, velocities != 0
    return boxes


def build_empty_recording(frame_count):
    """Return a recording at 10 Hz whose frames cannot be read, like that of a loaded result."""
    return Recording([], [f"{index:06d}" for index in range(frame_count)], np.arange(frame_count) / 10, True)
