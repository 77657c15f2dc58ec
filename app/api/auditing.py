"""Ranking a data set's doubtful rows: its phrases, or if it has none, its classes and boxes."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from deixis.api.asking import model_with
from deixis.api.bulk import Outcome, Workspace, workspace
from deixis.api.wording import NOT_UNDERSTOOD, not_understood
from deixis.beam_jobs.labelling import CheckSentences
from deixis.core.errors import DeixisError
from deixis.core.storage import absolute, location, one_or_many
from deixis.data.dataset import SPLITS, Box, Dataset, Origin, Photo, Split
from deixis.data.formats.tabular import Cell, write_csv
from deixis.data.reading.sources import read_grounding
from deixis.data.splitting.splits import ALL_TRAIN
from deixis.evaluation.metrics.checks import (
    AMBIGUOUS,
    BOX_FALSE_ALARMS,
    FALSE_ALARMS,
    FINE,
    FITS_NO_BOX,
    MISSING_BOX,
    NO_RIVAL,
    UNCHECKED,
    WRONG_BOX,
    WRONG_CLASS,
    Check,
    audit_verdict,
    box_verdict,
    checks_of,
)
from deixis.evaluation.reports.checks import COLUMNS, LEGEND, check_card, check_row
from deixis.evaluation.reports.page import Card, Gallery
from deixis.models.auditing.suspects import FEWEST_PHOTOS, Suspect, find_suspects

_UNKNOWN_WORDS_SHOWN = 10


@dataclass(frozen=True)
class Finding:
    """A row of `audit.csv`: one phrase, one box of data without phrases, or an object that seems to lack a box."""

    verdict: str
    doubt: float
    """From 0 to 1."""
    image: str
    box: Box
    category: str
    text: str
    file: str
    line: int | str
    """A line's number, or in a file where that means nothing, a place such as `annotation 7`."""
    other_box: Box | None = None
    """The likeliest other box for a phrase."""
    other_class: str = ""
    """The likeliest other class for a box, or the class of a missing one."""
    unknown_words: tuple[str, ...] = ()
    """The words for which a phrase is `not understood`."""


@dataclass(frozen=True)
class Audit(Outcome):
    """What `audit` found. Its `verdicts` count the `rows`."""

    rows: tuple[Finding, ...] = field(repr=False)
    """The flagged ones first, and the most doubtful first."""

    @property
    def flagged(self) -> tuple[Finding, ...]:
        """The doubtful rows."""
        return tuple(row for row in self.rows if _is_flag(row.verdict))


def audit(
    data: str | Path | Sequence[str | Path],
    out: str | Path,
    *,
    split: Split | None = None,
    model: str | Path | None = None,
    top: int = 100,
    beam_options: Sequence[str] = (),
) -> Audit:
    """Ranks the phrases of `data`, or if it has none, its likely wrong classes and missing boxes.

    Every row goes into `audit.csv` in the folder `out`, and the `top` of each fault into its report.
    """
    if top < 1:
        raise DeixisError(f"--top can't be {top}. Give a whole number from 1 up.")
    if split not in (None, *SPLITS):
        raise DeixisError(f"--split can't be {split!r}. Give train, val or test.")
    if not (paths := [location(each) for each in one_or_many(data)]):
        raise DeixisError("There is no data to audit. Name a folder or an annotation file.")
    # No split is drawn and no leak is mended, so that every row is looked at.
    dataset = read_grounding(paths, replace(ALL_TRAIN, keep_leaks=True))
    described = [photo for photo in dataset.photos if any(region.sentences for region in photo.regions)]
    chosen = [photo for photo in described or dataset.photos if split in (None, photo.split)]
    if dataset.photos and not chosen:
        raise DeixisError(
            f"{paths[0]} has no {'phrases' if described else 'photos'} in its {split} split. Omit --split."
        )
    dataset, settings = (
        replace(dataset, photos=chosen),
        {"data": [str(absolute(each)) for each in paths], "split": split or "all"},
    )
    if described or not chosen:  # With no photo, the job says why.
        job = CheckSentences(model_with("locate", model))
        with workspace(location(out), "audit", beam_options) as space:
            return _audit_phrases(space, job, dataset, top, settings)
    if model:
        raise DeixisError(f"{paths[0]} has no phrases for --model to hear. Leave it out to audit the classes.")
    with workspace(location(out), "audit", beam_options) as space:
        return _audit_classes(space, dataset, top, settings)


