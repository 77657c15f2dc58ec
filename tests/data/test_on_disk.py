import resource
import sqlite3
from collections import defaultdict

import pytest
from hypothesis import given
from hypothesis import strategies as st

from deixis.core.errors import as_users_error
from deixis.core.on_disk import DiskDict, DiskList

# A file's name that isn't UTF-8 comes with surrogates.
texts = st.text(st.sampled_from("a1/\0é\udce9\uffff😀"), max_size=3)
keys = texts | st.integers(0, 2) | st.tuples(texts | st.integers(), texts)


@given(st.lists(st.tuples(texts, st.integers())))
def test_a_list_sorts_and_groups_as_python_does(items):
    kept, groups = DiskList(), defaultdict(list)
    for key, value in items:
        kept.append(value, key)
        groups[key].append(value)
    assert list(zip(kept.keys(), kept.groups(), strict=True)) == sorted(groups.items())
    assert list(kept) == [value for _, value in sorted(items, key=lambda item: item[0])]
    assert len(kept) == len(items)


@given(st.lists(st.tuples(keys, st.integers())), st.lists(keys))
def test_a_dictionary_answers_as_pythons_does(items, others):
    kept = DiskDict()
    for key, value in items:
        kept[key] = value
    asked = [*dict(items), *others]
    assert list(map(kept.get, asked)) == list(map(dict(items).get, asked))


def test_no_room_for_temporary_files_is_told_to_the_user():
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, limits[1]))
    try:
        with pytest.raises(sqlite3.OperationalError) as failure:
            DiskList().append(bytes(2**23))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "TMPDIR" in as_users_error(failure.value)
