"""Holding raw annotations to their photos: what is wrong is mended or set aside, and counted either way."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from more_itertools import chunked, map_reduce

from deixis.core.errors import DeixisError
from deixis.core.limits import MAX_PHRASE_BYTES
from deixis.core.on_disk import DiskDict
from deixis.core.progress import progress
from deixis.core.storage import in_bucket
from deixis.data import masks
from deixis.data.boxes import Conventions, clip_box, format_box, turn_box
from deixis.data.dataset import Box, Problem, Sentence
from deixis.data.media.clips import is_clip, probe_clip
from deixis.data.media.photos import PhotoInfo, probe_photo
from deixis.data.reading.annotations import Annotations, CheckedPhoto, RawPhoto, RawRegion, RawSentence

_READS_AT_ONCE = 32
_PREFETCHED = 256
_ROUNDING = 1.0  # Pixels. An overhang this small is clipped without a word.


class Checker:
    """Checks annotation files in turn, reading each sound photo once."""

    def __init__(self, as_given: bool = False) -> None:
        """With `as_given`, what only training can't use is kept: crowds, empty boxes and unusable phrases."""
        self._as_given = as_given
        self.boxes_given = 0
        self.problems: list[Problem] = []
        self.paths_read: set[str] = set()
        self._probed = DiskDict[PhotoInfo]()

    def check(self, annotations: Annotations) -> Iterator[CheckedPhoto]:
        """Boxes of another convention are known only once all have been seen, and are refused at the end."""
        self.problems += annotations.problems
        self.paths_read.update(map(str, (annotations.path, *annotations.paths_read)))
        conventions = Conventions()
        raws = self._prefetching(annotations.photos)
        for raw in progress(f"Checking {annotations.path.name}", raws, total=len(annotations.photos), unit="photo"):
            self.paths_read.add(str(raw.path))
            self.boxes_given += len(raw.regions)
            if photo := self._open(replace(raw)):
                raw = photo.raw
                size = raw.declared_size or (photo.info.width, photo.info.height)
                if raw.full_scale:
                    scale = raw.full_scale, size
                    raw.regions = [
                        replace(each, box=_in_pixels(each.box, *scale), mask=masks.in_pixels(each.mask, *scale))
                        for each in raw.regions
                    ]
                    raw.full_scale = None
                for region in raw.regions:
                    conventions.add(region.box, *size)
                if self._mend(photo):
                    yield photo
        conventions.refuse_others(str(annotations.path), annotations.suspected)

    def _prefetching(self, raws: Iterable[RawPhoto]) -> Iterator[RawPhoto]:
        """Each of a bucket's photos is a wait on the network. Faulty ones are left to be reported in their turn."""

        def probe(path: Path) -> PhotoInfo | None:
            with suppress(DeixisError):
                return _probe(path)
            return None

        for some in chunked(raws, _PREFETCHED):
            paths = {each.path for each in some if in_bucket(each.path) and not self._probed.get(str(each.path))}
            # Probing changes the warning filters, which threads would not put back in order.
            with warnings.catch_warnings(), ThreadPoolExecutor(_READS_AT_ONCE) as threads:
                for path, info in zip(paths, threads.map(probe, paths), strict=True):
                    if info:
                        self._probed[str(path)] = info
            yield from some

    def _open(self, raw: RawPhoto) -> CheckedPhoto | None:
        if raw.regions and is_clip(raw.path):
            self.problems.append(Problem("clips with boxes", str(raw.path), "boxes need a photo", True))
            return None
        if (info := self._probed.get(str(raw.path)) or self._probe(raw.path)) is None:
            return None
        if raw.declared_size in (None, (info.width, info.height)):
            return CheckedPhoto(raw, info, box_orientation=1)
        if info.orientation > 4 and raw.declared_size == (info.height, info.width):
            if raw.is_upright:
                return CheckedPhoto(replace(raw, declared_size=None), info, box_orientation=1)
            return CheckedPhoto(raw, info, info.orientation)
        detail = "declared as {}x{}, but {}x{}".format(*raw.declared_size, info.width, info.height)
        self.problems.append(Problem("photos of another size than declared", str(raw.path), detail, True))
        return None

    def _probe(self, path: Path) -> PhotoInfo | None:
        try:
            self._probed[str(path)] = info = _probe(path)
        except DeixisError as error:
            kind = "missing photos" if isinstance(error.__cause__, FileNotFoundError) else "unreadable photos"
            self.problems.append(Problem(kind, str(path), str(error).removeprefix(f"{path} "), True))
            return None
        return info

    def _mend(self, photo: CheckedPhoto) -> bool:
        """Mends the raw photo in place. False if it had sentences and none is left."""
        raw = photo.raw
        had_sentences = bool(raw.all_sentences())
        raw.captions = list(self._usable(raw.captions, str(raw.path)))
        regions, raw.regions, raw.set_aside = self._without_repeats(raw), [], []
        for region in regions:
            self._add_region(region, photo)
        raw.detections = [
            replace(detection, box=box) for detection in raw.detections if (box := _in_view(detection.box, photo))
        ]
        return self._as_given or bool(raw.all_sentences()) or not had_sentences

    def _without_repeats(self, raw: RawPhoto) -> list[RawRegion]:
        """Identical boxes of one class count once. Described ones all stay, since result files refer to their ids."""

        def content(region: RawRegion) -> tuple[object, ...]:
            detail = region.native.detail if region.native and self._as_given else ""
            return region.box, region.category, region.is_crowd, region.mask, detail

        repeats = set()
        for regions in map_reduce(raw.regions, content).values():
            has_described = any(each.sentences for each in regions)
            for each in [each for each in regions if not each.sentences][0 if has_described else 1 :]:
                where = ", ".join(filter(None, each.origin or (str(raw.path), f"box {each.id}")))
                self.problems.append(Problem("repeated boxes", where, f"{format_box(each.box)}; counted once"))
                repeats.add(id(each))
        return [each for each in raw.regions if id(each) not in repeats]

    def _add_region(self, region: RawRegion, photo: CheckedPhoto) -> None:
        raw, size = photo.raw, (photo.info.width, photo.info.height)
        where, detail = f"{raw.path}, box {region.id}", format_box(region.box)
        inside = _in_view(region.box, photo)
        if is_set_aside := region.is_crowd or inside is None:
            lost = f"; sentences set aside with it: {len(region.sentences)}" if region.sentences else ""
            self.problems.append(Problem("crowd boxes" if region.is_crowd else "empty boxes", where, detail + lost))
            if not self._as_given:
                return
        box = inside or turn_box(region.box, photo.box_orientation, *size)
        if not is_set_aside and sum(region.box[2:]) - sum(box[2:]) > _ROUNDING:
            self.problems.append(Problem("boxes clipped to the photo", where, detail))
        if region.mask and not masks.is_sound(region.mask, raw.declared_size or size):
            self.problems.append(Problem("malformed masks", where, "the box is kept without it"))
            region = replace(region, mask="")
        native = region.native and region.native._replace(box=box)
        region = replace(region, box=box, native=native, sentences=list(self._usable(region.sentences, where)))
        (raw.set_aside if is_set_aside else raw.regions).append(region)

    def _usable(self, sentences: Sequence[RawSentence], where: str) -> Iterator[RawSentence]:
        for sentence, split in sentences:
            text = tidy_phrase(sentence.text)
            if fault := _phrase_fault(text):
                kind, detail = fault
                self.problems.append(Problem(kind, f"{where}, sentence {sentence.id} of {sentence.source}", detail))
            if self._as_given:
                yield RawSentence(replace(sentence, text=sentence.text.encode(errors="replace").decode()), split)
            elif not fault:
                yield RawSentence(replace(sentence, text=text), split)


def tidy_phrase(text: str) -> str:
    """With single spaces, and nothing that UTF-8 can't hold."""
    return " ".join(text.split()).encode(errors="replace").decode()


def is_usable(sentence: Sentence) -> bool:
    """Whether training would take it."""
    return _phrase_fault(tidy_phrase(sentence.text)) is None


def _phrase_fault(text: str) -> tuple[str, str] | None:
    """Why training can't use a tidy phrase, as a problem's kind and detail."""
    if not any(map(str.isalnum, text)):
        return "phrases without words", text
    size = len(text.encode())
    return ("phrases past the limit", f"{size} bytes") if size > MAX_PHRASE_BYTES else None


def _probe(path: Path) -> PhotoInfo:
    return probe_clip(path) if is_clip(path) else probe_photo(path)


def _in_pixels(box: Box, full_scale: float, size: tuple[int, int]) -> Box:
    return Box(*(round(number * side / full_scale, 3) for number, side in zip(box, size * 2, strict=True)))


def _in_view(box: Box, photo: CheckedPhoto) -> Box | None:
    size = photo.info.width, photo.info.height
    return clip_box(turn_box(box, photo.box_orientation, *size), *size)
