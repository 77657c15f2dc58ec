"""What every answer about a photo can do: be drawn, and become JSON, corner boxes or supervision's detections."""

import dataclasses
import io
import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from deixis.core.errors import DeixisError
from deixis.core.storage import location
from deixis.evaluation.reports.panels import Mark, Panel, Pictured


class Shown:
    """An answer about a photo that has boxes to show."""

    __slots__ = ()

    def _panels(self) -> Iterator[Panel]:
        raise NotImplementedError

    def _marks(self) -> list[Mark]:
        """The objects that it answers with."""
        raise NotImplementedError

    @property
    def xyxy(self) -> NDArray[np.float64]:
        """Its boxes by their corners, [N, 4]: left, top, right and bottom in pixels."""
        return np.reshape([mark.box.xyxy for mark in self._marks()], (-1, 4))

    def plot(self, file: str | Path | None = None) -> Image.Image:
        """The answer drawn on its photo, or the first 12 of a batch.

        It is also saved if a PNG, JPEG, SVG or PDF `file` is named.
        """
        from deixis.evaluation.reports.plots import plot

        return plot(list(self._panels()), None if file is None else location(file))

    def _repr_png_(self) -> bytes | None:
        """For Jupyter, which shows the text alone if the photo is gone."""
        try:
            self.plot().save(content := io.BytesIO(), "PNG")
        except DeixisError:
            return None
        return content.getvalue()

    def to_supervision(self, classes: Sequence[str] | None = None) -> Any:
        """A `supervision.Detections`, with the phrases or labels as its `class_name`.

        A `class_id` is a place in `classes`, or else among the sorted names of this answer alone.
        """
        try:
            import supervision
        except ImportError as error:
            raise DeixisError("to_supervision needs that package. Run: pip install supervision") from error

        marks = self._marks()
        names = [mark.text for mark in marks]
        ids = {name: number for number, name in enumerate(sorted(set(names)) if classes is None else classes)}
        if unlisted := sorted(set(names) - ids.keys()):
            raise DeixisError(f"{unlisted[0]!r} is not among the classes. List it too.")
        masks = [mark.mask for mark in marks if mark.mask]
        return supervision.Detections(
            xyxy=self.xyxy,
            mask=np.stack([mask.decode() for mask in masks]) if marks and len(masks) == len(marks) else None,
            confidence=np.array([mark.confidence for mark in marks], np.float32),
            class_id=np.array([ids[name] for name in names], int),
            data={"class_name": np.array(names, str)},
        )


class Result(Shown):
    """The base of a frozen dataclass. Its photo is no field, so that its fields stay plain data."""

    __slots__ = ("_picture",)

    def to_dict(self) -> dict[str, Any]:
        """As `--json` prints it."""
        return dict(json.loads(json.dumps(dataclasses.asdict(self))))  # type: ignore[call-overload]

    def _subject(self) -> str:
        """What a survey counts it under."""
        return "objects"

    def _remark(self) -> str:
        """What it says besides its boxes."""
        return ""

    def _about(self, picture: Pictured | None) -> Self:
        object.__setattr__(self, "_picture", picture)
        return self

    @property
    def _photo(self) -> Pictured:
        picture: Pictured | None = getattr(self, "_picture", None)
        if picture is None:
            raise DeixisError(f"This {type(self).__name__} has no photo. Draw one that deixis returned.")
        return picture

    def __getstate__(self) -> tuple[dict[str, Any], Pictured | None]:
        return vars(self), getattr(self, "_picture", None)

    def __setstate__(self, state: tuple[dict[str, Any], Pictured | None]) -> None:
        fields, picture = state
        vars(self).update(fields)
        self._about(picture)


Item = TypeVar("Item", bound="Result | Answers[Any]")


class Answers(list[Item], Shown):
    """A list of results, or for several photos a list of such lists, which can be drawn and converted as one."""

    def __init__(self, items: Iterable[Item] = (), picture: Pictured | None = None) -> None:
        super().__init__(items)
        self._picture = picture
        for each in self if picture else ():
            each._about(picture)  # type: ignore[union-attr]

    @property
    def path(self) -> str:
        """Its photo's or clip's file. Empty for several photos, and for one that came from no file."""
        return self._picture.path if self._picture else ""

    @property
    def seconds(self) -> float | None:
        """For a frame of a clip: its time."""
        return self._picture.seconds if self._picture else None

    def to_dict(self) -> list[Any]:
        """Each item's, which is what `--json` prints."""
        return [each.to_dict() for each in self]

    def _panels(self) -> Iterator[Panel]:
        if self._picture and not self:
            yield Panel(self._picture)
        for each in self:
            yield from each._panels()

    def _marks(self) -> list[Mark]:
        if any(isinstance(each, Answers) for each in self):
            raise DeixisError("These answers are about several photos. Convert each photo's by itself.")
        return [mark for each in self for mark in each._marks()]
