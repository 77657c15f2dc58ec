"""What the page asks a model about one photo of the review."""

import secrets
from dataclasses import asdict
from typing import Any

import numpy as np

from deixis.api.asking import Subject, model_for, model_with, pinned
from deixis.api.captioning import caption
from deixis.api.describing import Description, describe
from deixis.api.detecting import Detection, detect
from deixis.api.images import Picture
from deixis.api.locating import locate, locating
from deixis.api.wording import NOT_UNDERSTOOD, explanation, headline, ignored_words
from deixis.core.errors import DeixisError
from deixis.core.files import digest_of
from deixis.data.boxes import clip_box, iou
from deixis.data.dataset import HIT_IOU, LABELLED_SOURCE, Box, Region, Sentence
from deixis.data.stills import probe_all
from deixis.evaluation.metrics.checks import Check, audit_verdict
from deixis.serving.runtime.predictor import Predictor
from deixis.serving.runtime.recalling import Sightings
from deixis.ui.form import Form
from deixis.ui.models import PageModels
from deixis.ui.review.sheet import LabelledBox, Opinion, Sheet, counts
from deixis.ui.review.store import Entry, Review


class Questions:
    """A form names its `photo`. Every box of that but the rejected ones is a candidate."""

    def __init__(self, review: Review, models: PageModels) -> None:
        self._review, self._models = review, models
        self._sighted: tuple[Predictor | None, Sightings | None] = None, None

    def propose(self, form: Form) -> dict[str, Any]:
        """Replaces the proposed boxes. Unless `asked` to, each model does so once, and only on a photo with none."""
        entry, is_asked = self._entry(form), bool(form.json("asked"))
        with self._models.turn("refexp") as model:
            proposer = digest_of(model)[:12]

            def is_wanted(sheet: Sheet) -> bool:
                is_bare = sheet.status == "open" and all(map(_is_proposal, sheet.boxes.values()))
                return is_asked or (is_bare and sheet.proposer != proposer)

            if not is_wanted(entry.sheet):
                return entry.detail()
            found = _detected(entry, model)
        return self._review.change(
            entry.id, lambda now: {"proposer": proposer, "boxes": _proposals(entry, found)} if is_wanted(now) else {}
        )

    def locate(self, form: Form) -> dict[str, Any]:
        """As `deixis locate` answers, whatever boxes the photo has, unless the model has no detector of its own.

        It leaves out the candidates, which a `search` would have to send for each of thousands of photos.
        """
        entry, question = self._entry(form), locating(form["phrase"])
        with self._models.turn("refexp") as model:
            (found,) = self._subject(entry, model, bool(form.json("search"))).answered_by(question)
        words = {"headline": headline(found), "explanation": explanation(found), "ignored": ignored_words([found])}
        return vars(found) | words | {"candidates": len(found.candidates)}

    def describe(self, form: Form) -> Description:
        entry = self._entry(form)
        if form["box"] not in (boxes := entry.sheet.candidates()):
            raise DeixisError("That box is rejected, or has been deleted.")
        # A class that the model only proposed is a guess, which must not pass for the user's word.
        classes = [each.category if counts(each) else "" for each in boxes.values()]
        with self._models.turn("refexp") as model:
            described = describe(entry.path, [each.box for each in boxes.values()], classes=classes, model=model)
        return described[list(boxes).index(form["box"])]

    def caption(self, form: Form) -> str:
        with self._models.turn("caption") as model:
            return caption(self._entry(form).path, model=model)[0].text

    def check(self, form: Form) -> dict[str, Any]:
        """Keeps the model's opinion with a saved phrase, unless that or its box has changed meanwhile."""
        entry, box, key = self._entry(form), form["box"], form["phrase"]

        def claim(sheet: Sheet) -> tuple[Box, str] | None:
            owner = sheet.boxes.get(box)
            return (owner.box, owner.phrases[key].text) if owner and key in owner.phrases else None

        sheet = entry.sheet
        if (checked := claim(sheet)) is None:
            return entry.detail()
        others = [each.box for name, each in sheet.candidates().items() if name != box]
        with self._models.turn("refexp") as model:
            opinion = vars(_opinion(entry, *checked, others, model))
        patch = {"boxes": {box: {"phrases": {key: {"opinion": opinion}}}}}
        return self._review.change(entry.id, lambda now: patch if claim(now) == checked else {})

    def _subject(self, entry: Entry, reference: str | None, is_one_of_many: bool = False) -> Subject:
        """What the networks see is kept with what `deixis locate` keeps for a folder."""
        version = pinned(reference, "refexp")
        model = model_for(version, "refexp", "locate")
        if self._sighted[0] is not model:
            self._sighted = model, Sightings.of(model_with("locate", version))
        boxes = None if "detect" in model.signatures() else [b.box for b in entry.sheet.candidates().values()] or None
        if isinstance(info := next(probe_all([entry.path])), DeixisError):
            raise info
        picture = Picture(entry.path, str(entry.path), str(entry.path), info.width, info.height, info.digest)
        return Subject(picture, boxes, model, None, self._sighted[1], is_one_of_many)

    def _entry(self, form: Form) -> Entry:
        return self._review.entry(form["photo"])


def _detected(entry: Entry, model: str | None) -> list[Detection]:
    return detect(entry.path, model=model) if "detect" in model_for(model, "refexp", "locate").signatures() else []


def _is_proposal(box: LabelledBox) -> bool:
    """Of the page's own, and untouched. An audit's comes with an opinion."""
    return box.status == "proposed" and box.opinion is None


def _proposals(entry: Entry, found: list[Detection]) -> dict[str, Any]:
    """A patch of the sheet's boxes. An object that has a box already, even a rejected one, gets no other."""
    staying = [each.box for each in entry.sheet.boxes.values() if not _is_proposal(each)]
    new = [
        LabelledBox(box, each.label, LABELLED_SOURCE, "proposed")
        for each in found
        if (box := clip_box([round(number, 1) for number in each.box], entry.photo.width, entry.photo.height))
        and iou(box, staying).max(initial=0) < HIT_IOU
    ]
    gone = dict.fromkeys(key for key, each in entry.sheet.boxes.items() if _is_proposal(each))
    batch = secrets.token_hex(3)
    return gone | {f"m{batch}{number:04}": asdict(each) for number, each in enumerate(new)}


def _opinion(entry: Entry, own: Box, text: str, others: list[Box], model: str | None) -> Opinion:
    """As `deixis audit` judges. Any phrase picks a lone box, so that gets the detector's objects as rivals."""
    others = others or [each.box for each in _detected(entry, model) if iou(each.box, own)[0, 0] < HIT_IOU]
    (found,) = locate(entry.path, text, [own, *others], model=model)
    if found.verdict == "not_understood":
        return Opinion(NOT_UNDERSTOOD, note=explanation(found))
    ranked = list(found.candidates)
    mine = ranked.pop(int(np.argmax(iou(own, [each.box for each in ranked]))))
    rival, rival_chance, rival_fits = (ranked[0].box, ranked[0].score, ranked[0].fits) if ranked else (None, 0.0, 0.0)
    fits = None if mine.fits is None else (mine.fits, rival_fits or 0.0)
    match = 1.0 if found.match is None else found.match
    check = Check(entry.photo, Region("", own), Sentence("", text, ""), mine.score, rival, rival_chance, match, fits)
    return Opinion(audit_verdict(check), check.doubt, mine.score, rival, rival_chance, note=explanation(found))
