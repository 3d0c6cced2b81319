"""Stages on disk: the round trip, recovery from damage, and the selection of a run."""

from typing import NamedTuple

import numpy as np
import pytest

from movesift.runtime.arrays import IntArray, Points
from movesift.storage.checkpoint import StageLog, resumable


class Geometry(NamedTuple):
    points: Points


class Item(NamedTuple):
    values: IntArray
    geometry: Geometry


def create_item(value):
    return Item(np.array([value]), Geometry(np.full((2, 3), value, "f4")))


@pytest.mark.parametrize(
    ("damage", "expected_values"),
    [
        (lambda content: content, [0, 1, 2, 9]),
        (lambda content: content[:-1], [0, 1, 9]),
        (lambda content: content[:-1] + b"\xff", [0, 1, 9]),
        (lambda content: content[:5], [9]),
    ],
)
def test_a_stage_continues_after_its_last_intact_record(tmp_path, damage, expected_values):
    with (path := tmp_path / "stage").open("a+b") as file:
        stage = StageLog(file, Item)
        assert [stage.append(create_item(value)) for value in range(3)] == [0, 1, 2]
    path.write_bytes(damage(path.read_bytes()))
    with path.open("a+b") as file:
        stage = StageLog(file, Item)
        stage.append(create_item(9))
        items = list(stage.get_items())
    assert [item.geometry.points[1, 2] for item in items] == expected_values
    assert [item.values[0] for item in items] == expected_values


@pytest.mark.parametrize(("run_key", "expected_count"), [("a" * 24, 1), ("b" * 24, 0)])
def test_only_the_same_run_is_resumed(tmp_path, run_key, expected_count):
    def run_until_interrupted():
        with resumable(tmp_path / "checkpoint") as store:
            store.select_run("a" * 24)
            store("stage", Item).append(create_item(0))
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_until_interrupted()
    with resumable(tmp_path / "checkpoint") as store:
        store.select_run(run_key)
        assert len(store("stage", Item).get_items()) == store.resumed == expected_count
    assert list(tmp_path.iterdir()) == []