def _audit_phrases(
    space: Workspace, job: CheckSentences, dataset: Dataset, top: int, settings: dict[str, Any]
) -> Audit:
    # Shards don't say where a row was read, so that they are still of use when rows have moved.
    origins = {s.id: s.origin for photo in dataset.photos for region in photo.regions for s in region.sentences}
    judged = [
        (check, _phrase_finding(check, unread, origins[check.sentence.id]))
        for each in space.run(job, dataset)
        for check, unread in zip(
            checks_of(each.photo, each.chances, each.match, each.fits), each.unread_words(), strict=True
        )
    ]
    judged.sort(key=lambda pair: (not _is_flag(pair[1].verdict), -pair[1].doubt))
    rows = [row for _, row in judged]
    has_match, can_refuse = (name in job.model.signatures["locate"].outputs for name in ("match", "is_understood"))

    def cells(check: Check, row: Finding) -> list[Cell]:
        more: list[Cell] = [check.sentence.id, check.sentence.source, row.doubt, check.match if has_match else None]
        unknown = [" ".join(row.unknown_words)] * can_refuse
        return [*check_row(check, row.image, row.verdict), *more, row.file, row.line, *unknown]

    header = [*COLUMNS, "sentence_id", "source", "doubt", "match", "file", "line", *["unknown_words"] * can_refuse]
    write_csv(space.folder / "audit.csv", header, (cells(*pair) for pair in judged))
    counts, galleries = Counter(row.verdict for row in rows), []
    for verdict, title in {
        FITS_NO_BOX: "Fits no box",
        WRONG_BOX: "Another box fits better",
        AMBIGUOUS: "Ambiguous",
    }.items():
        found = [(check, row) for check, row in judged if row.verdict == verdict]
        cards = [check_card(check, verdict, *_whereabouts(row)) for check, row in found[:top]]
        galleries.append(_gallery(title, cards, len(found), LEGEND))
    summary = (
        f"Of {len(rows):,} phrases, {counts[FITS_NO_BOX]:,} seem to fit no box, {counts[WRONG_BOX]:,} seem to mean "
        f"another box and {counts[AMBIGUOUS]:,} seem ambiguous. audit.csv ranks them all."
    )
    warnings = _flags(rows, f"The default model also flags about {sum(FALSE_ALARMS):.0%} of sound phrases")
    warnings += ["This model can't tell that a phrase fits no box, so it passes many such."] * (not has_match)
    warnings += _unchecked_phrases(rows)
    settings = settings | {"model": job.model.reference}
    outcome = space.report("deixis audit", summary, counts, galleries, settings, {"phrases": len(rows)}, warnings)
    return Audit(**vars(outcome), rows=tuple(rows))


def _phrase_finding(check: Check, unread: str | None, origin: Origin | None) -> Finding:
    own = check.photo.path, check.region.box, check.region.category, check.sentence.text
    if unread is not None:  # Its `match` is 0, which says nothing against the label.
        return Finding(NOT_UNDERSTOOD, 0.0, *own, *_file_and_line(origin), unknown_words=tuple(unread.split()))
    return Finding(audit_verdict(check), check.doubt, *own, *_file_and_line(origin), other_box=check.rival)


def _unchecked_phrases(rows: Iterable[Finding]) -> list[str]:
    """A warning, if any phrase was not understood."""
    unread = [row.unknown_words for row in rows if row.verdict == NOT_UNDERSTOOD]
    commonest = Counter(word for words in unread for word in words).most_common(_UNKNOWN_WORDS_SHOWN)
    named = not_understood(word for word, _ in commonest)
    return [f"Phrases that the model could not check: {len(unread):,}. {named}"] * bool(unread)


