"""Turning photos, with or without boxes, into a model-labelled data set."""

import random
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path
from typing import TypeVar

from deixis.api.asking import model_with
from deixis.api.bulk import Outcome, Workspace, workspace
from deixis.api.masking import with_masks
from deixis.api.nouns import TAKES_NO_CLASSES, spoken_names
from deixis.api.wording import NOT_UNDERSTOOD
from deixis.beam_jobs.labelling import CaptionPhotos, LabelBoxes, PhraseBoxes
from deixis.core.errors import DeixisError
from deixis.core.limits import PHRASES_A_BOX
from deixis.core.storage import absolute, location
from deixis.data.dataset import LABELLED_SOURCE as SOURCE
from deixis.data.dataset import Box, Photo
from deixis.data.formats.tabular import write_csv
from deixis.data.labelled.folder import LabelledFolder, Sets, Written
from deixis.data.language.class_names import COCO_CATEGORIES, supplied_names
from deixis.data.media.photos import CLIP_SUFFIXES, PHOTO_SUFFIXES
from deixis.data.phrases.made import set_phrases
from deixis.data.reading.sources import read_boxes, read_folder
from deixis.evaluation.metrics.checks import FINE, Check, checks_of, label_verdicts
from deixis.evaluation.reports.checks import COLUMNS, LEGEND, check_card, check_row
from deixis.evaluation.reports.page import Card, Gallery
from deixis.serving.runtime.predictor import ModelFacts

T = TypeVar("T")
_Judged = tuple[list[Check], str]
"""A box's kept phrases and FINE, or else its best phrase and why that was not kept."""

MIN_CHANCE = 0.8
EXAMPLES = 24
"""Of each verdict, in the report."""


@dataclass(frozen=True)
class Label:
    """A phrase or a caption in the output."""

    image: str
    text: str
    boxes: tuple[Box, ...]
    """What it means, xywh in pixels: one box, several for a plural, and none for something absent or a caption."""
    source: str
    """`model-labelled`, or `edited` if a person wrote it."""


@dataclass(frozen=True)
class Labelling(Outcome):
    """What `label` wrote. Its `verdicts` count boxes, and those that are `fine` kept a phrase."""

    labels: tuple[Label, ...] = field(repr=False)


