import pytest

from deixis.ui.learning import Learning
from tests.app.ui.driving import Person
from tests.browser import chromium_page


@pytest.fixture(scope="module")
def page():
    with chromium_page(1366, 700) as page:
        page.set_default_timeout(120_000)
        page.on("dialog", lambda dialog: dialog.accept())
        yield page


@pytest.fixture
def person(page):
    yield Person(page)
    page.goto("about:blank")


@pytest.fixture
def model(colour_models):
    return "--model", colour_models / "served"


@pytest.fixture
def without_learning(monkeypatch):
    """For tests of other things on bare photos, since loading the backbone is slow."""
    monkeypatch.setattr(Learning, "_work", lambda _: None)
    monkeypatch.setattr(Learning, "classes", lambda _: set())


@pytest.fixture(autouse=True)
def _own_account(tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_data_path", lambda name: tmp_path / "account" / name)
