"""A data set's classes: one spelling for each, new names, and what the user should know about the thin ones."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from deixis.core.errors import DeixisError
from deixis.data.dataset import Dataset, Id, Region, Split
from deixis.data.language.class_names import labels_meant, read_names

_FEW = 2


def merged_spellings(uses: Counter[str], boxes_alone: bool) -> dict[str, str]:
    """For each name, the most used of those that differ from it only by case or spacing.

    Where there are sentences, a class's name is words of theirs, so `night stand` and `nightstand` stay apart.
    """
    spellings = defaultdict(list)
    for name in sorted(uses, key=lambda name: (-uses[name], name)):
        spellings[spelling_key(name, boxes_alone)].append(name)
    return {name: _tidy(names[0]) for names in spellings.values() for name in names}


def spelling_key(name: str, boxes_alone: bool = True) -> str:
    """The same for all spellings of a class."""
    key = re.sub(r"[\s_]+", "" if boxes_alone else " ", unicodedata.normalize("NFKC", name))
    return key.casefold() if len(key) > 1 else key  # As letters or chess pieces, K isn't k.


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


def renamed(dataset: Dataset, names: Path | None, renames: Mapping[str, str]) -> Dataset:
    """Classes take their first name in the file of `names`, or else the one in `renames`, which has the last word."""
    regions = (region for photo in dataset.photos for region in (*photo.regions, *photo.set_aside))
    labels = list(dict.fromkeys([*dataset.class_ids, *(region.category for region in regions)]))
    new = {label: said[0].strip() for label, said in read_names(names, labels).items()} if names else {}
    for old, name in renames.items():
        if not name.strip():
            raise DeixisError(f"--rename gives {old!r} no new name. Write it as in RBC=cell.")
        new |= dict.fromkeys(labels_meant(old.strip(), labels, "--rename"), name.strip())
    # Other spellings of a class go with it.
    merged = {dataset.spellings.get(label, label): name for label, name in new.items()}
    new = {label: merged[usual] for label in labels if (usual := dataset.spellings.get(label, label)) in merged} | new

    def changed(some: Sequence[Region]) -> tuple[Region, ...]:
        return tuple(replace(each, category=new.get(each.category, each.category)) for each in some)

    class_ids: dict[str, Id] = {}
    for label, number in dataset.class_ids.items():
        class_ids.setdefault(new.get(label, label), number)
    return replace(
        dataset,
        photos=[replace(p, regions=changed(p.regions), set_aside=changed(p.set_aside)) for p in dataset.photos],
        class_ids=class_ids,
        spellings={label: usual for label, usual in dataset.spellings.items() if label not in new},
        renames=new,
    )
