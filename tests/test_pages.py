"""Quick checks of the docs. `make test-manual` runs their commands."""

import re

import pytest

from deixis.cli import COMMANDS, parse
from deixis.pipeline.recipe_files import load_recipe, parse_override
from docs.generator.markdown import anchor
from docs.generator.pages import REFERENCE, pages
from tests.pages import INDEX, PAGES, ROOT, commands, links


def calls_of(program):
    return {words[1:] for page in PAGES for words in commands(page) if words[0] == program}


@pytest.mark.usefixtures("bucket")  # Some commands name one, and Google's libraries are an extra.
def test_every_command_shown_is_well_formed_and_every_command_is_shown():
    shown = calls_of("deixis")
    for arguments in map(parse, shown):
        if "recipe" in arguments:
            load_recipe(arguments.recipe, dict(map(parse_override, arguments.set)))
    assert {words[0] for words in shown} == set(COMMANDS) - {"demo"}
    assert [script for script, *_ in calls_of("python") if script != "-m" and not (ROOT / script).is_file()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for target, place in links(page):
        assert target.exists()
        if place:
            assert f"#{place}" in map(anchor, re.findall(r"^#+ (.*)", target.read_text(), re.M)), target


def test_the_index_leads_to_every_page():
    assert set(PAGES) - {target for target, _ in links(INDEX)} == {ROOT / "README.md", INDEX}


def test_the_pages_that_are_drawn_from_the_code_are_up_to_date():
    stale = [name for name, text in pages().items() if (REFERENCE / name).read_text() != text]
    assert stale == [], "Run `make docs`."
