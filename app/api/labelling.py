"""Turning photos, with or without boxes, into a model-labelled data set."""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from deixis.api.asking import model_with
from deixis.api.bulk import Summary, workspace
from deixis.beam_jobs.labelling import CaptionPhotos, LabelBoxes
from deixis.core.errors import DeixisError
from deixis.core.storage import absolute, location
from deixis.data.coco_categories import COCO_CATEGORIES
from deixis.data.dataset import LABELLED_SOURCE as SOURCE
from deixis.data.labelled.folder import LabelledFolder
from deixis.data.photos import CLIP_SUFFIXES, PHOTO_SUFFIXES
from deixis.data.sources import read_boxes, read_folder
from deixis.data.tabular import write_csv
from deixis.evaluation.metrics.checks import FINE, Check, checks_of, label_verdicts
from deixis.evaluation.reports.checks import COLUMNS, LEGEND, check_card, check_row, verdicts_table
from deixis.evaluation.reports.page import Card, Gallery

T = TypeVar("T")

EXAMPLES = 24
"""Of each verdict, in the report."""


def label(
    photos: Path,
    out: Path,
    *,
    boxes: Path | None,
    model: str | None,
    checker: str | None,
    min_chance: float,
    beam_options: Sequence[str] = (),
) -> Summary:
    """Describes the boxes in `boxes`, of any format, or else the detector's, and keeps the phrases that pass."""
    photos = absolute(photos)
    job = _labelling_job(model, checker, detects=boxes is None)
    with workspace(out, "label", beam_options) as space:
        made_by = {"model": job.model.reference, "checker": job.checker.reference if job.checker else "held out"}
        folder = LabelledFolder(space.folder, photos, made_by)
        dataset = read_boxes(boxes, photos) if boxes else read_folder(photos, PHOTO_SUFFIXES)
        judged: list[tuple[Check, str]] = []
        labelled, count = [], 0
        for photo, chances in space.run(job, dataset):
            checks = checks_of(photo, chances)
            verdicts = label_verdicts(checks, min_chance)
            judged += zip(checks, verdicts, strict=True)
            count += 1
            regions = (
                region if verdict == FINE else replace(region, sentences=())
                for region, verdict in zip(photo.regions, verdicts, strict=True)
            )
            labelled.append(replace(photo, regions=tuple(regions)))

        folder.write_phrases(labelled, dataset.class_ids or {name: number for number, name in COCO_CATEGORIES.items()})
        review = (check_row(check, folder.name_of(check.photo), why) for check, why in judged if why != FINE)
        write_csv(space.folder / "review.csv", COLUMNS, review)

        counts = Counter(verdict for _, verdict in judged)
        return space.report(
            "deixis label: phrases",
            f"Kept a {SOURCE} phrase for {counts[FINE]:,} of {len(judged):,} boxes in {count:,} photos. "
            f"The other boxes are in review.csv.{_edits_kept(folder, 'Boxes')}",
            verdicts_table("Boxes", counts) if counts else None,
            [_gallery(verdict, judged) for verdict, _ in counts.most_common()],
            settings={"photos": str(photos), "boxes": str(boxes or "detected"), **made_by, "min_chance": min_chance},
            figures={"source": SOURCE, "photos": count, "verdicts": counts},
        )


def label_with_captions(photos: Path, out: Path, *, model: str | None, beam_options: Sequence[str] = ()) -> Summary:
    photos = absolute(photos)
    job = CaptionPhotos(model_with("caption", model))
    with workspace(out, "caption", beam_options) as space:
        made_by = {"model": job.model.reference}
        folder = LabelledFolder(space.folder, photos, made_by)
        captioned = [photo for photo, _ in space.run(job, read_folder(photos, PHOTO_SUFFIXES + CLIP_SUFFIXES))]
        folder.write_captions(captioned)
        shown = _sample([photo for photo in captioned if not photo.is_clip])
        cards = [Card(location(photo.path), [("caption", photo.captions[0].text)]) for photo in shown]
        return space.report(
            "deixis label: captions",
            f"Wrote a {SOURCE} caption for {len(captioned):,} files. Captions are not checked."
            + _edits_kept(folder, "Files"),
            None,
            [Gallery("Captions", cards, "A random sample.")],
            settings={"photos": str(photos), **made_by},
            figures={"source": SOURCE, "photos": len(captioned)},
        )


def _edits_kept(folder: LabelledFolder, things: str) -> str:
    return f" {things} kept as people edited them: {folder.edits:,}." if folder.edits else ""


def _labelling_job(model: str | None, checker: str | None, detects: bool) -> LabelBoxes:
    speaker = model_with("describe", model)
    listener = model_with("locate", checker) if checker else None
    if detects and "detect" not in speaker.signatures:
        raise DeixisError(f"{speaker.reference} was exported without a detector. Give the boxes with --boxes.")
    if listener is None and "checks" not in speaker.signatures["describe"].outputs:
        raise DeixisError(
            f"{speaker.reference} has no held-out listener to check its phrases. Name another model with --checker."
        )
    if listener and listener.identity == speaker.identity:
        raise DeixisError(f"{checker} wrote the phrases, so it can't check them. Name another model with --checker.")
    return LabelBoxes(speaker, listener, detects)


def _gallery(verdict: str, judged: Sequence[tuple[Check, str]]) -> Gallery:
    checks = [check for check, given in judged if given == verdict]
    cards = [check_card(check, verdict) for check in _sample(checks)]
    note = f"{len(cards)} of {len(checks):,}, at random."
    return Gallery("Kept", cards, note) if verdict == FINE else Gallery(f"Review: {verdict}", cards, f"{note} {LEGEND}")


def _sample(items: Sequence[T]) -> list[T]:
    return random.Random(0).sample(items, min(EXAMPLES, len(items)))
