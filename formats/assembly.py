"""From annotation files' drafts to one data set: checked, pooled, split and free of leaks."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from deixis.formats.checking import Checker
from deixis.formats.clips import is_clip
from deixis.formats.dataset import SPLITS, Box, Dataset, Detection, Photo, Problem, Region, Sentence, Split
from deixis.formats.drafts import Annotations, CheckedPhoto, Said
from deixis.formats.limits import MAX_BOXES
from deixis.formats.pooling import pool
from deixis.formats.splits import Splitting, deal


def assemble(files: Sequence[Annotations], splitting: Splitting) -> Dataset:
    """Photos come in order of split, then of id."""
    checker = Checker()
    pooled = pool([photo for annotations in files for photo in checker.check(annotations)])
    photos = _separate(pooled, splitting, checker.problems)
    if not any(photo.split == "val" for photo in photos):
        photos = _take_val_from_train(photos, {photo.info.digest: _group(photo) for photo in pooled}, splitting)
    paths = {path for file in files for path in (file.path, *file.paths_read)}
    paths |= {draft.path for file in files for draft in file.photos}
    return Dataset(
        sorted(photos, key=lambda photo: SPLITS.index(photo.split)),
        list(dict.fromkeys(checker.problems)),  # Pooled sets often share their boxes, and so their faults.
        sorted(map(str, paths)),
    )


def _group(photo: CheckedPhoto) -> str:
    return photo.draft.group or photo.info.digest


def _given_splits(photo: CheckedPhoto) -> set[Split]:
    splits = {said.split for said in photo.draft.all_said()} or {photo.draft.split}
    return {split for split in splits if split}


def _latest(splits: Iterable[Split]) -> Split:
    return max(splits, key=SPLITS.index)


def _default_splits(pooled: Sequence[CheckedPhoto], splitting: Splitting) -> dict[str, Split]:
    """By group, where sentences with no split go: with the rest of the group, or else as dealt."""
    given: dict[str, set[Split]] = defaultdict(set)
    for photo in pooled:
        given[_group(photo)] |= _given_splits(photo)
    # A photo that nobody described tests nothing, so it takes no place in val or test.
    free = [_group(photo) for photo in pooled if photo.draft.all_said() and not given[_group(photo)]]
    dealt = deal(free, splitting.seed, splitting.val_share, splitting.test_share)
    return {group: _latest(splits) if splits else dealt.get(group, "train") for group, splits in given.items()}


def _separate(pooled: Sequence[CheckedPhoto], splitting: Splitting, problems: list[Problem]) -> list[Photo]:
    """One Photo for each split that keeps it. Files with the same content leak as one."""
    defaults = _default_splits(pooled, splitting)
    copies: dict[str, list[Photo]] = defaultdict(list)
    for photo in pooled:
        default = defaults[_group(photo)]
        splits = {said.split or default for said in photo.draft.all_said()} or {photo.draft.split or default}
        copies[photo.info.digest] += [_view(photo, split, default) for split in SPLITS if split in splits]
    kept = []
    for views in copies.values():
        last = _latest(view.split for view in views)
        if earlier := [view for view in views if view.split != last]:
            problems.append(_leak(views, earlier, splitting.keep_leaks))
        kept += [view for view in views if splitting.keep_leaks or view.split == last]
    place = {photo.draft.id: index for index, photo in enumerate(pooled)}
    return sorted(kept, key=lambda photo: place[photo.id])


def _leak(views: Sequence[Photo], earlier: Sequence[Photo], keep: bool) -> Problem:
    splits = " and ".join(split for split in SPLITS if any(view.split == split for view in views))
    count = sum(len(view.captions) + sum(len(region.sentences) for region in view.regions) for view in earlier)
    outcome = "kept in each" if keep else f"kept in the last only; sentences set aside: {count}"
    paths = ", ".join(dict.fromkeys(view.path for view in views))
    return Problem("photos in more than one split", paths, f"in {splits}; {outcome}")


def _view(photo: CheckedPhoto, split: Split, default: Split) -> Photo:
    """The photo with all its boxes, and with what one split says about it."""

    def sentences(said: Sequence[Said]) -> tuple[Sentence, ...]:
        return tuple(sentence for sentence, given in said if (given or default) == split)

    draft, info = photo.draft, photo.info
    detections: dict[Box, Detection] = {}
    for detection in draft.detections:
        detections.setdefault(detection.box, detection)
    return Photo(
        id=draft.id,
        path=str(draft.path),
        digest=info.digest,
        width=info.width,
        height=info.height,
        split=split,
        regions=tuple(Region(each.id, each.box, each.category, sentences(each.said)) for each in draft.regions),
        detections=tuple(detections.values())[:MAX_BOXES],
        captions=sentences(draft.captions),
        word=draft.word,
        is_clip=is_clip(draft.path),
        box_orientation=photo.box_orientation,
    )


def _take_val_from_train(photos: list[Photo], groups: dict[str, str], splitting: Splitting) -> list[Photo]:
    described = (photo for photo in photos if photo.captions or any(each.sentences for each in photo.regions))
    free = {groups[photo.digest] for photo in described}
    free -= {groups[photo.digest] for photo in photos if photo.split != "train"}
    dealt = deal(free, splitting.seed, splitting.val_share, test_share=0)
    return [replace(photo, split=dealt.get(groups[photo.digest], photo.split)) for photo in photos]
