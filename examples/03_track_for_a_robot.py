"""Track the object in a seed mask, with the uncertainty of each pose, and save its model for the next run.

python examples/03_track_for_a_robot.py VIDEO SEED.png MODELS
"""

import sys

import numpy as np
from PIL import Image

import movesift

recording = movesift.load(sys.argv[1])
seed_mask = np.asarray(Image.open(sys.argv[2]))
tracker = movesift.BodyTracker()
for index, frame in enumerate(recording):
    result = tracker.push(frame, seed=seed_mask if index == 0 else None)
    world_from_body, covariance, in_view = result.estimates[2]  # Body IDs start at 2.
    position_std_mm = 1000 * np.sqrt(covariance[3:, 3:].trace())
    print(
        f"{frame.name}: at {world_from_body[:3, 3].round(3)} m, "
        + (f"within {position_std_mm:.1f} mm" if in_view else "lost")
    )

movesift.save_models(sys.argv[3], tracker.models, overwrite=True)
