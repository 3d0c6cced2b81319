"""Segment a bag online at the sensor's rate, and save the background model for the next run.

python examples/02_live_from_a_bag.py RECORDING.bag BACKGROUND.npz
"""

import sys
import time
from pathlib import Path

import movesift

recording = movesift.load(sys.argv[1])
background_path = Path(sys.argv[2])
if background_path.exists():
    segmenter = movesift.LiveSegmenter.load(background_path)
else:
    segmenter = movesift.LiveSegmenter(absorb_after=60)

clock_offset = time.monotonic() - recording.times[0]
for frame in recording:
    time.sleep(max(clock_offset + frame.time - time.monotonic(), 0))  # Until a driver would deliver it
    result = segmenter.push(frame)
    print(f"{frame.name}: {result.moving.sum()} moving points, {len(result.tracks)} tracks")
    for row in result.tracks:
        # `level` rotates to a frame with z up, so x and y are horizontal even if the sensor is tilted.
        x, y, _ = result.level @ [row["x"], row["y"], row["z"]]
        vx, vy, _ = result.level @ [row["vx"], row["vy"], row["vz"]]
        print(f"    {row['track']} at ({x:.1f}, {y:.1f}), velocity ({vx:.1f}, {vy:.1f}) m/s")

segmenter.save(background_path, overwrite=True)
