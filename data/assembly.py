"""From annotation files' raw annotations to one data set: checked, pooled, split and free of leaks."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from deixis.core.errors import DeixisError
from deixis.core.limits import MAX_BOXES
from deixis.core.on_disk import DiskDict, DiskList
from deixis.core.storage import in_bucket, location
from deixis.data.annotations import Annotations, CheckedPhoto, RawPhoto, RawSentence
from deixis.data.checks import Checker
from deixis.data.classes import class_notes, merged_spellings, training_notes
from deixis.data.clips import is_clip
from deixis.data.dataset import SPLITS, Box, Dataset, Detection, Id, Photo, Problem, Region, Sentence, Split
from deixis.data.photo_splits import LOOKALIKES, Item, PhotoSplits, scenes_in, spread_scenes
from deixis.data.splits import SplitClaim, SplitPlan, Splitting

GREF = "gref"
"""The source whose sentence ids always stay as they are, since result files refer to them."""
_MOST_COMPARED = 2_000
"""Described photos are compared only to warn, which in a larger set, or a bucket, isn't worth the reading."""


class Pool:
    """Merges raw photos of one file, or of one id and content, and gives them in order of id."""

    def __init__(self, photos: Iterable[CheckedPhoto]) -> None:
        self._photos = DiskList[CheckedPhoto]()
        self._sources = DiskDict[set[str]]()
        self.has_sentences = self.has_unsplit_sentences = False
        self.class_uses = Counter[str]()
        places = DiskDict[str]()
        for photo in photos:
            path, content = str(photo.raw.path), (photo.raw.id, photo.info.digest)
            places[path] = places[content] = place = places.get(path) or places.get(content) or _place(photo.raw)
            self._photos.append(photo, key=place)
            self.class_uses.update(region.category for region in photo.raw.regions)
            for sentence, split in photo.raw.all_sentences():
                self.has_sentences = True
                self.has_unsplit_sentences |= not split
                self._sources[sentence.id] = self._sources_of(sentence.id) | {sentence.source}

    def __iter__(self) -> Iterator[CheckedPhoto]:
        for first, *others in self._photos.groups():
            for other in others:
                _absorb(first.raw, other.raw)
            yield first

    def with_unique_ids(self) -> Iterator[CheckedPhoto]:
        """An id changes only where it clashes: a sentence's gains its source, and any other `~2`, `~3`..."""
        uses = DiskDict[int]()

        def unique(kind: str, given: Id) -> Id:
            uses[kind, str(given)] = count = (uses.get((kind, str(given))) or 0) + 1
            return given if count == 1 else f"{given}~{count}"

        def renamed(said: RawSentence) -> RawSentence:
            sentence = said.sentence
            clashes = len(self._sources_of(sentence.id)) > 1 and sentence.source != GREF
            name = unique("sentence", f"{sentence.source}:{sentence.id}" if clashes else sentence.id)
            return said if name == sentence.id else RawSentence(replace(sentence, id=name), said.split)

        for photo in self:
            raw = photo.raw
            raw.id = unique("photo", raw.id)
            raw.captions = [renamed(said) for said in raw.captions]
            for region in raw.regions:
                region.id = unique("region", region.id)
                region.sentences = [renamed(said) for said in region.sentences]
            yield photo

    def _sources_of(self, sentence: Id) -> set[str]:
        return self._sources.get(sentence) or set()


def _place(raw: RawPhoto) -> str:
    """Text that sorts by id, with numbers first and by value, and then by path."""
    rank = f"text {raw.id}" if isinstance(raw.id, str) else f"number {raw.id + 10**50:060d}"
    return "\0".join([rank, *raw.path.parts])


def _absorb(raw: RawPhoto, other: RawPhoto) -> None:
    by_annotation = {(region.id, region.box): region for region in raw.regions}
    by_box = {region.box: region for region in raw.regions}
    for region in other.regions:
        if same := by_annotation.get((region.id, region.box)) or by_box.get(region.box):
            same.sentences = list(dict.fromkeys(same.sentences + region.sentences))
            same.category, same.mask = same.category or region.category, same.mask or region.mask
        else:
            raw.regions.append(region)
    raw.captions = list(dict.fromkeys(raw.captions + other.captions))
    raw.detections += other.detections
    raw.other_splits += tuple(filter(None, (other.split, *other.other_splits)))
    raw.split = raw.split or other.split


