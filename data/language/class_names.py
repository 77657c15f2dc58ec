"""From a data set's class names to the words that people say for them."""

import difflib
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import yaml

from deixis.core.errors import DeixisError, suggestion
from deixis.core.text_files import parse_json, read_text
from deixis.data.dataset import DetectedBox, Photo
from deixis.data.language.words import plain_words, plural_of, singular_name

_EXAMPLE = "as in `RBC: [red blood cell, red cell]`"
_ALWAYS_PLURAL = "binoculars clothes glasses goggles headphones jeans pants pliers scissors shorts sunglasses trousers"

UNNAMED = "object"
"""The class of a box that has none."""


@dataclass(frozen=True)
class ClassName:
    """A class's label in the data, and the words for it, the preferred ones first."""

    label: str
    """As the data spells it."""
    singulars: tuple[str, ...]
    plurals: tuple[str, ...]
    """Both are in lower case with the preferred one first. A form such as "fish" is in both."""

    @property
    def singular(self) -> str:
        return self.singulars[0]

    @property
    def plural(self) -> str:
        return self.plurals[0]

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "ClassName":
        """The inverse of `dataclasses.asdict`."""
        return cls(stored["label"], tuple(stored["singulars"]), tuple(stored["plurals"]))


def class_names(labels: Sequence[str], said: Mapping[str, Sequence[str]] | None = None) -> list[ClassName]:
    """One for each label, in order. `said` is what `read_names` returns; a label's own words come after those."""
    names = []
    for index, label in enumerate(labels):
        # "trafficLight" is said in two words, and still understood in one.
        texts = [*(said or {}).get(label, ()), _split_at_capitals(label), label]
        last_resort = f"class {index}" if label else "object"
        forms = [_forms(words) for words in map(_spoken, texts) if words] or [_forms(last_resort)]
        singulars = dict.fromkeys(singular for singular, *_ in forms)
        plurals = dict.fromkeys(plural for _, *plurals in forms for plural in plurals)
        names.append(ClassName(label, tuple(singulars), tuple(plurals)))
    return names


def supplied_names(
    labels: Iterable[str], listed: Collection[str], said: Mapping[str, Sequence[str]]
) -> list[ClassName]:
    """Of those `labels` that are words. A number is one only if the files have `listed` it, or it is in `said`."""
    words = (each for each in labels if each in said or each in listed or not each.isdecimal())
    return class_names(sorted({each for each in words if each in said or plain_words(each)}), said)


def namesakes(detections: Iterable[DetectedBox], label: str, noun: str) -> tuple[DetectedBox, ...]:
    """Those of a user's class. What a detector makes of the user's other things is no landmark to go by."""
    return tuple(each for each in detections if plain_words(each.category) in (plain_words(label), plain_words(noun)))


def read_names(path: Path, labels: Sequence[str]) -> dict[str, list[str]]:
    """A YAML or JSON file's names for some of `labels`, under each label as the data spells it."""
    given = _parse(path)
    if not isinstance(given, dict) or not given:
        raise DeixisError(f"{path} must map class names to the words that people say, {_EXAMPLE}.")
    said: dict[str, list[str]] = {}
    for key, value in given.items():
        texts = value if isinstance(value, list) else [value]
        if not texts or not all(isinstance(text, str) and plain_words(text) for text in texts):
            raise DeixisError(f"{path}: give {key!r} a name or a list of names, {_EXAMPLE}.")
        for label in labels_meant(key, labels, path):
            said.setdefault(label, []).extend(texts)
    return said


def _parse(path: Path) -> Any:
    text = read_text(path)
    if path.suffix.lower() == ".json":
        return parse_json(text, path)
    try:
        return yaml.load(text, yaml.BaseLoader)  # All strings: classes may be called `no` or `007`.
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f", line {mark.line + 1}" if mark else ""
        raise DeixisError(f"{path}{place} is not valid YAML. Write one class a line, {_EXAMPLE}.") from error


def labels_meant(key: str, labels: Sequence[str], path: Path | str) -> list[str]:
    if key in labels:
        return [key]
    if alike := [label for label in labels if plain_words(key) and plain_words(label) == plain_words(key)]:
        return alike
    nearest = difflib.get_close_matches(key.lower(), [label.lower() for label in labels], n=1)
    meant = next((label for label in labels if label.lower() in nearest), key)
    raise DeixisError(f"{path}: the data has no class {key!r}. {suggestion(meant, labels)}")


def _split_at_capitals(label: str) -> str:
    return re.sub(r"(?<=[a-z]{2})(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z][a-z]{2})", " ", label)


def _spoken(text: str) -> str:
    """Keeps marks and inner apostrophes, as the tokenizer does."""
    letters = unicodedata.normalize("NFKC", text).lower().replace("\u2019", "'")
    kept = "".join(each if unicodedata.category(each)[0] in "LMN" or each == "'" else " " for each in letters)
    return " ".join(filter(None, (word.strip("'") for word in kept.split())))


def _forms(name: str) -> tuple[str, ...]:
    """The singular, then its plurals."""
    last = name.split()[-1]
    if last in _ALWAYS_PLURAL.split():
        return name, name
    if len(last) < 3 or not last.isalpha():  # Inflection rules take "i" for a pronoun.
        return name, f"{name}s"
    singular = singular_name(name)
    regular = singular + ("es" if singular.endswith(("s", "x", "z", "ch", "sh")) else "s")
    return singular, plural_of(singular), regular


def names_with(known: Sequence[ClassName], labels: Iterable[str]) -> list[ClassName]:
    """`known`, and after them the usual names of any of `labels` that they lack."""
    return [*known, *class_names(sorted(set(labels) - {name.label for name in known}))]


def with_labels(photo: Photo, known: Sequence[str]) -> Photo:
    """Gives a box without a class `UNNAMED`, and spells a class as `known` does if it has the same words."""

    def label_of(given: str) -> str:
        words = [] if given in known else plain_words(given)
        return next((label for label in known if words and plain_words(label) == words), given or UNNAMED)

    labels = {category: label_of(category) for category in {region.category for region in photo.regions}}
    return replace(photo, regions=tuple(replace(region, category=labels[region.category]) for region in photo.regions))


_COCO_NAMES = """
    person, bicycle, car, motorcycle, airplane, bus, train, truck, boat, traffic light, fire hydrant, -, stop sign,
    parking meter, bench, bird, cat, dog, horse, sheep, cow, elephant, bear, zebra, giraffe, -, backpack, umbrella,
    -, -, handbag, tie, suitcase, frisbee, skis, snowboard, sports ball, kite, baseball bat, baseball glove,
    skateboard, surfboard, tennis racket, bottle, -, wine glass, cup, fork, knife, spoon, bowl, banana, apple,
    sandwich, orange, broccoli, carrot, hot dog, pizza, donut, cake, chair, couch, potted plant, bed, -,
    dining table, -, -, toilet, -, tv, laptop, mouse, remote, keyboard, cell phone, microwave, oven, toaster, sink,
    refrigerator, -, book, clock, vase, scissors, teddy bear, hair drier, toothbrush
"""
COCO_CATEGORIES = {n: name for n, name in enumerate(map(str.strip, _COCO_NAMES.split(",")), start=1) if name != "-"}
"""The 80 object categories of COCO (Lin et al. 2014), by their ids, which have gaps."""
