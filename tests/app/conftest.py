import pytest

from tests.app.colour_world import save_models


@pytest.fixture(scope="session")
def colour_models(tmp_path_factory):
    return save_models(tmp_path_factory.mktemp("colour-models"))
