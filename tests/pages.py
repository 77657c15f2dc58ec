"""The README and the docs, as tests read them."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[1]
INDEX = ROOT / "docs/README.md"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]


def links(page):
    """The file and the anchor of each link that stays in the repository, in order."""
    found = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text())
    return [((page.parent / file).resolve() if file else page, anchor) for file, anchor in found]


def commands(page):
    """The words of each command that the page shows in a block of `sh`, or after a prompt, in order."""
    blocks = re.findall(r"```(sh|console)\n(.*?)```", page.read_text().replace("\\\n", " "), re.S)
    shown = ((kind, line) for kind, block in blocks for line in block.splitlines())
    lines = (line.removeprefix("$ ") for kind, line in shown if kind == "sh" or line.startswith("$ "))
    return [words for line in lines if (words := tuple(shlex.split(line, comments=True)))]