class Assembly:
    """A `Dataset` whose photos are on disk, in order of split and then of id."""

    def __init__(self, files: Sequence[Annotations], splitting: Splitting) -> None:
        checker = Checker()
        pool = Pool(photo for annotations in files for photo in checker.check(annotations))
        self._spellings = merged_spellings(pool.class_uses, boxes_alone=not pool.has_sentences)
        self.photos = DiskList[Photo]()
        self.class_counts: dict[str, Counter[Split]] = defaultdict(Counter)
        """How many boxes each class has in each split. Classes are spelt as their owner most often spelt them."""
        self.has_sentences = pool.has_sentences
        if pool.has_sentences and not splitting.by_photo:
            leaks = self._separate(pool.with_unique_ids(), SplitPlan(pool, splitting))
            overlaps = [_leak(views, splitting.keep_leaks) for views in leaks]
            lookalikes = self._lookalikes() if pool.has_unsplit_sentences and splitting.val_share else []
        else:
            overlaps = self._deal(pool.with_unique_ids(), PhotoSplits(pool, splitting))
            lookalikes = [problem for problem in overlaps if problem.kind == LOOKALIKES]
        # Pooled sets often share their boxes, and so their faults.
        self.problems = list(dict.fromkeys([*checker.problems, *overlaps]))
        if not self.photos:
            _refuse_if_photos_are_missing(files, self.problems)
        self.paths_read = sorted(checker.paths_read)
        self.class_counts = dict(sorted(self.class_counts.items()))
        listed = (pair for each in files for pair in each.class_ids.items())
        self.class_ids = {self._spellings.get(name, name): number for name, number in listed}
        if len(set(self.class_ids.values())) < len(self.class_ids):  # The files number their classes differently.
            self.class_ids = {name: number for number, name in enumerate(self.class_ids, 1)}
        self.notes = [
            *dict.fromkeys(note for each in files for note in each.notes),
            *class_notes(self._spellings),
            *(f"{each.detail}; one is {each.where}. Give a test split of other scenes." for each in lookalikes[:1]),
        ]
        """Whole sentences for the user: the readers' notes, and those about classes and splits."""
        self.training_notes = [] if pool.has_sentences else training_notes(self.class_counts)

    def _add(self, photo: Photo) -> None:
        regions = tuple(replace(each, category=self._spellings[each.category]) for each in photo.regions)
        for region in regions:
            self.class_counts[region.category][photo.split] += 1
        self.photos.append(replace(photo, regions=regions), key=str(SPLITS.index(photo.split)))

    def _deal(self, pooled: Iterable[CheckedPhoto], splits: PhotoSplits) -> list[Problem]:
        for photo in pooled:
            if split := splits.of.get(photo.raw.path):
                self._add(_view(photo, split, default=None))
        return splits.problems

    def _lookalikes(self) -> list[Problem]:
        compared = self.photos if len(self.photos) <= _MOST_COMPARED else ()
        photos = [photo for photo in compared if not (photo.is_clip or in_bucket(photo.path))]
        items = [Item(location(photo.path), photo.digest) for photo in photos]
        splits = {item.path: photo.split for item, photo in zip(items, photos, strict=True)}
        return spread_scenes(scenes_in(sorted(items, key=lambda item: str(item.path))), splits)

    def _separate(self, pooled: Iterable[CheckedPhoto], plan: SplitPlan) -> list[list[Photo]]:
        """Adds a Photo for each split that keeps it. Returns all the views of each photo that leaks."""
        leaks: dict[str, list[Photo]] = defaultdict(list)
        for photo in pooled:
            claim = SplitClaim.of(photo)
            splits, kept = plan.splits(claim), plan.kept(claim.digest)
            views = [_view(photo, split, plan.default(claim)) for split in SPLITS if split in splits]
            if len(plan.named(claim.digest)) > 1:
                leaks[claim.digest] += views
            for view in views:
                if view.split in kept:
                    self._add(replace(view, split=plan.final(view.digest, view.split)))
        return list(leaks.values())


def assemble(files: Sequence[Annotations], splitting: Splitting) -> Dataset:
    """An `Assembly` with its photos in memory."""
    assembly = Assembly(files, splitting)
    return Dataset(
        list(assembly.photos),
        assembly.problems,
        assembly.paths_read,
        assembly.class_ids,
        assembly.notes,
        assembly.training_notes,
    )


def _refuse_if_photos_are_missing(files: Sequence[Annotations], problems: Sequence[Problem]) -> None:
    """Annotation tools export without the photos unless asked, so this is the commonest first mistake."""
    lost = [problem for problem in problems if problem.loses_photo]
    if lost and all(problem.kind == "missing photos" for problem in lost):
        first = next(each for each in files if each.photos)
        boxes = sum(len(raw.regions) for raw in first.photos)
        raise DeixisError(
            f"No photo can be used: {first.path} ({first.format}) has {f'{boxes:,} boxes' if boxes else 'captions'} "
            f"for {len(first.photos):,} photos, and they are missing. The first would be {lost[0].where}.\n"
            "Put the photos beside the annotations or in a folder called images, or export again with them."
        )


def _leak(views: Sequence[Photo], keep: bool) -> Problem:
    splits = [split for split in SPLITS if any(view.split == split for view in views)]
    earlier = (view for view in views if view.split != splits[-1])
    count = sum(len(view.captions) + sum(len(region.sentences) for region in view.regions) for view in earlier)
    outcome = "kept in each" if keep else f"kept in the last only; sentences set aside: {count}"
    paths = ", ".join(dict.fromkeys(view.path for view in views))
    return Problem("photos in more than one split", paths, f"in {' and '.join(splits)}; {outcome}")


def _view(photo: CheckedPhoto, split: Split, default: Split | None) -> Photo:
    """The photo with all its boxes, and with what one split says about it. Without a `default`, it says all."""

    def sentences(said: Sequence[RawSentence]) -> tuple[Sentence, ...]:
        return tuple(sentence for sentence, given in said if not default or (given or default) == split)

    raw, info = photo.raw, photo.info
    detections: dict[Box, Detection] = {}
    for detection in raw.detections:
        detections.setdefault(detection.box, detection)
    return Photo(
        id=raw.id,
        path=str(raw.path),
        digest=info.digest,
        width=info.width,
        height=info.height,
        split=split,
        regions=tuple(
            Region(each.id, each.box, each.category, sentences(each.sentences), each.origin, each.mask)
            for each in raw.regions
        ),
        detections=tuple(detections.values())[:MAX_BOXES],
        captions=sentences(raw.captions),
        word=raw.word,
        is_clip=is_clip(raw.path),
        box_orientation=photo.box_orientation,
    )
