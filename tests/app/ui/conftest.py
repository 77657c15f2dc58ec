import pytest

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


@pytest.fixture(autouse=True)
def _own_account(tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_data_path", lambda name: tmp_path / "account" / name)
