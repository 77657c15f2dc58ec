"""A data set's classes: one spelling for each, and what the user should know about the thin ones."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping

from deixis.data.dataset import Split

_FEW = 2


def merged_spellings(uses: Counter[str], boxes_alone: bool) -> dict[str, str]:
    """For each name, the most used of those that differ from it only by case or spacing.

    Where there are sentences, a class's name is words of theirs, so `night stand` and `nightstand` stay apart.
    """
    spellings = defaultdict(list)
    for name in sorted(uses, key=lambda name: (-uses[name], name)):
        key = re.sub(r"[\s_]+", "" if boxes_alone else " ", unicodedata.normalize("NFKC", name))
        spellings[key.casefold() if len(key) > 1 else key].append(name)  # As letters or chess pieces, K isn't k.
    return {name: _tidy(names[0]) for names in spellings.values() for name in names}


def class_notes(spellings: Mapping[str, str]) -> list[str]:
    """Sentences about merged names."""
    merged = [f"{name!r} into {kept!r}" for name, kept in spellings.items() if _tidy(name) != kept]
    return [f"Merged classes that differ only by case or spaces: {', '.join(merged)}."] if merged else []


def training_notes(counts: Mapping[str, Counter[Split]]) -> list[str]:
    """Sentences about the classes that are hard to learn."""
    notes = []
    if any(count["train"] for count in counts.values()):
        if "" in counts:
            notes.append(f"Boxes with no class: {counts[''].total():,}.")
        if few := [f"{name} ({count['train']})" for name, count in counts.items() if 0 < count["train"] <= _FEW]:
            notes.append(f"These classes have too few boxes in train to be learnt well: {', '.join(few)}. Add more.")
        if absent := [name for name, count in counts.items() if not count["train"]]:
            notes.append(f"These classes are only in val or test, so they can't be learnt: {', '.join(absent)}.")
    return notes


def _tidy(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).split())
