"""What a picture of answers shows, apart from the drawing, whose library is slow to load."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from deixis.data.dataset import Box
from deixis.data.masks import Rle


class Pictured(Protocol):
    """A photo or a clip's frame that can be read for drawing."""

    @property
    def path(self) -> str: ...

    @property
    def seconds(self) -> float | None:
        """For a frame of a clip: its time."""

    def read(self) -> bytes: ...


@dataclass(frozen=True)
class Mark:
    """One object. A `found` one is drawn solid and a `close` one dashed; the other two kinds go into a legend."""

    kind: Literal["found", "close", "described", "detected"]
    box: Box
    text: str
    confidence: float
    mask: Rle | None = None


@dataclass(frozen=True)
class Panel:
    """Those with one photo, title and note are drawn as one."""

    photo: Pictured
    title: str = ""
    marks: Sequence[Mark] = ()
    note: str = ""
    """Small print under the photo."""
