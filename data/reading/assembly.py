"""From annotation files' raw annotations to one data set: checked, pooled, split and free of leaks."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from deixis.core.errors import DeixisError
from deixis.core.on_disk import DiskDict, DiskList
from deixis.core.storage import location
from deixis.data.classes import class_notes, merged_spellings, training_notes
from deixis.data.dataset import SPLITS, Box, Dataset, DetectedBox, Id, Native, Photo, Problem, Region, Sentence, Split
from deixis.data.media.clips import is_clip
from deixis.data.reading.annotations import Annotations, CheckedPhoto, RawPhoto, RawRegion, RawSentence
from deixis.data.reading.checks import Checker
from deixis.data.splitting.by_photo import LOOKALIKES, Item, PhotoSplits, scene_groups, scenes_in, spread_scenes
from deixis.data.splitting.splits import ALL_TRAIN, SplitPlan, Splitting

GREF = "gref"
"""The source whose sentence ids always stay as they are, since result files refer to them."""


class Pool:
    """Merges raw photos of one file, or of one id and content, and gives them in order of id."""

    def __init__(self, photos: Iterable[CheckedPhoto], splits_apart: bool = False) -> None:
        """With `splits_apart`, a photo that two splits' files list stays two photos, each with its own boxes."""
        self._splits_apart = splits_apart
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

    def __len__(self) -> int:
        return len(self._photos)

    def __iter__(self) -> Iterator[CheckedPhoto]:
        for group in self._photos.groups():
            merged: list[CheckedPhoto] = []
            for photo in group:
                if same := next((each for each in merged if self._is_merged(each.raw, photo.raw)), None):
                    _absorb(same.raw, photo.raw)
                else:
                    merged.append(photo)
            yield from merged

    def _is_merged(self, raw: RawPhoto, other: RawPhoto) -> bool:
        return not (self._splits_apart and raw.split and other.split and raw.split != other.split)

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
            same.native = _joined(same.native, region.native)
        else:
            raw.regions.append(region)
    raw.captions = list(dict.fromkeys(raw.captions + other.captions))
    raw.detections += other.detections
    known = {(region.id, region.box) for region in raw.set_aside}
    raw.set_aside += [region for region in other.set_aside if (region.id, region.box) not in known]
    raw.name, raw.native = raw.name or other.name, raw.native or other.native
    raw.other_splits += tuple(filter(None, (other.split, *other.other_splits)))
    raw.split = raw.split or other.split


def _joined(first: Native | None, second: Native | None) -> Native | None:
    """COCO keeps one annotation's mask and its keypoints in two files, so records with named fields are joined."""
    if not (first and second and first.format == second.format):
        return first or second
    has_fields = isinstance(first.record, dict) and isinstance(second.record, dict)
    extras = tuple(dict.fromkeys(first.extras + second.extras))
    return first._replace(record=second.record | first.record, extras=extras) if has_fields else first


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
        moves: list[str] = []
        if pool.has_sentences and not splitting.by_photo:
            scenes = _unsplit_scenes(pool) if pool.has_unsplit_sentences and splitting.val_share else []
            leaks = self._separate(pool.with_unique_ids(), SplitPlan(pool, splitting, scene_groups(scenes)))
            overlaps = [_leak(views, splitting.keep_leaks) for views in leaks]
            lookalikes = spread_scenes(scenes, {location(p.path): p.split for p in self.photos}) if scenes else []
        else:
            splits = PhotoSplits(map(Item.of, pool), splitting)
            self._deal(pool.with_unique_ids(), splits)
            overlaps, moves = splits.problems, splits.notes
            lookalikes = [problem for problem in overlaps if problem.kind == LOOKALIKES]
        # Pooled sets often share their boxes, and so their faults.
        self.problems = list(dict.fromkeys([*checker.problems, *overlaps]))
        _refuse_if_all_is_lost(files, checker, pool)
        self.paths_read = sorted(checker.paths_read)
        self.class_counts = dict(sorted(self.class_counts.items()))
        self.class_ids = _class_ids(files, self._spellings)
        self.notes = [
            *dict.fromkeys(note for each in files for note in each.notes),
            *class_notes(self._spellings),
            *moves,
            *(f"{each.detail}; one is {each.where}. Give a test split of other scenes." for each in lookalikes[:1]),
        ]
        """Whole sentences for the user: the readers' notes, and those about classes and splits."""
        self.training_notes = [] if pool.has_sentences else training_notes(self.class_counts)

    def _add(self, photo: Photo) -> None:
        regions = tuple(replace(each, category=self._spellings[each.category]) for each in photo.regions)
        for region in regions:
            self.class_counts[region.category][photo.split] += 1
        self.photos.append(replace(photo, regions=regions), key=str(SPLITS.index(photo.split)))

    def _deal(self, pooled: Iterable[CheckedPhoto], splits: PhotoSplits) -> None:
        for photo in pooled:
            if split := splits.of.get(photo.raw.path):
                self._add(replace(_view(photo, split, default=None), is_drawn=photo.raw.path in splits.drawn))

    def _separate(self, pooled: Iterable[CheckedPhoto], plan: SplitPlan) -> list[list[Photo]]:
        """Adds a Photo for each split that keeps it. Returns all the views of each photo that leaks."""
        leaks: dict[str, list[Photo]] = defaultdict(list)
        for photo in pooled:
            claim = plan.claim(photo)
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


