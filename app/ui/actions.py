"""What the page can ask for. Each action takes a form, and returns a JPEG file or what JSON can hold."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from deixis.core.errors import DeixisError
from deixis.core.files import digest_of
from deixis.core.storage import location
from deixis.data.photos import PHOTO_SUFFIXES
from deixis.ui.form import Form, renamed
from deixis.ui.models import PageModels
from deixis.ui.pictures import SIDES, check_decodes, picture
from deixis.ui.questions import Questions
from deixis.ui.review.exporting import export, export_place, formats_for
from deixis.ui.review.sheet import UNFLAGGED
from deixis.ui.review.store import Entry, Review
from deixis.ui.review.training import Training
from deixis.ui.teaching import Teaching
from deixis.ui.wording import in_page_words

_PROBLEMS_SHOWN = 50


class Actions:
    """Photos are asked for by the review's ids and never by path, so no other file can be."""

    def __init__(self, review: Review, models: PageModels, train_options: Sequence[str] = ()) -> None:
        self._review, self._models = review, models
        self.training = Training(review, models, train_options)

    def by_name(self) -> dict[str, Callable[[Form], Any]]:
        asking, teaching = Questions(self._review, self._models), Teaching(self._models)
        actions: list[Callable[[Form], Any]] = [
            *(self.start, self.news, self.photo, self.picture, self.change, self.add, self.mentions),
            *(self.export, self.train, self.stop),
            *(asking.propose, asking.locate, asking.describe, asking.caption, asking.check),
            *(teaching.words, teaching.teach, teaching.forget),
        ]
        return {action.__name__: action for action in actions}

    def start(self, _: Form) -> dict[str, Any]:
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
            "classes": review.opened.classes,
            "notes": review.notes,
            "problem_counts": Counter(each.kind for each in problems),
            "problems": problems[:_PROBLEMS_SHOWN],
            "unflagged": UNFLAGGED,
            "suffixes": PHOTO_SUFFIXES,
            "formats": formats_for(review),
            "export_to": str(export_place(review)),
        }

    def news(self, form: Form) -> dict[str, Any]:
        """The rows that have changed since a `revision`, by any tab, and the state of the models and of training."""
        training = self.training.state()  # First, so that a finished round comes with its model.
        if "error" in training:
            training["error"] = in_page_words(training["error"])
        if result := training.get("result"):
            training["result"] = result | {"warnings": list(map(in_page_words, result["warnings"]))}
        models = {
            "revision": self._models.revision,
            "tasks": self._models.in_use,
            "trained": list(self._models.trained),
        }
        since = form.json("revision")
        return self._review.rows_since(since if isinstance(since, int) else -1) | {
            "models": models,
            "training": training,
        }

    def photo(self, form: Form) -> dict[str, Any]:
        return self._review.entry(form["photo"]).detail()

    def picture(self, form: Form) -> bytes:
        if form["size"] not in SIDES:
            raise DeixisError(f"A picture's size is one of {', '.join(SIDES)}.")
        return picture(self._review.entry(form["photo"]).path, form["size"])

    def change(self, form: Form) -> dict[str, Any]:
        if not isinstance(patch := form.json("patch"), dict):
            raise DeixisError("The request's patch is not an object.")
        return self._review.change(form["photo"], lambda _: patch)

    def add(self, form: Form) -> dict[str, Any]:
        added, skipped = [], []
        for upload in form.uploads:
            try:
                check_decodes(upload.path)
                added.append(self._review.add(upload.path, upload.filename).row())
            except DeixisError as error:
                skipped.append(renamed(error, upload.path, upload.filename))
        return {"added": added, "skipped": skipped}

    def mentions(self, form: Form) -> list[str]:
        """The photos whose name, class or phrase has the text as whole words. "The chairs" finds "chair" too."""
        text = re.sub(r"^((?:the|an?|all)\s+)+", "", form["phrase"].strip(), flags=re.IGNORECASE)
        stem = re.escape(text[:-1] if re.search("[a-z]{2}[a-rt-z]s$", text) else text)
        words = re.compile(rf"(?<![^\W_]){stem}s?(?![^\W_])", re.IGNORECASE)

        def texts(entry: Entry) -> list[str]:
            sheet = entry.sheet
            return [entry.name, *(b.category for b in sheet.boxes.values()), *(each.text for each in sheet.phrases())]

        return [entry.id for entry in self._review.all() if any(map(words.search, texts(entry)))]

    def export(self, form: Form) -> list[str]:
        if not form["out"].strip():
            raise DeixisError("Name a folder to export to.")
        out = location(form["out"].strip())
        return export(self._review, form["to"], out, bool(form.json("unreviewed")))

    def train(self, form: Form) -> None:
        self.training.start(bool(form.json("unreviewed")), form["minutes"])

    def stop(self, _: Form) -> None:
        self.training.stop()
