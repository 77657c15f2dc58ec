import pytest

from tests.serving.tiny_models import save_stand_in


@pytest.fixture(scope="session")
def stand_in(tmp_path_factory):
    """A tiny SavedModel with `locate`, `echo` and `spin`. Its tests share the xdist group `serving`."""
    return save_stand_in(tmp_path_factory.mktemp("stand-in"))
