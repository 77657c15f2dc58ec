"""What the page can ask for. Each action takes a form, and returns a JPEG file or what JSON can hold."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from deixis.core.errors import DeixisError
from deixis.core.files import digest_of
from deixis.core.storage import location
from deixis.data.media.photos import PHOTO_SUFFIXES
from deixis.ui.form import ActionForm, with_upload_name
from deixis.ui.learning import Learning
from deixis.ui.models import PageModels
from deixis.ui.pictures import SIDES, check_decodes, mask_pictures, picture
from deixis.ui.proposing import Proposing
from deixis.ui.questions import Questions
from deixis.ui.review.entry import ReviewedPhoto
from deixis.ui.review.exporting import export_place, export_review, formats_for, left_out
from deixis.ui.review.sheet import UNFLAGGED, counts
from deixis.ui.review.store import Reclassing, Review
from deixis.ui.review.training import PageTraining
from deixis.ui.teaching import Teaching
from deixis.ui.wording import in_page_words

_PROBLEMS_SHOWN = 50


class Actions:
    """Photos are asked for by the review's ids and never by path, so no other file can be."""

    def __init__(self, review: Review, models: PageModels, settings: Sequence[str] = ()) -> None:
        """`settings` are those of `deixis train --set`."""
        self._review, self._models = review, models
        self._undoings: list[Reclassing] = []
        # Whoever names a model of their own classes has chosen those.
        if review.opened.kind == "boxes" and not review.classes.slots:
            review.classes.include(models.own_classes())
        self.training = PageTraining(review, models, [f"--set={each}" for each in settings])
        self.learning = Learning(review, settings, lambda: self.training.is_running)

    def close(self) -> None:
        self.training.stop()
        self.learning.close()

    def by_name(self) -> dict[str, Callable[[ActionForm], Any]]:
        asking, teaching = Questions(self._review, self._models), Teaching(self._models)
        proposing = Proposing(self._review, self._models, self.learning)
        actions: list[Callable[[ActionForm], Any]] = [
            *(self.start, self.news, self.photo, self.picture, self.masks, self.change, self.add, self.mentions),
            *(self.choose_class, self.add_classes, self.rename_class, self.remove_class, self.revert),
            *(self.left_out, self.export, self.train, self.stop, self.settle),
            *(proposing.propose, proposing.similar),
            *(asking.locate, asking.describe, asking.caption, asking.check),
            *(teaching.words, teaching.teach, teaching.forget),
        ]
        return {action.__name__: action for action in actions}

    def start(self, _: ActionForm) -> dict[str, Any]:
        """What stays the same while the server runs."""
        review, problems = self._review, self._review.opened.dataset.problems
        return {
            "id": digest_of(str(review.folder))[:16],
            "name": review.data and review.data.name,
            "data": review.data and str(review.data),
            "format": review.opened.format,
            "kind": review.opened.kind,
            "folder": str(review.folder),
            "has_splits": review.has_splits,
            "needs_classes": review.needs_classes,
            "has_masks": any(region.mask for photo in review.opened.dataset.photos for region in photo.regions),
            "notes": review.notes,
            "problem_counts": Counter(each.kind for each in problems),
            "problems": problems[:_PROBLEMS_SHOWN],
            "unflagged": UNFLAGGED,
            "suffixes": PHOTO_SUFFIXES,
            "formats": formats_for(review),
            "export_to": str(export_place(review)),
        }

    def news(self, form: ActionForm) -> dict[str, Any]:
        """The rows that have changed since a `revision`, by any tab, and the state of the models and of training."""
        training = self.training.state()  # First, so that a finished round comes with its model.
        if "error" in training:
            training["error"] = in_page_words(training["error"])
        models = {
            "revision": self._models.revision,
            "tasks": self._models.in_use,
            "trained": list(self._models.trained),
        }
        since = form.json("revision")
        return self._review.news_since(since if isinstance(since, int) else -1) | {
            "models": models,
            "training": training,
            "learning": self.learning.state(),
        }

    def photo(self, form: ActionForm) -> dict[str, Any]:
        return self._review.entry(form["photo"]).detail()

    def picture(self, form: ActionForm) -> bytes:
        if form["size"] not in SIDES:
            raise DeixisError(f"A picture's size is one of {', '.join(SIDES)}.")
        return picture(self._review.entry(form["photo"]).path, form["size"])

    def masks(self, form: ActionForm) -> dict[str, str]:
        return mask_pictures(self._review.entry(form["photo"]).photo)

    def change(self, form: ActionForm) -> dict[str, Any]:
        if not isinstance(patch := form.json("patch"), dict):
            raise DeixisError("The request's patch is not an object.")
        return self._review.change(form["photo"], lambda _: patch, is_persons=True)

    def choose_class(self, form: ActionForm) -> str:
        return self._review.choose_class(form["name"])

    def add_classes(self, form: ActionForm) -> int:
        """This and the next three return a number, with which `revert` undoes them."""
        return self._undoable(self._review.add_classes(form["names"].split(",")))

    def rename_class(self, form: ActionForm) -> int:
        if not (new := " ".join(form["new"].split())):
            raise DeixisError("A class needs a name.")
        return self._undoable(self._review.rename_class(form["name"], new))

    def remove_class(self, form: ActionForm) -> int:
        return self._undoable(self._review.rename_class(form["name"], None))

    def revert(self, form: ActionForm) -> int:
        if form.json("number") not in range(len(self._undoings)):
            raise DeixisError("That change is from before deixis was started again, so it can't be undone.")
        return self._undoable(self._review.reclass(self._undoings[form.json("number")]))

    def _undoable(self, undoing: Reclassing) -> int:
        self._undoings.append(undoing)
        return len(self._undoings) - 1

    def add(self, form: ActionForm) -> dict[str, Any]:
        added, skipped = [], []
        for upload in form.uploads:
            try:
                check_decodes(upload.path)
                added.append(self._review.add(upload.path, upload.filename).row())
            except DeixisError as error:
                skipped.append(with_upload_name(error, upload.path, upload.filename))
        return {"added": added, "skipped": skipped}

    def mentions(self, form: ActionForm) -> list[str]:
        """The photos whose name, class or phrase has the text as whole words. "The chairs" finds "chair" too."""
        text = re.sub(r"^((?:the|an?|all)\s+)+", "", form["phrase"].strip(), flags=re.IGNORECASE)
        stem = re.escape(text[:-1] if re.search("[a-z]{2}[a-rt-z]s$", text) else text)
        words = re.compile(rf"(?<![^\W_]){stem}s?(?![^\W_])", re.IGNORECASE)

        def texts(entry: ReviewedPhoto) -> list[str]:
            """What is only proposed, or was rejected, says nothing about the photo."""
            boxes = list(filter(counts, entry.sheet.boxes.values()))
            said = [*entry.sheet.captions.values(), *(each for box in boxes for each in box.phrases.values())]
            return [entry.name, *(box.category for box in boxes), *(each.text for each in said if counts(each))]

        return [entry.id for entry in self._review.all() if any(map(words.search, texts(entry)))]

    def left_out(self, form: ActionForm) -> list[str]:
        return left_out(self._review, bool(form.json("unreviewed")))

    def export(self, form: ActionForm) -> list[str]:
        if not form["out"].strip():
            raise DeixisError("Name a folder to export to.")
        out = location(form["out"].strip())
        return export_review(self._review, form["to"], out, bool(form.json("unreviewed")))

    def train(self, form: ActionForm) -> None:
        self.training.start(bool(form.json("unreviewed")), form["minutes"])

    def stop(self, _: ActionForm) -> None:
        self.training.stop()

    def settle(self, form: ActionForm) -> None:
        self.training.settle(bool(form.json("use")))
