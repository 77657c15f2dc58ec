from unittest import mock

import pytest

from tests.app.colour_world import save_models
from tests.models.tiny_sam import tiny_sam


@pytest.fixture(scope="session")
def colour_models(tmp_path_factory):
    return save_models(tmp_path_factory.mktemp("colour-models"))


@pytest.fixture(scope="session")
def segmenter(tmp_path_factory):
    """The folder of versions of a tiny SAM, exported as the built-in one is."""
    from deixis.api.defaults import export_heads, shipped_model
    from deixis.models.segmenters.sam import Sam

    folder = tmp_path_factory.mktemp("segmenter")
    with mock.patch("deixis.models.segmenters.sam.Sam", return_value=Sam(str(tiny_sam(folder / "weights", seed=4)))):
        export_heads(shipped_model("segment"), folder / "segment/1")
    return folder / "segment"
