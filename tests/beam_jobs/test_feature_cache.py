import numpy as np
import pytest

from deixis.core.errors import DeixisError
from deixis.data.stored.cache import PhotoCache, TextCache


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("DEIXIS_CACHE", str(tmp_path))


@pytest.mark.parametrize("fault", [np.nan, np.inf])
def test_numbers_that_are_not_finite_are_refused_and_leave_the_cache_as_it_was(fault):
    photos, texts = PhotoCache.of("net"), TextCache.of("net")
    photos.put("abc", {"vectors": np.ones(2, np.float16), "labels": np.array([b"dog"])})
    with pytest.raises(DeixisError, match="not finite"):
        photos.put("abc", {"vectors": np.array([1, fault], np.float16)})
    with pytest.raises(DeixisError, match="not finite"):
        texts.put({"dog": np.array([1, fault])})
    assert (photos.get("abc")["vectors"].tolist(), texts.get(["dog"])) == ([1, 1], {})


def test_a_stored_entry_that_is_not_finite_counts_as_missing(tmp_path):
    photos = PhotoCache.of("net")
    photos.put("abc", {"vectors": np.ones(2)})
    np.savez(next(tmp_path.rglob("abc.npz")), vectors=[1, np.nan])
    assert photos.get("abc") == {}
