"""Which vertices of a surface patch follow a drag."""

import numpy as np
import pytest

from movesift.segmentation.classifier.marching_cubes import Mesh
from movesift.segmentation.editing.config import DEFAULT_EDITING_CONFIG
from movesift.segmentation.editing.deformation import SurfacePatch


@pytest.mark.parametrize(("shift_z", "is_outward"), [(2, True), (-2, False)])
def test_vertices_follow_by_their_spline_weight_unless_they_face_away(shift_z, is_outward):
    patch = SurfacePatch(
        mesh=Mesh(np.zeros((3, 3)), np.array([[0, 1, 2]])),
        normals=np.array([[0, 0, 1], [1, 0, 0], [0, 0, -1]]),
        spline_weights=np.array([1, 0.5, 1]),
        control_point=np.zeros(3),
        control_normal=np.array([0, 0, 1]),
        radius=1,
        config=DEFAULT_EDITING_CONFIG,
    )
    shift = np.array([0, 0, shift_z])
    assert patch.is_outward_shift(shift) is is_outward
    np.testing.assert_allclose(patch.deform_mesh(shift).vertices[:, 2], [shift_z, shift_z / 2, 0])
