"""The README and the docs, as tests read them."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def commands(program):
    """The arguments of each distinct call of `program` that the pages show, in order."""
    blocks = (block for page in PAGES for block in re.findall(r"```sh\n(.*?)```", page.read_text(), re.S))
    lines = (line for block in blocks for line in block.replace("\\\n", " ").splitlines())
    calls = (shlex.split(line, comments=True)[1:] for line in lines if line.startswith(f"{program} "))
    return list(dict.fromkeys(map(tuple, calls)))
