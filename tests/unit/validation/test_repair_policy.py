from dataclasses import replace

import numpy as np
import pytest

from movesift import MovesiftError, Recording
from movesift.validation.repair_policy import apply_repair, reject_recording

UNREPAIRED_NOTES = ("Cause. Repairs are off, so the input is used unchanged.",)


@pytest.mark.parametrize(
    ("repair", "expected_notes"), [(True, ("Cause. Action.",)), (False, UNREPAIRED_NOTES)]
)
def test_repair_is_applied_only_if_enabled(repair, expected_notes):
    recording = Recording.from_arrays([np.ones((1, 3))], [np.eye(4)], repair=repair)
    result = apply_repair(recording, replace(recording, poses=None), "Cause.", "Action.")
    assert result.notes == expected_notes
    assert (result.poses is None) == repair


def test_rejection_raises_unless_repairs_are_off():
    recording = Recording.from_arrays([np.ones((1, 3))])
    with pytest.raises(MovesiftError, match=r"Cause\. Advice\. --no-repair"):
        reject_recording(recording, "Cause.", "Advice.")
    assert reject_recording(replace(recording, repair=False), "Cause.", "Advice.").notes == UNREPAIRED_NOTES
