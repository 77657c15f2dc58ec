"""What the page shows of one photo's labels, and how a change to them is expressed.

Boxes and phrases are keyed, so that a change is a JSON merge patch (RFC 7386). Two tabs' changes then combine.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, TypeVar

from pydantic import FiniteFloat, TypeAdapter, ValidationError

from deixis.api.wording import NOT_UNDERSTOOD
from deixis.core.errors import DeixisError
from deixis.core.limits import MAX_PHRASE_BYTES
from deixis.data.boxes import clip_box, format_box
from deixis.data.dataset import Box, Photo, Region, Sentence
from deixis.data.reading.checks import is_usable, tidy_phrase
from deixis.evaluation.metrics.checks import FINE, NO_RIVAL, UNCHECKED

T = TypeVar("T")

UNFLAGGED = (FINE, NO_RIVAL, UNCHECKED, NOT_UNDERSTOOD)

Status = Literal["open", "proposed", "accepted", "rejected"]
"""What is `proposed` counts only once it is accepted. What is `open` counts unless it is rejected."""


@dataclass
class Opinion:
    """A model's view of a phrase or a box."""

    verdict: str
    doubt: FiniteFloat = 0.0
    """From 0 to 1."""
    chance: FiniteFloat | None = None
    rival: Box | None = None
    rival_chance: FiniteFloat | None = None
    category: str = ""
    """The class that the model would give."""
    note: str = ""
    """How the model read the phrase, or which words it did not understand."""

    @property
    def urgency(self) -> float:
        """Whatever is flagged comes before the rest."""
        return self.doubt + (self.verdict not in UNFLAGGED)


@dataclass
class Phrase:
    """A phrase or a caption, with who wrote it and whether a person has accepted it."""

    text: str
    source: str = ""
    """`edited` once a person has written or changed it. Accepting a model's work leaves it model-labelled."""
    status: Status = "open"
    opinion: Opinion | None = None
    where: str = ""
    """Its place in the user's own file."""


@dataclass
class LabelledBox:
    """A box with its class and phrases, who drew it, and whether a person has accepted it."""

    box: Box
    category: str = ""
    source: str = ""
    """Empty for the data's own."""
    status: Status = "open"
    phrases: dict[str, Phrase] = field(default_factory=dict)
    opinion: Opinion | None = None
    where: str = ""
    region: str | None = None
    """Its id in the data."""

    @property
    def is_untouched_proposal(self) -> bool:
        """The page may then replace it. An audit's proposal comes with an opinion."""
        return self.status == "proposed" and self.opinion is None and not self.phrases


@dataclass
class Sheet:
    """All of one photo's labels, each under a key that edits refer to."""

    status: Literal["open", "accepted", "rejected"] = "open"
    boxes: dict[str, LabelledBox] = field(default_factory=dict)
    captions: dict[str, Phrase] = field(default_factory=dict)
    proposer: str = ""
    """Tells which model last proposed boxes, so that those a person deleted don't come back."""

    @classmethod
    def of(cls, photo: Photo, spellings: Mapping[str, str] = {}) -> "Sheet":
        """As training would read it: with each class's usual spelling, and with the phrases that it can use."""

        def label(region: Region) -> LabelledBox:
            category = spellings.get(region.category, region.category)
            return LabelledBox(region.box, category, phrases=_phrases(region.sentences), region=str(region.id))

        return cls(boxes=_keyed("b", list(map(label, photo.regions))), captions=_phrases(photo.captions))

    def phrases(self) -> Iterator[Phrase]:
        yield from self.captions.values()
        for box in self.boxes.values():
            yield from box.phrases.values()

    def labels(self) -> list[Phrase | LabelledBox]:
        return [*self.boxes.values(), *self.phrases()]

    def candidates(self) -> dict[str, LabelledBox]:
        """The boxes that a phrase may mean."""
        return {key: each for key, each in self.boxes.items() if each.status != "rejected"}

    def settled(self) -> list[Any]:
        """Its labels without the models' proposals and opinions."""
        boxes = [(key, b.box, b.category, b.status) for key, b in sorted(self.boxes.items()) if b.status != "proposed"]
        return [*boxes, *sorted((each.text, each.status) for each in self.phrases() if each.status != "proposed")]

    def patched(self, patch: Any, photo: Photo) -> "Sheet":
        """Refuses what training or an export would set aside."""
        try:
            sheet = SHEETS.validate_python(_merged(asdict(self), patch))
        except ValidationError as error:
            first = error.errors()[0]
            if first["type"] == "missing":
                raise DeixisError("What you changed has been deleted in another tab.") from None
            raise DeixisError(f"{'.'.join(map(str, first['loc']))}: {first['msg']}.") from None
        for key, each in sheet.boxes.items():
            if key not in self.boxes or each.box != self.boxes[key].box:
                if (inside := clip_box(each.box, photo.width, photo.height)) is None:
                    raise DeixisError(f"The box {format_box(each.box)} covers nothing of the photo.")
                sheet.boxes[key] = replace(each, box=inside)
        for text in {each.text for each in sheet.phrases()} - {each.text for each in self.phrases()}:
            if not any(map(str.isalnum, text)):
                raise DeixisError(f"“{text}” has no word in it.")
            if len(text.encode(errors="replace")) > MAX_PHRASE_BYTES:
                raise DeixisError(f"A phrase can have {MAX_PHRASE_BYTES:,} bytes. Shorten it.")
        return sheet


SHEETS = TypeAdapter(Sheet)


def counts(label: Phrase | LabelledBox) -> bool:
    """Whether it is exported and trained on."""
    return label.status in ("open", "accepted")


def keyed_sentences(sentences: Iterable[Sentence]) -> dict[str, Sentence]:
    """Those that a sheet shows, by their phrases' keys."""
    return _keyed("a", list(filter(is_usable, sentences)))


def _phrases(sentences: Iterable[Sentence]) -> dict[str, Phrase]:
    return {key: Phrase(tidy_phrase(each.text), each.source) for key, each in keyed_sentences(sentences).items()}


def _keyed(letter: str, labels: Sequence[T]) -> dict[str, T]:
    """Keys are all as long, so that they sort in the data's order."""
    digits = max(len(str(len(labels) - 1)), 3)
    return {f"{letter}{number:0{digits}}": each for number, each in enumerate(labels)}


def inverse(patch: Any, target: Any) -> Any:
    """The patch that undoes `patch`, once that is applied to `target`."""
    if not (isinstance(patch, dict) and isinstance(target, dict)):
        return target
    return {key: inverse(value, target.get(key)) for key, value in patch.items()}


def _merged(target: Any, patch: Any) -> Any:
    if not isinstance(patch, dict):
        return patch
    merged = dict(target) if isinstance(target, dict) else {}
    for key, value in patch.items():
        if value is None:
            merged.pop(key, None)
        else:
            merged[key] = _merged(merged.get(key), value)
    return merged
