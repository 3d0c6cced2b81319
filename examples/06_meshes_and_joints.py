"""Print the joints of a mechanism, and write each moving part as a mesh in its last pose in the world.

python examples/06_meshes_and_joints.py VIDEO OUTPUT_DIRECTORY
"""

import sys
from pathlib import Path

import numpy as np
import trimesh

import movesift

motion = movesift.find_bodies(movesift.load(sys.argv[1]))
for joint in motion.joints:
    parent = "the world" if joint.parent == 1 else f"body {joint.parent}"
    low, high = joint.range
    travel = f"{np.degrees(high - low):.0f} degrees" if joint.type == "revolute" else f"{high - low:.2f} m"
    print(f"body {joint.child}: {joint.type} joint to {parent}, axis {np.round(joint.axis, 2)}, {travel}")

output_directory = Path(sys.argv[2])
output_directory.mkdir(parents=True, exist_ok=True)
for body_id, body in motion.bodies.items():
    vertices, faces, colours = motion.mesh(body_id)
    mesh = trimesh.Trimesh(vertices, faces, vertex_colors=colours)
    mesh.apply_transform(body.poses[-1]).export(output_directory / f"body_{body_id}.glb")
