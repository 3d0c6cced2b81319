"""Model selection in the paper's EM, on a static wall."""

import numpy as np
import pytest

from movesift.geometry.poses import make_pose
from movesift.rigid.paper.em import _find_association_conflicts, estimate_motions
from movesift.rigid.paper.surfel_map import build_surfel_map
from tests.support.planes import build_wall_pyramid


@pytest.mark.parametrize("extra_shift", [0, 0.5], ids=["duplicate", "unsupported"])
def test_a_redundant_motion_is_removed(extra_shift):
    wall = build_surfel_map(build_wall_pyramid())
    result = estimate_motions(wall, wall, [np.eye(4), make_pose((0, 0, extra_shift))], 1)
    assert result.input_indices == [0]
    assert set(result.labels) == {1}
    np.testing.assert_allclose(result.reference_from_source[0], np.eye(4), atol=1e-6)


@pytest.mark.parametrize(
    ("first_cells", "second_cells", "expected"),
    [
        ([0, 1], [2, 0], [[0, 1, 1, 2]]),
        ([0, 1], [0, 1], []),
        ([0, -1], [-1, 1], []),
    ],
    ids=["shared cell", "same leaf", "unmatched"],
)
def test_two_leaves_conflict_if_they_match_one_cell(first_cells, second_cells, expected):
    assert _find_association_conflicts(np.array([first_cells, second_cells]), 3).tolist() == expected
