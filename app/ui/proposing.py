"""Proposing boxes of the person's own classes, and of no others."""

import secrets
from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any

from deixis.api.asking import model_for
from deixis.api.detecting import detecting
from deixis.api.locating import locating
from deixis.core.errors import DeixisError
from deixis.core.files import digest_of
from deixis.core.limits import MAX_PHRASES
from deixis.data.boxes import clip_box, iou
from deixis.data.dataset import HIT_IOU, LABELLED_SOURCE, DetectedBox
from deixis.data.language.class_names import class_names
from deixis.ui.form import ActionForm
from deixis.ui.learning import Learning
from deixis.ui.models import PageModels
from deixis.ui.review.entry import ReviewedPhoto
from deixis.ui.review.sheet import LabelledBox, Sheet, counts
from deixis.ui.review.store import Review

_SAME_OBJECT_IOU = 0.8
"""Boxes of different classes may nest, as a person's and their coat's do. From this overlap on they are one thing."""


class Proposing:
    """A class is proposed by the page's model if that was trained on it, else by what has been learnt on the page.

    Until a photo has been learnt, and whenever the person asks, the model looks for the other classes by their names.
    """

    def __init__(self, review: Review, models: PageModels, learning: Learning) -> None:
        self._review, self._models, self._learning = review, models, learning

    def propose(self, form: ActionForm) -> dict[str, Any]:
        """Replaces the proposed boxes. Unless `asked` to, it does so only on a bare photo, and once for what is known.

        The answer's `others` are the classes that the model saw and the person has not chosen.
        """
        entry, is_asked, classes = self._review.entry(form["photo"]), bool(form.json("asked")), self._review.classes
        sheet, own = entry.sheet, self._models.own_classes()
        trained = set(filter(None, map(classes.find, own)))
        learnt = self._learning.classes() - trained
        named = [each for each in classes.names if each not in trained | learnt and (is_asked or not learnt | trained)]
        model = self._models.reference("refexp")
        proposer = digest_of(model, sorted(trained), named, learnt and self._learning.identity())[:12]
        # Only a trained model proposes ahead of the person. Anything else is outdated by the photo that they are on.
        is_early = form.json("ahead") and (learnt or not trained)
        if is_early:
            self._learning.expect(entry)
        # The default model is a large download, which someone who sets out to draw their own classes never needs.
        is_needless = not classes.names and model is None and self._review.data
        if not is_asked and (not entry.is_bare or sheet.proposer == proposer or is_early or is_needless):
            return entry.detail()
        found = [each for each in self._learning.propose(entry) if each.category in learnt] if learnt else []
        others: list[str] = []
        if "refexp" in self._models.in_use and (trained or named or not learnt):
            by_model, others = self._by_model(entry, trained, named)
            found = [*by_model, *found]

        def patch(now: Sheet) -> dict[str, Any]:
            """Boxes must not change under a person who has begun on them."""
            boxes = _replacing(entry, found, lambda _: True) if is_asked or now == sheet else {}
            return {"proposer": proposer, "boxes": boxes}

        return (self._review.change(entry.id, patch) if classes.names else entry.detail()) | {"others": others}

    def similar(self, form: ActionForm) -> dict[str, Any]:
        """Proposes the photo's objects that are like the form's `box`, and like its other boxes of that class."""
        entry = self._review.entry(form["photo"])
        if not (box := entry.sheet.boxes.get(form["box"])) or not (name := box.category):
            raise DeixisError("Give the box a class first, and the others will get it too.")
        shown = [
            each.box for each in entry.sheet.boxes.values() if each is box or (counts(each) and each.category == name)
        ]
        found = self._learning.similar(entry, shown, name)

        def is_outdated(each: LabelledBox) -> bool:
            return each.category == name and each.box != box.box

        return self._review.change(entry.id, lambda _: {"boxes": _replacing(entry, found, is_outdated)})

    def _by_model(
        self, entry: ReviewedPhoto, trained: set[str], named: Sequence[str]
    ) -> tuple[list[DetectedBox], list[str]]:
        """Its boxes of those classes, and the names of any others that it sees."""
        with self._models.turn("refexp") as model:
            if "detect" not in model_for(model, "refexp", "locate").signatures():
                return [], []
            subject = self._models.subject(entry, model, is_one_of_many=True)
            seen = [(each, self._review.classes.find(each.label)) for each in subject.answered_by(detecting(None))]
            found = [DetectedBox(d.box, name, d.confidence) for d, name in seen if name and name in (*trained, *named)]
            unseen = class_names([name for name in named if all(each.category != name for each in found)][:MAX_PHRASES])
            answers = subject.answered_by(locating([f"all the {each.plural}" for each in unseen])) if unseen else []
        for name, answer in zip(unseen, answers, strict=True):
            fitting = (each for each in answer.candidates if each.box in answer.boxes)
            found += [DetectedBox(each.box, name.label, each.fits or each.score) for each in fitting]
        others = dict.fromkeys(each.label for each, name in seen if not name)
        return sorted(found, key=lambda each: -each.confidence), list(others)


def _replacing(
    entry: ReviewedPhoto, found: Sequence[DetectedBox], is_outdated: Callable[[LabelledBox], bool]
) -> dict[str, Any]:
    """A patch of the sheet's boxes. An object that has a box already, even a rejected one, gets no other."""
    gone = dict.fromkeys(key for key, b in entry.sheet.boxes.items() if b.is_untouched_proposal and is_outdated(b))
    boxes, batch = [each for key, each in entry.sheet.boxes.items() if key not in gone], secrets.token_hex(3)
    new: dict[str, Any] = {}
    for each in found:
        if box := clip_box([round(number, 1) for number in each.box], entry.photo.width, entry.photo.height):
            limits = [HIT_IOU if other.category in (each.category, "") else _SAME_OBJECT_IOU for other in boxes]
            if (iou(box, [other.box for other in boxes])[0] < limits).all():
                boxes.append(LabelledBox(box, each.category, LABELLED_SOURCE, "proposed"))
                new[f"m{batch}{len(new):04}"] = asdict(boxes[-1])
    return gone | new
