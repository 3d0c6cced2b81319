"""Count the objects that cross a line in a result of `segment`, and list their speeds.

python examples/05_count_traffic.py OUT X1 Y1 X2 Y2
"""

import sys

import movesift

result = movesift.load_result(sys.argv[1])
counts = movesift.count_tracks(result, lines=[[float(value) for value in sys.argv[2:]]])
(line,) = counts.lines
print(f"{line.forward} forward, {line.backward} backward")

speeds = dict(result.track_summary[["track", "median_speed"]].tolist())
for time, track_id in line.crossings[["time", "track"]].tolist():
    print(f"Track {track_id} crosses at {time:.1f}, at {speeds[track_id]:.1f} m/{counts.time_unit}")