def _audit_classes(space: Workspace, dataset: Dataset, top: int, settings: dict[str, Any]) -> Audit:
    from deixis.beam_jobs.auditing import PlainViews
    from deixis.models.detectors.dense.settings import DenseSettings

    if len({photo.digest for photo in dataset.photos if photo.regions}) < FEWEST_PHOTOS:
        raise DeixisError(f"Each photo is judged by the others, so this needs {FEWEST_PHOTOS} or more with boxes.")
    views = PlainViews(dataset.photos, DenseSettings())
    photos: list[Photo] = list(space.sift(dataset, lambda *place: views.encode(dataset.photos, *place)))
    judged = ((each, box_verdict(each.doubt, bool(each.region))) for each in find_suspects(photos, views.features))
    found = [(each.photo, _class_finding(each, verdict)) for each, verdict in judged if verdict]
    found.sort(key=lambda pair: (not _is_flag(pair[1].verdict), -pair[1].doubt))
    rows = [row for _, row in found]

    header = ["image", "x", "y", "width", "height", "category", "verdict", "doubt", "other_class", "file", "line"]
    cells = ([r.image, *r.box, r.category, r.verdict, r.doubt, r.other_class, r.file, r.line] for r in rows)
    write_csv(space.folder / "audit.csv", header, cells)
    counts, galleries = Counter(row.verdict for row in rows), []
    for verdict, title in {WRONG_CLASS: "Another class fits better", MISSING_BOX: "May lack a box"}.items():
        cards = [_class_card(photo, row) for photo, row in found if row.verdict == verdict][:top]
        legend = "The box in doubt is red." + " The labelled ones are dashed yellow." * (verdict == MISSING_BOX)
        galleries.append(_gallery(title, cards, counts[verdict], legend))
    boxes = sum(len(photo.regions) for photo in photos)
    summary = (
        f"Of {boxes:,} boxes in {len(photos):,} photos, {counts[WRONG_CLASS]:,} seem to have the wrong class, and "
        f"{counts[MISSING_BOX]:,} objects seem to lack a box. audit.csv ranks them all."
    )
    warnings = _flags(rows, f"About {BOX_FALSE_ALARMS:.0%} of sound classes are flagged too")
    if counts[UNCHECKED]:
        warnings.append(
            f"Boxes with no class, or no other to confuse it with, and so unchecked: {counts[UNCHECKED]:,}."
        )
    outcome = space.report("deixis audit", summary, counts, galleries, settings, {"boxes": boxes}, warnings)
    return Audit(**vars(outcome), rows=tuple(rows))


def _class_finding(suspect: Suspect, verdict: str) -> Finding:
    photo, region = suspect.photo, suspect.region
    if region:
        category, place = region.category, _file_and_line(region.origin)
    else:
        category, place = "", (next((each.origin.file for each in photo.regions if each.origin), ""), "")
    own = photo.path, suspect.box, category, ""
    return Finding(verdict, suspect.doubt or 0.0, *own, *place, other_class=suspect.other_class)


def _class_card(photo: Photo, row: Finding) -> Card:
    labelled = [("truth", region.box) for region in photo.regions] if row.verdict == MISSING_BOX else []
    lines = [("labelled", row.category)] * bool(row.category)
    lines += [("looks like", row.other_class or "an object"), ("doubt", f"{row.doubt:.0%}"), *_whereabouts(row)]
    return Card(location(photo.path), [*lines, ("photo", _shown(photo.path))], [*labelled, ("wrong", row.box)])


def _file_and_line(origin: Origin | None) -> tuple[str, int | str]:
    file, place = origin or ("", "")
    return file, int(number[1]) if (number := re.fullmatch(r"line (\d+)", place)) else place


def _whereabouts(row: Finding) -> list[tuple[str, str]]:
    place = f"line {row.line}" if isinstance(row.line, int) else row.line
    return [("read from", ", ".join(filter(None, [_shown(row.file), place])))] if row.file else []


def _shown(path: str) -> str:
    return location(path).name.encode(errors="replace").decode()


def _is_flag(verdict: str) -> bool:
    return verdict not in (FINE, NO_RIVAL, UNCHECKED, NOT_UNDERSTOOD)


def _flags(rows: Iterable[Finding], caution: str) -> list[str]:
    count = sum(_is_flag(row.verdict) for row in rows)
    return [f"Rows that need a look: {count:,}. {caution}, so look before changing any."] * bool(count)


def _gallery(title: str, cards: Sequence[Card], total: int, legend: str) -> Gallery:
    return Gallery(title, cards, f"The {len(cards):,} most doubtful of {total:,}. {legend}")
