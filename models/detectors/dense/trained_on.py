"""Which photos a detector has learnt from, so that it is never scored on them unawares. It is never published."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from deixis.core.files import read_stored, write_stored
from deixis.core.storage import is_file

TRAINED_ON_FILE = "trained_on.json"
_DIGITS = 12


def marks_of(digests: Iterable[str]) -> frozenset[str]:
    """The start of a file's digest is enough to tell it from others."""
    return frozenset(digest[:_DIGITS] for digest in digests)


@dataclass(frozen=True)
class TrainedOn:
    """Marks of the photos that it learnt from, before and after it was scored."""

    before_scoring: frozenset[str] = frozenset()
    """`marks_of` the photos that it knew when it was scored, an earlier model's among them."""
    after_scoring: frozenset[str] = frozenset()
    """Those that were held out until then. The weights in `HELD_OUT_FILE` don't know them."""

    @classmethod
    def read(cls, folder: Path) -> "TrainedOn":
        """Nothing, for weights that keep no such record."""
        stored = read_stored(folder / TRAINED_ON_FILE) if is_file(folder / TRAINED_ON_FILE) else {}
        return cls(*(frozenset(stored.get(name, ())) for name in ("before_scoring", "after_scoring")))

    def write(self, folder: Path) -> None:
        write_stored(folder / TRAINED_ON_FILE, {name: sorted(marks) for name, marks in vars(self).items()})
