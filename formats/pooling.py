"""Merging the photos of several annotation files, and keeping their ids apart."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from deixis.formats.dataset import Id
from deixis.formats.drafts import CheckedPhoto, PhotoDraft, Said
from deixis.formats.on_disk import DiskDict, DiskList

GREF = "gref"
"""The source whose sentence ids always stay as they are, since result files refer to them."""


class Pool:
    """Merges drafts of one file, or of one id and content, and gives them in order of id."""

    def __init__(self, photos: Iterable[CheckedPhoto]) -> None:
        self._photos = DiskList[CheckedPhoto]()
        self._sources = DiskDict[set[str]]()
        places = DiskDict[str]()
        for photo in photos:
            path, content = str(photo.draft.path), (photo.draft.id, photo.info.digest)
            places[path] = places[content] = place = places.get(path) or places.get(content) or _place(photo.draft)
            self._photos.append(photo, key=place)
            for sentence, _ in photo.draft.all_said():
                self._sources[sentence.id] = self._sources_of(sentence.id) | {sentence.source}

    def __iter__(self) -> Iterator[CheckedPhoto]:
        for first, *others in self._photos.groups():
            for other in others:
                _absorb(first.draft, other.draft)
            yield first

    def with_unique_ids(self) -> Iterator[CheckedPhoto]:
        """An id changes only where it clashes: a sentence's gains its source, and any other `~2`, `~3`..."""
        uses = DiskDict[int]()

        def unique(kind: str, given: Id) -> Id:
            uses[kind, str(given)] = count = (uses.get((kind, str(given))) or 0) + 1
            return given if count == 1 else f"{given}~{count}"

        def renamed(said: Said) -> Said:
            sentence = said.sentence
            clashes = len(self._sources_of(sentence.id)) > 1 and sentence.source != GREF
            name = unique("sentence", f"{sentence.source}:{sentence.id}" if clashes else sentence.id)
            return said if name == sentence.id else Said(replace(sentence, id=name), said.split)

        for photo in self:
            draft = photo.draft
            draft.id = unique("photo", draft.id)
            draft.captions = [renamed(said) for said in draft.captions]
            for region in draft.regions:
                region.id = unique("region", region.id)
                region.said = [renamed(said) for said in region.said]
            yield photo

    def _sources_of(self, sentence: Id) -> set[str]:
        return self._sources.get(sentence) or set()


def _place(draft: PhotoDraft) -> str:
    """Text that sorts by id, with numbers first and by value, and then by path."""
    rank = f"text {draft.id}" if isinstance(draft.id, str) else f"number {draft.id + 10**50:060d}"
    return "\0".join([rank, *draft.path.parts])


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