def as_given(files: Sequence[Annotations]) -> Dataset:
    """The data as its files have it, to be written out again. No photo changes its split, nor a class its spelling."""
    checker = Checker(as_given=True)
    pool = Pool((photo for annotations in files for photo in checker.check(annotations)), splits_apart=True)
    _refuse_if_all_is_lost(files, checker, pool)
    leaks = PhotoSplits(map(Item.of, pool), replace(ALL_TRAIN, keep_leaks=True)).problems
    return Dataset(
        sorted(map(_whole, pool.with_unique_ids()), key=lambda photo: SPLITS.index(photo.split)),
        list(dict.fromkeys([*checker.problems, *leaks])),
        sorted(checker.paths_read),
        _class_ids(files, spellings={}),
        list(dict.fromkeys(note for each in files for note in each.notes)),
        natives=[each.native for each in files if each.native],
        spellings=merged_spellings(pool.class_uses, boxes_alone=not pool.has_sentences),
    )


def whole_photos(annotations: Annotations) -> Iterator[Photo]:
    """The sound ones, in their order, all as `train`."""
    return (_view(photo, "train", default=None) for photo in Checker().check(annotations))


def _unsplit_scenes(pool: Pool) -> list[list[Item]]:
    """Of the described photos that have no split."""
    items = (Item.of(photo) for photo in pool if photo.raw.all_sentences() and not is_clip(photo.raw.path))
    return scenes_in(sorted((item for item in items if not item.given), key=lambda item: str(item.path)))


def _class_ids(files: Sequence[Annotations], spellings: Mapping[str, str]) -> dict[str, Id]:
    ids = {spellings.get(name, name): number for each in files for name, number in each.class_ids.items()}
    if len(set(ids.values())) < len(ids):  # The files number their classes differently.
        return {name: number for number, name in enumerate(ids, 1)}
    return ids


def _refuse_if_all_is_lost(files: Sequence[Annotations], checker: Checker, pool: Pool) -> None:
    """Photos whose boxes were all set aside would otherwise pass for photos with nothing in them."""
    if not pool:
        _refuse_if_photos_are_missing(files, checker.problems)
    elif not (pool.class_uses or pool.has_sentences):
        unread = [problem for each in files if each.format for problem in each.problems]
        if causes := checker.problems if checker.boxes_given else unread:
            counts = ", ".join(f"{kind}: {count:,}" for kind, count in Counter(each.kind for each in causes).items())
            first = ": ".join(filter(None, (causes[0].where, causes[0].detail)))
            raise DeixisError(
                f"No box of {files[0].path} can be used ({counts}). The first is {first}\n"
                "Mend them, or export the data again with boxes or polygons."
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


def _whole(photo: CheckedPhoto) -> Photo:
    """The photo with all that its files say of it, in the last of the splits that they give it."""

    def sentences(said: Sequence[RawSentence]) -> tuple[Sentence, ...]:
        return tuple(replace(sentence, own_split=split) for sentence, split in said)

    def region(each: RawRegion) -> Region:
        said = sentences(each.sentences)
        return Region(each.id, each.box, each.category, said, each.origin, each.mask, each.native, each.is_crowd)

    raw, given = photo.raw, sorted(Item.of(photo).given, key=SPLITS.index)
    return replace(
        _view(photo, given[-1] if given else "train", default=None),
        regions=tuple(map(region, raw.regions)),
        captions=sentences(raw.captions),
        name=raw.name,
        has_split=bool(given),
        other_splits=tuple(given[:-1]),
        set_aside=tuple(map(region, raw.set_aside)),
        native=raw.native,
    )


def _view(photo: CheckedPhoto, split: Split, default: Split | None) -> Photo:
    """The photo with all its boxes, and with what one split says about it. Without a `default`, it says all."""

    def sentences(said: Sequence[RawSentence]) -> tuple[Sentence, ...]:
        return tuple(sentence for sentence, given in said if not default or (given or default) == split)

    raw, info = photo.raw, photo.info
    detections: dict[Box, DetectedBox] = {}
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
        detections=tuple(detections.values()),
        captions=sentences(raw.captions),
        word=raw.word,
        is_clip=is_clip(raw.path),
        box_orientation=photo.box_orientation,
        is_stretched=info.is_stretched,
    )
