"""Quick checks of the docs. `make test-manual` runs their commands."""

import re

import pytest

from deixis.cli import COMMANDS, parse
from deixis.pipeline.recipe_files import load_recipe, parse_override
from tests.pages import PAGES, ROOT, commands


@pytest.mark.usefixtures("bucket")  # Some commands name one, and Google's libraries are an extra.
def test_every_command_shown_is_well_formed_and_every_command_is_shown():
    shown = commands("deixis")
    for arguments in map(parse, shown):
        if "recipe" in arguments:
            load_recipe(arguments.recipe, dict(map(parse_override, arguments.set)))
    assert {words[0] for words in shown} == set(COMMANDS) - {"demo"}
    assert [script for script, *_ in commands("python") if script != "-m" and not (ROOT / script).is_file()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings], target
