"""From annotation files' drafts to one data set: checked, pooled, split and free of leaks."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from deixis.formats.checking import Checker
from deixis.formats.clips import is_clip
from deixis.formats.dataset import SPLITS, Box, Dataset, Detection, Photo, Problem, Region, Sentence, Split
from deixis.formats.drafts import Annotations, CheckedPhoto, Said
from deixis.formats.limits import MAX_BOXES
from deixis.formats.on_disk import DiskList
from deixis.formats.pooling import Pool
from deixis.formats.split_plan import Claim, SplitPlan
from deixis.formats.splits import Splitting


class Assembly:
    """A `Dataset` whose photos are on disk, in order of split and then of id."""

    def __init__(self, files: Sequence[Annotations], splitting: Splitting) -> None:
        checker = Checker()
        pool = Pool(photo for annotations in files for photo in checker.check(annotations))
        self.photos = DiskList[Photo]()
        leaks = self._separate(pool.with_unique_ids(), SplitPlan(pool, splitting))
        problems = [*checker.problems, *(_leak(views, splitting.keep_leaks) for views in leaks)]
        self.problems = list(dict.fromkeys(problems))  # Pooled sets often share their boxes, and so their faults.
        self.paths_read = sorted(checker.paths_read)

    def _separate(self, pooled: Iterable[CheckedPhoto], plan: SplitPlan) -> list[list[Photo]]:
        """Adds a Photo for each split that keeps it. Returns all the views of each photo that leaks."""
        leaks: dict[str, list[Photo]] = defaultdict(list)
        for photo in pooled:
            claim = Claim.of(photo)
            splits, kept = plan.splits(claim), plan.kept(claim.digest)
            views = [_view(photo, split, plan.default(claim)) for split in SPLITS if split in splits]
            if len(plan.named(claim.digest)) > 1:
                leaks[claim.digest] += views
            for view in views:
                if view.split in kept:
                    split = plan.final(view.digest, view.split)
                    self.photos.append(replace(view, split=split), key=str(SPLITS.index(split)))
        return list(leaks.values())


def assemble(files: Sequence[Annotations], splitting: Splitting) -> Dataset:
    assembly = Assembly(files, splitting)
    return Dataset(list(assembly.photos), assembly.problems, assembly.paths_read)


def _leak(views: Sequence[Photo], keep: bool) -> Problem:
    splits = [split for split in SPLITS if any(view.split == split for view in views)]
    earlier = (view for view in views if view.split != splits[-1])
    count = sum(len(view.captions) + sum(len(region.sentences) for region in view.regions) for view in earlier)
    outcome = "kept in each" if keep else f"kept in the last only; sentences set aside: {count}"
    paths = ", ".join(dict.fromkeys(view.path for view in views))
    return Problem("photos in more than one split", paths, f"in {' and '.join(splits)}; {outcome}")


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
