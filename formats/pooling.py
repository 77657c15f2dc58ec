"""Merging the photos of several annotation files, and keeping their ids apart."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from deixis.formats.dataset import Id
from deixis.formats.drafts import CheckedPhoto, PhotoDraft, Said

GREF = "gref"
"""The source whose sentence ids always stay as they are, since result files refer to them."""


def pool(photos: Iterable[CheckedPhoto]) -> list[CheckedPhoto]:
    """Merges drafts of one file, or of one id and content. The result is in order of id."""
    known: dict[object, CheckedPhoto] = {}
    pooled = []
    for photo in photos:
        keys = photo.draft.path, (photo.draft.id, photo.info.digest)
        first = known.get(keys[0]) or known.get(keys[1]) or photo
        known.update(dict.fromkeys(keys, first))
        if first is photo:
            pooled.append(photo)
        else:
            _absorb(first.draft, photo.draft)
    pooled.sort(key=lambda photo: (isinstance(photo.draft.id, str), photo.draft.id, photo.draft.path))
    _make_ids_unique([photo.draft for photo in pooled])
    return pooled


def _absorb(draft: PhotoDraft, other: PhotoDraft) -> None:
    by_annotation = {(region.id, region.box): region for region in draft.regions}
    by_box = {region.box: region for region in draft.regions}
    for region in other.regions:
        if same := by_annotation.get((region.id, region.box)) or by_box.get(region.box):
            same.said = list(dict.fromkeys(same.said + region.said))
            same.category = same.category or region.category
        else:
            draft.regions.append(region)
    draft.captions = list(dict.fromkeys(draft.captions + other.captions))
    draft.detections += other.detections
    draft.split = draft.split or other.split


def _make_ids_unique(drafts: Sequence[PhotoDraft]) -> None:
    """An id changes only where it clashes: a sentence's gains its source, and any other `~2`, `~3`..."""
    first_source: dict[Id, str] = {}
    shared = {
        sentence.id
        for draft in drafts
        for sentence, _ in draft.all_said()
        if first_source.setdefault(sentence.id, sentence.source) != sentence.source
    }
    uses: dict[str, Counter[str]] = defaultdict(Counter)

    def unique(kind: str, given: Id) -> Id:
        uses[kind][str(given)] += 1
        count = uses[kind][str(given)]
        return given if count == 1 else f"{given}~{count}"

    def renamed(said: Said) -> Said:
        sentence = said.sentence
        clashes = sentence.id in shared and sentence.source != GREF
        name = unique("sentence", f"{sentence.source}:{sentence.id}" if clashes else sentence.id)
        return said if name == sentence.id else Said(replace(sentence, id=name), said.split)

    for draft in drafts:
        draft.id = unique("photo", draft.id)
        draft.captions = [renamed(said) for said in draft.captions]
        for region in draft.regions:
            region.id = unique("region", region.id)
            region.said = [renamed(said) for said in region.said]
