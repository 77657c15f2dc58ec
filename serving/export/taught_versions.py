"""Makes a new version of a SavedModel that differs from it only in its taught words and its card."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from deixis.core.files import digest_of, file_digest
from deixis.evaluation.tables import Table
from deixis.models.few_shot.support import SupportSets
from deixis.models.few_shot.words import WORDS_FILE, TaughtWord, write_taught
from deixis.serving.export.card import EXTRAS, TRAINED_WEIGHTS, read_card, write_card
from deixis.serving.runtime.versions import publish

ASSETS = Path("assets")
_HEADING = "## Taught words"


def can_be_taught(model: Path) -> bool:
    """Whether a SavedModel's folder has a table of taught words and a card."""
    return (model / ASSETS / WORDS_FILE).is_file() and bool(read_card(model))


def publish_taught(
    model: Path, base: Path, words: Sequence[TaughtWord], examples: SupportSets, facts: Sequence[Mapping[str, Any]]
) -> Path:
    """Returns the new version's folder in `base`. `facts` about each word go on its card."""
    with tempfile.TemporaryDirectory(prefix="deixis-") as temporary:
        # Links, which `publish` follows. Every write below replaces a link, and leaves its target alone.
        staged = Path(temporary, "model")
        for file in filter(Path.is_file, model.rglob("*")):
            link = staged / file.relative_to(model)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(file.absolute())
        for folder in (ASSETS, TRAINED_WEIGHTS):
            write_taught(staged / folder, words)
        examples.write(staged / TRAINED_WEIGHTS)

        card = read_card(model)
        identity = digest_of(card["id"], file_digest(staged / ASSETS / WORDS_FILE))
        # Without the digest, a gate scores this version afresh and doesn't trust the untaught one's score.
        card |= {"id": identity, "taught_from": card["id"], "taught": list(facts), "val_digest": None}
        markdown = (model / EXTRAS / "model_card.md").read_text("utf-8").partition(_HEADING)[0].rstrip()
        rows = [[fact["word"], fact["like"], str(fact["photos"])] for fact in facts]
        note = "The figures above were measured before these were taught."
        section = f"\n\n{Table(_HEADING, ['word', 'like', 'photos'], rows, note)}" if rows else ""
        write_card(staged, card, f"{markdown}{section}\n")
        return base / str(publish(staged, base))
