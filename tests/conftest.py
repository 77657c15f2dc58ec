import os
from pathlib import Path

import pytest
from hypothesis import settings

import deixis  # noqa: F401  Configures TensorFlow before any test imports it.
from deixis.core.storage import location
from tests.bucket import Bucket, dask_setup

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real sample, ../shared/data, is absent")
    return folder


@pytest.fixture(scope="session", autouse=True)
def _private_feature_cache(tmp_path_factory):
    os.environ["DEIXIS_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def bucket(tmp_path_factory, monkeypatch):
    """An empty folder of a bucket."""
    monkeypatch.setenv("TEST_BUCKET", str(tmp_path_factory.mktemp("bucket")))
    monkeypatch.setattr(Bucket, "uploads_left", None)
    monkeypatch.setattr(Bucket, "is_down", False)
    dask_setup()
    return location("gs://bucket/my work")
