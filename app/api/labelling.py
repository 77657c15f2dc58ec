"""Turning photos, with or without boxes, into a model-labelled data set."""

import random
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from deixis.api.asking import model_with
from deixis.api.bulk import Summary, workspace
from deixis.beam_jobs.labelling import CaptionPhotos, LabelBoxes
from deixis.core.errors import DeixisError
from deixis.core.files import atomically
from deixis.core.storage import absolute, in_bucket, location
from deixis.data.coco_categories import COCO_CATEGORIES
from deixis.data.dataset import LABELLED_SOURCE as SOURCE
from deixis.data.dataset import Id, Photo
from deixis.data.formats import caption_table, coco, coco_captions, gref, refer, table
from deixis.data.formats.base import Output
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
        dataset = read_boxes(boxes, photos) if boxes else read_folder(photos, PHOTO_SUFFIXES)
        judged: list[tuple[Check, str]] = []
        labelled, count = [], 0
        for photo, chances in space.run(job, dataset):
            checks = checks_of(photo, chances)
            verdicts = label_verdicts(checks, min_chance)
            judged += zip(checks, verdicts, strict=True)
            count += 1
            if FINE in verdicts:
                regions = (
                    region if verdict == FINE else replace(region, sentences=())
                    for region, verdict in zip(photo.regions, verdicts, strict=True)
                )
                labelled.append(replace(photo, regions=tuple(regions)))

        made_by = {"model": job.model.reference, "checker": job.checker.reference if job.checker else "held out"}
        classes = dataset.class_ids or {name: number for number, name in COCO_CATEGORIES.items()}
        output = _output(space.folder, photos, labelled, made_by, classes)
        _write_phrases(output)
        review = (check_row(check, output.name_of(check.photo), why) for check, why in judged if why != FINE)
        write_csv(space.folder / "review.csv", COLUMNS, review)

        counts = Counter(verdict for _, verdict in judged)
        return space.report(
            "deixis label: phrases",
            f"Kept a {SOURCE} phrase for {counts[FINE]:,} of {len(judged):,} boxes in {count:,} photos. "
            "The other boxes are in review.csv.",
            verdicts_table("Boxes", counts) if counts else None,
            [_gallery(verdict, judged) for verdict, _ in counts.most_common()],
            settings={"photos": str(photos), "boxes": str(boxes or "detected"), **made_by, "min_chance": min_chance},
            figures={"source": SOURCE, "photos": count, "verdicts": counts},
        )


def label_with_captions(photos: Path, out: Path, *, model: str | None, beam_options: Sequence[str] = ()) -> Summary:
    photos = absolute(photos)
    job = CaptionPhotos(model_with("caption", model))
    with workspace(out, "caption", beam_options) as space:
        captioned = [photo for photo, _ in space.run(job, read_folder(photos, PHOTO_SUFFIXES + CLIP_SUFFIXES))]
        made_by = {"model": job.model.reference}
        output = _output(space.folder, photos, captioned, made_by, {})
        coco_captions.write_captions(space.folder / "coco_captions.json", output)
        caption_table.write_table(space.folder / f"{SOURCE}.csv", output)
        shown = _sample([photo for photo in captioned if not photo.is_clip])
        cards = [Card(location(photo.path), [("caption", photo.captions[0].text)]) for photo in shown]
        return space.report(
            "deixis label: captions",
            f"Wrote a {SOURCE} caption for {len(captioned):,} files. Captions are not checked.",
            None,
            [Gallery("Captions", cards, "A random sample.")],
            settings={"photos": str(photos), **made_by},
            figures={"source": SOURCE, "photos": len(captioned)},
        )


def _output(
    folder: Path, photo_folder: Path, photos: Sequence[Photo], made_by: Mapping[str, str], classes: Mapping[str, Id]
) -> Output:
    """Links `images` to the folder of photos. A bucket has no links, so with one the photos go by whole paths."""
    if links := not (in_bucket(folder) or in_bucket(photo_folder)):
        with atomically(folder / "images") as draft:
            draft.symlink_to(photo_folder)

    def name_of(photo: Photo) -> str:
        path = location(photo.path)
        is_linked = links and not in_bucket(path) and path.is_relative_to(photo_folder)
        return ("images" / path.relative_to(photo_folder) if is_linked else path).as_posix()

    return Output(folder, photos, name_of, classes, {"description": f"{SOURCE} by deixis", **made_by})


def _write_phrases(output: Output) -> None:
    refer.write_refs(output.folder / SOURCE, output)
    coco.write_mdetr(output.folder / "mdetr.json", output, SOURCE)
    generations = (gref.Generation(region.id, sentence.text) for _, region, sentence in output.phrases())
    gref.write_generation(output.folder / "toolbox.json", generations)
    table.write_table(output.folder / f"{SOURCE}.csv", output)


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
