"""Remove the moving objects from a drive, and write the static map.

python examples/01_clean_a_map.py RECORDING OUT
"""

import sys

import movesift

recording = movesift.load(sys.argv[1])
result = movesift.segment(recording)
print(result)

result.save(sys.argv[2], movesift.Outputs(clouds=True, map_format="laz"))
print(f"{result.moving[0].sum()} points move in the first scan. The map has {len(result.static_map())}.")
