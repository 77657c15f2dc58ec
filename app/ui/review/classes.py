"""A review's classes. Each has a slot, which gives it its key and its colour, and which only a person changes."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from deixis.data.classes import spelling_key
from deixis.ui.review.sheet import LabelledBox, counts


@dataclass
class Classes:
    """The classes in their slots, and what a person has renamed or removed."""

    slots: list[str | None] = field(default_factory=list)
    """A class that is removed leaves its slot empty, so that the later ones keep theirs."""
    renames: dict[str, str | None] = field(default_factory=dict)
    """What became of the classes that the data's own files list. None for one that was removed."""
    drawing: str = ""
    """The class that was last chosen for new boxes."""

    @property
    def names(self) -> list[str]:
        return list(filter(None, self.slots))

    def find(self, name: str) -> str | None:
        """The class that differs from `name` by case or spaces at most."""
        if name in self.slots:
            return name
        return next((each for each in self.names if spelling_key(each) == spelling_key(name)), None)

    def adopt(self, name: str) -> str:
        """The class that `name` means, which is added if it is new."""
        name = " ".join(name.split())
        if name and (known := self.find(name)):
            return known
        self.include([name])
        return name

    def include(self, names: Iterable[str]) -> None:
        """Under these very spellings, which boxes have already."""
        for name in names:
            if name and name not in self.slots:
                free = [*self.slots, None].index(None)
                self.slots[free : free + 1] = [name]

    def rename(self, old: str, new: str | None, listed: Iterable[str]) -> str | None:
        """None removes the class, and another's name merges it into that. Returns the new name as it is now spelt."""
        slot = self.slots.index(old)
        self.slots[slot] = None
        if new and (known := self.find(new)):
            new = known
        else:
            self.slots[slot] = new
        self.renames |= {name: new for name in listed if self.renames.get(name, name) == old}
        self.drawing = (new or "") if self.drawing == old else self.drawing
        return new

    def is_missing_from(self, box: LabelledBox) -> bool:
        """Until there is a class, a phrase is label enough."""
        return counts(box) and not box.category and bool(self.names or not box.phrases)
