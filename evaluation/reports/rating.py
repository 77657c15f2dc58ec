"""The paper's human comparison (section 8.1): a page that asks which sentence describes a box better, and its tally."""

import random
import re
import statistics
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Any, Literal, TypeVar

import jinja2
from pydantic import AwareDatetime, BaseModel, ValidationError

from deixis.core.errors import DeixisError
from deixis.core.files import digest_of, read_stored, write_stored, write_text
from deixis.core.progress import say
from deixis.data.dataset import Box
from deixis.evaluation.reports.thumbnails import thumbnail_uri

_PHOTO_SIDE = 560


@dataclass(frozen=True)
class RatedPair:
    """Two descriptions of one box."""

    photo: Path
    box: Box
    human: str
    generated: str


def write_rating_page(out: Path, pairs: Sequence[RatedPair], *, count: int, seed: int) -> Path:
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
    if len(chosen) < count:
        say(f"The page has {len(chosen):,} of the {count:,} pairs asked for, since the data has no more.")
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
    template = (resources.files("deixis.evaluation.reports") / "templates" / "rating.html").read_text(encoding="utf-8")
    write_text(out, jinja2.Template(template, autoescape=True).render(page=page, items=items))
    return key


def _item(pair: RatedPair, generated_side: str) -> dict[str, Any]:
    """All that the page learns about a pair. The box is in percent of the photo."""
    uri, size = thumbnail_uri(pair.photo, _PHOTO_SIDE)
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


_Z_95 = statistics.NormalDist().inv_cdf(0.975)


@dataclass(frozen=True)
class Tally:
    """The raters' votes, added up."""

    share: float
    """Of generated sentences, the share rated better than a person's or equal. Each pair weighs the same."""
    interval: tuple[float, float]
    """Wilson's 95% interval, over pairs: a second rating of a pair is not independent, so it adds nothing."""
    better: int
    """Ratings that preferred the generated sentence. With `equal` and `worse`, all the ratings."""
    equal: int
    worse: int
    raters: int
    rated_pairs: int
    pairs: int

    def __str__(self) -> str:
        low, high = self.interval
        return (
            f"Generated sentences rated better or equal: {self.share:.1%} "
            f"(95% interval {low:.1%} to {high:.1%})\n"
            f"Ratings: {self.better} better, {self.equal} equal, {self.worse} worse. "
            f"Raters: {self.raters}. Pairs rated: {self.rated_pairs} of {self.pairs}."
        )


class _Answer(BaseModel):
    generated_side: Literal["a", "b"]


class _Key(BaseModel):
    format_version: Literal[1]
    page: str
    pairs: list[_Answer]


class _Ratings(BaseModel):
    format_version: Literal[1]
    page: str
    rater: str
    saved_at: AwareDatetime
    choices: list[Literal["a", "b", "equal"] | None]


def tally(key: Path, ratings: Sequence[Path]) -> Tally:
    """Pools raters' files. Of several from one rater, only the last saved counts."""
    answers = _read(key, _Key, "the .key.json file that was written beside a rating page")
    sheets = []
    for path in ratings:
        sheet = _read(path, _Ratings, "a file saved from a rating page")
        if sheet.page != answers.page or len(sheet.choices) != len(answers.pairs):
            raise DeixisError(f"{path} rates another page than {key} belongs to. Use that page's own key.")
        sheets.append(sheet)
    latest = {sheet.rater: sheet.choices for sheet in sorted(sheets, key=lambda sheet: sheet.saved_at)}

    verdicts: Counter[str] = Counter()
    shares = []
    for answer, *choices in zip(answers.pairs, *latest.values(), strict=True):
        meanings = {answer.generated_side: "better", "equal": "equal"}
        votes = Counter(meanings.get(choice, "worse") for choice in choices if choice)
        if votes:
            verdicts += votes
            shares.append(1 - votes["worse"] / votes.total())
    if not shares:
        raise DeixisError(f"No pair of {key} is rated in the files given. Rate some, and save the ratings again.")
    share = statistics.fmean(shares)
    return Tally(
        share=share,
        interval=_wilson_interval(share, len(shares)),
        better=verdicts["better"],
        equal=verdicts["equal"],
        worse=verdicts["worse"],
        raters=sum(map(any, latest.values())),
        rated_pairs=len(shares),
        pairs=len(answers.pairs),
    )


def _wilson_interval(share: float, count: int) -> tuple[float, float]:
    # SciPy's takes only whole numbers of successes, and raters who disagree give fractions.
    pull = _Z_95**2 / count
    centre = (share + pull / 2) / (1 + pull)
    reach = (pull * share * (1 - share) + pull**2 / 4) ** 0.5 / (1 + pull)
    return max(centre - reach, 0.0), min(centre + reach, 1.0)


_File = TypeVar("_File", bound=BaseModel)


def _read(path: Path, layout: type[_File], expected: str) -> _File:
    try:
        return layout.model_validate_json(path.read_text(encoding="utf-8-sig", errors="replace"))
    except OSError as error:
        raise DeixisError(f"{path} can't be read ({error.strerror}). Give {expected}.") from error
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "content"
        raise DeixisError(f"{path}, {place}: {first['msg']}. Give {expected}.") from error
