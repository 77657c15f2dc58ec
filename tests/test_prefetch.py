import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from deixis.core.prefetch import map_prefetching


@given(st.lists(st.integers()))
def test_it_gives_what_map_gives(items):
    assert list(map_prefetching(str, items)) == list(map(str, items))


def test_the_next_two_items_are_worked_on_before_they_are_asked_for_and_no_more():
    begun = [threading.Event() for _ in range(4)]
    results = map_prefetching(threading.Event.set, begun)
    next(results)
    assert begun[2].wait(timeout=60)
    results.close()
    assert [each.is_set() for each in begun] == [True, True, True, False]


def test_an_error_comes_in_its_place_and_leaves_no_thread():
    before = set(threading.enumerate())
    results = map_prefetching(int, ["1", "one", "3"])
    assert next(results) == 1
    with pytest.raises(ValueError, match="one"):
        next(results)
    assert set(threading.enumerate()) <= before
