"""The model card that travels inside an exported model: for programs as JSON, for people as Markdown."""

from pathlib import Path
from typing import Any

from deixis.core.files import read_stored, write_stored, write_text
from deixis.core.storage import is_file
from deixis.models.encoders.settings import ImageTextSettings

EXTRAS = Path("assets.extra")
CARD = EXTRAS / "model_card.json"
TRAINED_WEIGHTS = EXTRAS / "trained"
"""The Keras weights, for `--init-from`."""


def write_card(model: Path, card: dict[str, Any], markdown: str) -> None:
    """Writes both forms into a SavedModel's folder."""
    write_stored(model / CARD, card)
    write_text(model / EXTRAS / "model_card.md", markdown)


def read_card(model: Path) -> dict[str, Any]:
    """The JSON card in a SavedModel's folder. Empty for a model that deixis did not export."""
    path = model / CARD
    return read_stored(path) if is_file(path) else {}


def encoder_of(card: dict[str, Any]) -> ImageTextSettings:
    """That of a model which has an image-text encoder. One of boxes alone names none, and has the usual one."""
    recipe = card["recipe"]
    return ImageTextSettings(**(recipe.get("sentences") or recipe).get("backbone", {}))
