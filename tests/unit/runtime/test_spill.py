"""Containers that spill to disk."""

import pickle
import weakref

import numpy as np
import pytest

from movesift.runtime import spill
from movesift.runtime.spill import SpillCache, SpillList, count_bytes


@pytest.mark.parametrize("memory_bytes", [0, 20, 1000])
def test_a_list_keeps_its_items_with_any_memory_budget(monkeypatch, memory_bytes):
    monkeypatch.setattr(spill, "MEMORY_BYTES", memory_bytes)
    items = SpillList()
    assert [items.append(np.full(2, value)) for value in range(4)] == [0, 1, 2, 3]
    for copy in (items, pickle.loads(pickle.dumps(items))):
        assert [item.tolist() for item in copy.get_items()] == [[0, 0], [1, 1], [2, 2], [3, 3]]


def test_a_full_cache_recomputes_new_items():
    cache = SpillCache(16)
    for index in range(3):
        cache.get(index, lambda: np.zeros(1))
    assert [cache.get(index, lambda: np.ones(1))[0] for index in range(3)] == [0, 0, 1]


def test_bytes_are_counted_in_nested_tuples():
    assert count_bytes((np.zeros(3, "f4"), (np.zeros(2, "u1"), "text"))) == 14


def test_a_list_beyond_its_budget_releases_all_its_items(monkeypatch):
    monkeypatch.setattr(spill, "MEMORY_BYTES", 20)
    items = SpillList([np.zeros(2), np.ones(2)])
    references = [weakref.ref(item) for item in items.get_items()]
    assert all(reference() is not None for reference in references)
    items.append(np.full(2, 2))
    assert all(reference() is None for reference in references)
    assert [item[0] for item in items.get_items()] == [0, 1, 2]