def label(
    photos: str | Path,
    out: str | Path,
    *,
    boxes: str | Path | None = None,
    names: str | Path | None = None,
    model: str | Path | None = None,
    checker: str | Path | None = None,
    min_chance: float | None = None,
    per_box: int = 1,
    plurals: bool = False,
    absent: bool = False,
    masks: bool = False,
    mask_model: str | Path | None = None,
    captions: bool = False,
    beam_options: Sequence[str] = (),
) -> Labelling:
    """Writes checked phrases for the photos in and below a folder, as a data set in the folder `out`.

    Args:
        boxes: annotations in any format. Their classes are the phrases' nouns. By default, the detector's boxes.
        names: a YAML file with what people call each class.
        checker: another model, which listens to each phrase.
        min_chance: the least chance that a listener must give a phrase's own box, by default 0.8.
        per_box: how many different phrases a box may keep, up to 6.
        plurals, absent: also write phrases for several boxes at once, and for classes that a photo lacks.
        masks, mask_model: give each box that has no mask one from SAM, or from that model.
        captions: caption whole photos and clips instead.
    """
    if min_chance is not None and not 0 <= min_chance <= 1:
        raise DeixisError(f"--min-chance can't be {min_chance:g}. Give a number from 0 to 1.")
    if per_box not in range(1, PHRASES_A_BOX + 1):
        raise DeixisError(f"--per-box can't be {per_box}. Give a whole number from 1 to {PHRASES_A_BOX}.")
    masks = masks or bool(mask_model)
    if captions and (boxes or names or checker or min_chance is not None or per_box > 1 or plurals or absent or masks):
        raise DeixisError("--captions describes whole photos. Leave out --boxes and the other options for phrases.")
    if (names or plurals or absent) and not boxes:
        raise DeixisError("--names, --plurals and --absent go by your own boxes' classes. Give those with --boxes.")
    photos, min_chance = absolute(photos), MIN_CHANCE if min_chance is None else min_chance
    if captions:
        return _caption(photos, location(out), model, beam_options)

    speaker = model_with("describe", model)
    dataset = read_boxes(location(boxes), photos, for_writing=True) if boxes else read_folder(photos, PHOTO_SUFFIXES)
    classes = _classes_in(dataset.photos)
    said = spoken_names(names, classes.union(dataset.class_ids), speaker)
    nouns = {name.label: name.singular for name in supplied_names(classes, dataset.class_ids, said)}
    if (plurals or absent) and not nouns:
        raise DeixisError(f"--plurals and --absent need classes, and the boxes in {boxes} have none. Leave them out.")
    job = _job(speaker, checker, boxes is None, nouns, per_box)
    segmenter = model_with("segment", mask_model) if masks else None
    warnings = [TAKES_NO_CLASSES.format(speaker.reference)] if nouns and not isinstance(job, PhraseBoxes) else []

    def sets_of(edited: Sequence[Photo]) -> Sets:
        if not (plurals or absent):  # Inflecting names takes seconds to start.
            return {}
        known = supplied_names(classes | _classes_in(edited), dataset.class_ids, said)
        return {photo.id: set_phrases(photo, known, plurals, absent) for photo in edited}

    with workspace(location(out), "label", beam_options) as space:
        made_by = {"model": speaker.reference, "checker": job.checker.reference if job.checker else "its own"}
        made_by |= {"mask_model": segmenter.reference} if segmenter else {}
        folder = LabelledFolder(space.folder, photos, made_by)
        judged: list[_Judged] = []
        labelled = []
        for answered in space.run(job, dataset):
            checks = checks_of(answered.photo, answered.chances)
            verdicts = label_verdicts(checks, min_chance, nouns if isinstance(job, PhraseBoxes) else ())
            # A checker that passed over a word has tested some other phrase.
            verdicts = [
                NOT_UNDERSTOOD if unread is not None and check.sentence.text else verdict
                for check, verdict, unread in zip(checks, verdicts, answered.unread_words(), strict=True)
            ]
            judged += (by_box := _by_box(checks, verdicts, per_box))
            labelled.append(_keeping(answered.photo, by_box))
        if segmenter:
            labelled = with_masks(labelled, segmenter, space.folder, beam_options)

        class_ids = dataset.class_ids or {name: number for number, name in COCO_CATEGORIES.items()}
        written = folder.write_phrases(labelled, class_ids, sets_of)
        review = (check_row(best, folder.name_of(best.photo), why) for (best, *_), why in judged if why != FINE)
        write_csv(space.folder / "review.csv", COLUMNS, review)
        settings = {"photos": str(photos), "boxes": str(boxes or "detected"), **made_by, "min_chance": min_chance}
        settings |= {"names": str(names or ""), "per_box": per_box, "plurals": plurals, "absent": absent}
        return _reported(space, folder, written, judged, len(labelled), settings, warnings)


def _classes_in(photos: Iterable[Photo]) -> set[str]:
    return {region.category for photo in photos for region in photo.regions}


def _job(
    speaker: ModelFacts, checker: str | Path | None, detects: bool, nouns: Mapping[str, str], per_box: int
) -> LabelBoxes:
    listener = model_with("locate", checker) if checker else None
    if detects and "detect" not in speaker.signatures:
        raise DeixisError(f"{speaker.reference} was exported without a detector. Give the boxes with --boxes.")
    if listener and listener.identity == speaker.identity:
        raise DeixisError(f"{checker} wrote the phrases, so it can't check them. Name another model with --checker.")
    if "phrases" in speaker.signatures and (nouns or per_box > 1):
        # Hearing a phrase costs a checker far more than making it did.
        return PhraseBoxes(speaker, listener, detects, nouns, per_box + 2 if listener else PHRASES_A_BOX)
    if per_box > 1:
        raise DeixisError(f"{speaker.reference} gives only one phrase for a box. Export it again, or omit --per-box.")
    if listener is None and "checks" not in speaker.signatures["describe"].outputs:
        raise DeixisError(
            f"{speaker.reference} has no held-out listener to check its phrases. Name another model with --checker."
        )
    return LabelBoxes(speaker, listener, detects)


def _by_box(checks: Sequence[Check], verdicts: Sequence[str], most: int) -> list[_Judged]:
    judged = []
    for _, pairs in groupby(zip(checks, verdicts, strict=True), lambda pair: pair[0].region.id):
        (best, why), *_ = own = list(pairs)
        kept = [check for check, verdict in own if verdict == FINE][:most]
        judged.append((kept, FINE) if kept else ([best], why))
    return judged


