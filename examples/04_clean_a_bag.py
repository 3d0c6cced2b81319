"""Write a bag again without the points of moving objects, so that mapping can be rerun on it.

python examples/04_clean_a_bag.py RECORDING.bag OUT
"""

import sys
from pathlib import Path

import movesift

output_directory = Path(sys.argv[2])
result = movesift.segment(movesift.load(sys.argv[1]))
result.save(output_directory, movesift.Outputs(bag=True))

(bag_path,) = output_directory.glob("static.*")  # static.bag for ROS 1, static.mcap for ROS 2
print(f"{bag_path} lacks {sum(mask.sum() for mask in result.moving)} moving points.")
