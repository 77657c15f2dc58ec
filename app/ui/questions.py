"""What the page asks a model about one photo of the review."""

from typing import Any

import numpy as np

from deixis.api.asking import model_for
from deixis.api.captioning import caption
from deixis.api.describing import describe
from deixis.api.detecting import Detection, detect
from deixis.api.locating import locate, locating
from deixis.api.wording import NOT_UNDERSTOOD, explanation, headline, ignored_words
from deixis.core.errors import DeixisError
from deixis.data.boxes import iou
from deixis.data.dataset import HIT_IOU, Box, Region, Sentence
from deixis.evaluation.metrics.checks import Check, audit_verdict
from deixis.ui.form import ActionForm
from deixis.ui.models import PageModels
from deixis.ui.review.entry import ReviewedPhoto
from deixis.ui.review.sheet import Opinion, Sheet, counts
from deixis.ui.review.store import Review


class Questions:
    """A form names its `photo`. Every box of that but the rejected ones is a candidate."""

    def __init__(self, review: Review, models: PageModels) -> None:
        self._review, self._models = review, models

    def locate(self, form: ActionForm) -> dict[str, Any]:
        """As `deixis locate` answers, whatever boxes the photo has, unless the model has no detector of its own.

        It leaves out the candidates, which a `search` would have to send for each of thousands of photos.
        """
        entry, question = self._entry(form), locating(form["phrase"])
        with self._models.turn("refexp") as model:
            (found,) = self._models.subject(entry, model, bool(form.json("search"))).answered_by(question)
        words = {"headline": headline(found), "explanation": explanation(found), "ignored": ignored_words([found])}
        return vars(found) | words | {"candidates": len(found.candidates)}

    def describe(self, form: ActionForm) -> dict[str, str]:
        """A phrase for each of the form's `boxes`, by its key."""
        entry, wanted = self._entry(form), form.json("boxes") or []
        if not set(wanted) <= (boxes := entry.sheet.candidates()).keys():
            raise DeixisError("That box is rejected, or has been deleted.")
        # A class that the model only proposed is a guess, which must not pass for the user's word.
        classes = [each.category if counts(each) else "" for each in boxes.values()]
        with self._models.turn("refexp") as model:
            described = describe(entry.path, [each.box for each in boxes.values()], classes=classes, model=model)
        return {key: each.text for key, each in zip(boxes, described, strict=True) if key in wanted}

    def caption(self, form: ActionForm) -> str:
        with self._models.turn("caption") as model:
            return caption(self._entry(form).path, model=model)[0].text

    def check(self, form: ActionForm) -> dict[str, Any]:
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

    def _entry(self, form: ActionForm) -> ReviewedPhoto:
        return self._review.entry(form["photo"])


def _detected(entry: ReviewedPhoto, model: str | None) -> list[Detection]:
    return detect(entry.path, model=model) if "detect" in model_for(model, "refexp", "locate").signatures() else []


def _opinion(entry: ReviewedPhoto, own: Box, text: str, others: list[Box], model: str | None) -> Opinion:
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