def _keeping(photo: Photo, judged: Sequence[_Judged]) -> Photo:
    regions = (
        replace(region, sentences=tuple(check.sentence for check in checks if verdict == FINE))
        for region, (checks, verdict) in zip(photo.regions, judged, strict=True)
    )
    return replace(photo, regions=tuple(regions))


def _reported(
    space: Workspace,
    folder: LabelledFolder,
    written: Written,
    judged: Sequence[_Judged],
    photos: int,
    settings: Mapping[str, object],
    warnings: Sequence[str],
) -> Labelling:
    counts = Counter(verdict for _, verdict in judged)
    kept = sum(len(checks) for checks, verdict in judged if verdict == FINE)
    sets = [
        Label(photo.path, text, tuple(region.box for region in regions), SOURCE)
        for photo in written.photos
        for text, regions, _ in written.sets.get(photo.id, ())
    ]
    groups = {"Plurals": [each for each in sets if each.boxes], "Absent": [each for each in sets if not each.boxes]}
    summary = (
        f"Kept {f'a {SOURCE} phrase' if kept == counts[FINE] else f'{kept:,} {SOURCE} phrases'} for {counts[FINE]:,} "
        f"of {len(judged):,} boxes in {photos:,} photos."
        + " The other boxes are in review.csv." * (counts[FINE] < len(judged))
        + " Added {:,} plurals and {:,} phrases for absent things.".format(*map(len, groups.values())) * bool(sets)
        + _edits_kept(folder, "Boxes")
        + " Phrases count only objects that have a box: `deixis audit` finds those that lack one."
        * (settings["boxes"] != "detected")
    )
    galleries = [_gallery(verdict, judged) for verdict, _ in counts.most_common()]
    galleries[1:1] = [_sampled(title, some, _label_card) for title, some in groups.items()]
    figures = {"source": SOURCE, "photos": photos, "phrases": kept, "sets": len(sets)}
    outcome = space.report("deixis label: phrases", summary, counts, galleries, settings, figures, warnings)
    singles = (
        Label(photo.path, each.text, (region.box,), each.source)
        for photo in written.photos
        for region in photo.regions
        for each in region.sentences
    )
    return Labelling(**vars(outcome), labels=(*singles, *sets))


def _caption(photos: Path, out: Path, model: str | Path | None, beam_options: Sequence[str]) -> Labelling:
    job = CaptionPhotos(model_with("caption", model))
    with workspace(out, "caption", beam_options) as space:
        made_by = {"model": job.model.reference}
        folder = LabelledFolder(space.folder, photos, made_by)
        answers = [each.photo for each in space.run(job, read_folder(photos, PHOTO_SUFFIXES + CLIP_SUFFIXES))]
        captioned = [photo for photo in answers if photo.captions]
        written = folder.write_captions(captioned).photos
        labels = [Label(photo.path, each.text, (), each.source) for photo in written for each in photo.captions]
        blank = len(answers) - len(captioned)
        outcome = space.report(
            "deixis label: captions",
            f"Wrote a {SOURCE} caption for {len(captioned):,} files. Captions are not checked."
            + f" Blank, and so without one: {blank:,}." * bool(blank)
            + _edits_kept(folder, "Files"),
            Counter(),
            [_sampled("Captions", [e for e in labels if not e.image.lower().endswith(CLIP_SUFFIXES)], _label_card)],
            settings={"photos": str(photos), **made_by},
            figures={"source": SOURCE, "photos": len(captioned)},
        )
        return Labelling(**vars(outcome), labels=tuple(labels))


def _edits_kept(folder: LabelledFolder, things: str) -> str:
    return f" {things} kept as people edited them: {folder.edits:,}." if folder.edits else ""


def _gallery(verdict: str, judged: Sequence[_Judged]) -> Gallery:
    def card(checks: Sequence[Check]) -> Card:
        return check_card(checks[0], verdict, *(("also", each.sentence.text) for each in checks[1:]))

    gallery = _sampled("Kept", [checks for checks, given in judged if given == verdict], card)
    return gallery if verdict == FINE else replace(gallery, title=f"Review: {verdict}", note=f"{gallery.note} {LEGEND}")


def _label_card(each: Label) -> Card:
    return Card(location(each.image), [("text", each.text)], [("truth", box) for box in each.boxes])


def _sampled(title: str, items: Sequence[T], card: Callable[[T], Card]) -> Gallery:
    drawn = random.Random(0).sample(items, min(EXAMPLES, len(items)))
    return Gallery(title, list(map(card, drawn)), f"{len(drawn)} of {len(items):,}, at random.")
