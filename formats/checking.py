"""Holding drafts to their photos: what is wrong is mended or set aside, and counted either way."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from more_itertools import chunked

from deixis.formats.boxes import Conventions, clip_box, format_box, turn_box
from deixis.formats.clips import is_clip, probe_clip
from deixis.formats.dataset import Box, Problem
from deixis.formats.drafts import Annotations, CheckedPhoto, PhotoDraft, RegionDraft, Said
from deixis.formats.errors import DeixisError
from deixis.formats.limits import MAX_BOXES, MAX_PHRASE_BYTES
from deixis.formats.on_disk import DiskDict
from deixis.formats.photos import PhotoInfo, probe_photo
from deixis.formats.progress import progress
from deixis.formats.storage import in_bucket

_READS_AT_ONCE = 32
_READ_AHEAD = 256
_ROUNDING = 1.0  # Pixels. An overhang this small is clipped without a word.


class Checker:
    """Checks annotation files in turn, reading each sound photo once."""

    def __init__(self) -> None:
        self.problems: list[Problem] = []
        self.paths_read: set[str] = set()
        self._probed = DiskDict[PhotoInfo]()

    def check(self, annotations: Annotations) -> Iterator[CheckedPhoto]:
        """Boxes of another convention are known only once all have been seen, and are refused at the end."""
        self.problems += annotations.problems
        self.paths_read.update(map(str, (annotations.path, *annotations.paths_read)))
        conventions = Conventions()
        drafts = self._reading_ahead(annotations.photos)
        for draft in progress(f"Checking {annotations.path.name}", drafts, total=len(annotations.photos), unit="photo"):
            self.paths_read.add(str(draft.path))
            if photo := self._open(draft):
                for region in draft.regions:
                    conventions.see(region.box, *(draft.declared_size or (photo.info.width, photo.info.height)))
                if self._mend(photo):
                    yield photo
        conventions.refuse_others(str(annotations.path))

    def _reading_ahead(self, drafts: Iterable[PhotoDraft]) -> Iterator[PhotoDraft]:
        """Each of a bucket's photos is a wait on the network. Faulty ones are left to be reported in their turn."""

        def probe(path: Path) -> PhotoInfo | None:
            with suppress(DeixisError):
                return _probe(path)
            return None

        for some in chunked(drafts, _READ_AHEAD):
            paths = {each.path for each in some if in_bucket(each.path) and not self._probed.get(str(each.path))}
            # Probing changes the warning filters, which threads would not put back in order.
            with warnings.catch_warnings(), ThreadPoolExecutor(_READS_AT_ONCE) as threads:
                for path, info in zip(paths, threads.map(probe, paths), strict=True):
                    if info:
                        self._probed[str(path)] = info
            yield from some

    def _open(self, draft: PhotoDraft) -> CheckedPhoto | None:
        if draft.regions and is_clip(draft.path):
            self.problems.append(Problem("clips with boxes", str(draft.path), "boxes need a photo", True))
            return None
        if (info := self._probed.get(str(draft.path)) or self._probe(draft.path)) is None:
            return None
        if draft.declared_size in (None, (info.width, info.height)):
            return CheckedPhoto(draft, info, box_orientation=1)
        if info.orientation > 4 and draft.declared_size == (info.height, info.width):
            return CheckedPhoto(draft, info, info.orientation)
        detail = "declared as {}x{}, but {}x{}".format(*draft.declared_size, info.width, info.height)
        self.problems.append(Problem("photos of another size than declared", str(draft.path), detail, True))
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
        """Mends the draft in place. False if it had sentences and none is left."""
        draft = photo.draft
        had_sentences = bool(draft.all_said())
        draft.captions = list(self._usable(draft.captions, str(draft.path)))
        draft.regions = [mended for region in draft.regions if (mended := self._region(region, photo))]
        if len(draft.regions) > MAX_BOXES:
            detail = f"{len(draft.regions)} boxes; {MAX_BOXES} are kept, described ones first"
            self.problems.append(Problem("photos with too many boxes", str(draft.path), detail))
            draft.regions = sorted(draft.regions, key=lambda region: not region.said)[:MAX_BOXES]
        draft.detections = [
            replace(detection, box=box) for detection in draft.detections if (box := _in_view(detection.box, photo))
        ]
        return bool(draft.all_said()) or not had_sentences

    def _region(self, region: RegionDraft, photo: CheckedPhoto) -> RegionDraft | None:
        where, detail = f"{photo.draft.path}, box {region.id}", format_box(region.box)
        box = _in_view(region.box, photo)
        if region.is_crowd or box is None:
            lost = f"; sentences set aside with it: {len(region.said)}" if region.said else ""
            self.problems.append(Problem("crowd boxes" if region.is_crowd else "empty boxes", where, detail + lost))
            return None
        if sum(region.box[2:]) - sum(box[2:]) > _ROUNDING:
            self.problems.append(Problem("boxes clipped to the photo", where, detail))
        return replace(region, box=box, said=list(self._usable(region.said, where)))

    def _usable(self, sentences: Sequence[Said], where: str) -> Iterator[Said]:
        for sentence, split in sentences:
            encoded = " ".join(sentence.text.split()).encode(errors="replace")
            place = f"{where}, sentence {sentence.id} of {sentence.source}"
            if not any(map(str.isalnum, sentence.text)):
                self.problems.append(Problem("phrases without words", place, encoded.decode()))
            elif len(encoded) > MAX_PHRASE_BYTES:
                self.problems.append(Problem("phrases past the limit", place, f"{len(encoded)} bytes"))
            else:
                yield Said(replace(sentence, text=encoded.decode()), split)


def _probe(path: Path) -> PhotoInfo:
    return probe_clip(path) if is_clip(path) else probe_photo(path)


def _in_view(box: Box, photo: CheckedPhoto) -> Box | None:
    size = photo.info.width, photo.info.height
    return clip_box(turn_box(box, photo.box_orientation, *size), *size)
