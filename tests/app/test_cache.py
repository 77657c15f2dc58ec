import os
import time

import numpy as np
import pytest
from filelock import FileLock

from deixis.core.files import write_text
from deixis.core.storage import files_below
from deixis.data.stored.cache import PhotoCache
from tests.end_to_end.commands import deixis

MEGABYTE = {"features": np.zeros(250_000, np.float32)}


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("DEIXIS_CACHE", str(tmp_path))
    cache = PhotoCache.of("resnet18", "weights")
    for days in (40, 35, 2, 1):
        cache.put(f"{days}-days", MEGABYTE)
        os.utime(next(tmp_path.rglob(f"{days}-days.npz")), (time.time() - days * 86_400,) * 2)
    return cache


def kept(root):
    return sorted(path.stem for path in root.rglob("*.npz"))


def test_it_shows_the_size_and_prunes_what_has_been_unused_longest(cache, tmp_path):
    assert "| resnet18 | 4 | 4.0 |" in " ".join(deixis("cache")[1].split())
    assert cache.get("40-days")
    assert "Freed 1.0 MB" in deixis("cache", "--prune")[1]
    assert kept(tmp_path) == ["1-days", "2-days", "40-days"]
    deixis("cache", "--prune", "--keep-gb", 0.0025)
    assert kept(tmp_path) == ["1-days", "40-days"]
    assert deixis("cache", "--keep-gb", 0)[0] == 2


def test_pruning_spares_a_users_files_and_what_a_run_is_using(cache, tmp_path):
    spared = ["copies/0123456789abcdef/artifact", "models/mine/1/saved_model.pb", "v1/notes/today.txt"]
    for name in (*spared, "models/0.1.0-0123456789abcdef/refexp/1/saved_model.pb"):
        write_text(tmp_path / name, "content")
    with FileLock(tmp_path / "copies/0123456789abcdef/.lock"):
        assert deixis("cache", "--prune", "--keep-gb", 0)[0] == 0
    assert [name for name in files_below(tmp_path) if not name.endswith(".lock")] == spared


def test_features_may_be_shared_through_a_bucket(cache, bucket, monkeypatch):
    monkeypatch.setenv("DEIXIS_SHARED_CACHE", str(bucket))
    cache.put("shared", MEGABYTE)
    assert (len(files_below(bucket)), cache.get("shared").keys(), cache.get("1-days")) == (1, {"features"}, {})
