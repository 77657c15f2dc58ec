"""Which pages are drawn from the code."""

from pathlib import Path

from docs.generator import commands, formats, http, python, recipes, sizes

REFERENCE = Path(__file__).parents[1] / "reference"


def pages() -> dict[str, str]:
    """Each page's text, by its file's name."""
    return {
        f"{name}.md": f"<!-- Written by `make docs`, from docs/generator/{name}.py and the code. -->\n\n"
        + "\n\n".join(filter(None, module.blocks()))
        + "\n"
        for module in (commands, formats, http, python, recipes, sizes)
        for name in [module.__name__.rpartition(".")[2]]
    }
