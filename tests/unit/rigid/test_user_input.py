"""The body IDs of seed masks."""

import pytest

from movesift.rigid.user_input import get_next_body_id


@pytest.mark.parametrize(("body_ids", "expected"), [({}, 2), ({3: 9, 4: 2}, 10), ({3: 65534}, 2)])
def test_get_next_body_id(body_ids, expected):
    assert get_next_body_id(body_ids) == expected
