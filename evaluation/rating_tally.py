"""From the files that raters save to the paper's figure: how often a generated sentence is no worse."""

import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar

from pydantic import AwareDatetime, BaseModel, ValidationError

from deixis.formats.errors import DeixisError

_Z_95 = statistics.NormalDist().inv_cdf(0.975)


@dataclass(frozen=True)
class Tally:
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
