"""One photo of a review: its labels as the data has them, and as a person has left them."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from deixis.core.storage import location
from deixis.data.dataset import Photo
from deixis.ui.review.sheet import LabelledBox, Sheet, counts


@dataclass
class ReviewedPhoto:
    """A photo with its sheet as it was given and as it is now."""

    id: str
    name: str
    """The photo's path from the folder that holds them all."""
    photo: Photo
    given: Sheet
    sheet: Sheet
    is_annotated: bool
    lacks_class: Callable[[LabelledBox], bool]
    revision: int = 0
    is_outdated: bool = False
    """Its labels in the data have changed since the person last worked on it."""

    @property
    def path(self) -> Path:
        return location(self.photo.path)

    @property
    def is_edited(self) -> bool:
        return self.sheet is not self.given and self.sheet.settled() != self.given.settled()

    @property
    def is_labelled(self) -> bool:
        """A photo that nobody has labelled is not an empty one, but one whose labels a person deleted is."""
        labels = (*self.sheet.labels(), *self.given.labels())
        return any(map(counts, labels)) or (self.is_annotated and not self.given.labels())

    @property
    def is_unclassed(self) -> bool:
        """Then it is neither exported nor learnt from: without that box, it would teach that nothing is there."""
        return any(map(self.lacks_class, self.sheet.boxes.values()))

    @property
    def is_bare(self) -> bool:
        """Nobody has put a box on it or decided about it."""
        return self.sheet.status == "open" and all(each.is_untouched_proposal for each in self.sheet.boxes.values())

    def row(self) -> dict[str, Any]:
        """What the strip needs, to filter and order by."""
        boxes, labels = list(filter(counts, self.sheet.boxes.values())), self.sheet.labels()
        undecided = [each.opinion for each in labels if each.opinion and each.status in ("open", "proposed")]
        return {
            "id": self.id,
            "name": self.name,
            "revision": self.revision,
            "split": self.photo.split,
            "status": self.sheet.status,
            "edited": self.is_edited,
            "labelled": self.is_labelled,
            "outdated": self.is_outdated,
            "unclassed": self.is_unclassed,
            "boxes": len(boxes),
            "classes": list(Counter(each.category for each in boxes).items()),
            "verdicts": list(dict.fromkeys(each.verdict for each in sorted(undecided, key=lambda each: -each.urgency))),
            "doubt": max((each.urgency for each in undecided), default=0),
        }

    def detail(self) -> dict[str, Any]:
        size = {"width": self.photo.width, "height": self.photo.height}
        return {"row": self.row(), **size, "sheet": self.sheet, "given": self.given}
