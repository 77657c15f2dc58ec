"""The page for the paper's human comparison (section 8.1): which of two sentences describes a box better?"""

import random
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2

from deixis.evaluation.thumbnails import thumbnail
from deixis.formats.dataset import Box
from deixis.formats.errors import DeixisError
from deixis.formats.files import digest_of, read_stored, write_stored, write_text

_PHOTO_SIDE = 560


@dataclass(frozen=True)
class Pair:
    """Two descriptions of one box."""

    photo: Path
    box: Box
    human: str
    generated: str


def write_rating_page(out: Path, pairs: Sequence[Pair], *, count: int, seed: int) -> Path:
    """Writes a page of up to `count` random pairs at `out`, and returns the path of its answer key.

    Raters get the page alone. As in the paper, it doesn't even say that some sentences are generated.
    """
    if count < 1 or not pairs:
        raise DeixisError(f"{out} would be empty: {count} of {len(pairs)} pairs of sentences were asked for.")
    # Seeded by the answers too, so that knowing the seed and this code doesn't reveal them.
    generator = random.Random(digest_of(seed, [(pair.human, pair.generated) for pair in pairs]))
    chosen = generator.sample(pairs, min(count, len(pairs)))
    # Each side is used equally often, so that a rater's liking for one cancels out.
    sides = generator.sample(["a", "b"] * ((len(chosen) + 1) // 2), len(chosen))
    items = [_item(pair, side) for pair, side in zip(chosen, sides, strict=True)]
    page = digest_of(items)[:16]

    key = out.with_suffix(".key.json")
    if key.exists() and read_stored(key).get("page") != page:
        raise DeixisError(
            f"{key} is the key to another page, whose ratings can't be tallied without it. "
            "Choose another name for the page, or delete that key."
        )
    answers = [
        {"generated_side": side, "human": pair.human, "generated": pair.generated, "photo": str(pair.photo)}
        for pair, side in zip(chosen, sides, strict=True)
    ]
    write_stored(key, {"page": page, "pairs": answers})
    template = (resources.files("deixis.evaluation") / "templates" / "rating.html").read_text(encoding="utf-8")
    write_text(out, jinja2.Template(template, autoescape=True).render(page=page, items=items))
    return key


def _item(pair: Pair, generated_side: str) -> dict[str, Any]:
    """All that the page learns about a pair. The box is in percent of the photo."""
    uri, size = thumbnail(pair.photo, _PHOTO_SIDE)
    a, b = (pair.generated, pair.human) if generated_side == "a" else (pair.human, pair.generated)
    box = [round(100 * value / side, 2) for value, side in zip(pair.box, size * 2, strict=True)]
    return {"photo": uri, "aspect": round(size[0] / size[1], 4), "box": box, "a": _plain(a), "b": _plain(b)}


def _plain(sentence: str) -> str:
    """Takes off what models never write, and would give a person away: capitals, accents and punctuation."""
    text = re.sub(r"[\u2018\u2019\u02bc\u2032\u00b4`]", "'", sentence)
    text = re.sub(r"(?<=[a-z])[\u0300-\u036f]+", "", unicodedata.normalize("NFKD", text.casefold()))
    text = "".join(char if char == "'" or unicodedata.category(char)[0] in "LMN" else " " for char in text)
    words = (word.strip("'") for word in unicodedata.normalize("NFC", text).split())
    return " ".join(filter(None, words))
