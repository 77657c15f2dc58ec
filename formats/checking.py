"""Holding drafts to their photos: what is wrong is mended or set aside, and counted either way."""

import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from deixis.formats.boxes import clip_box, format_box, refuse_other_conventions, turn_box
from deixis.formats.clips import is_clip, probe_clip
from deixis.formats.dataset import Box, Problem
from deixis.formats.drafts import Annotations, CheckedPhoto, PhotoDraft, RegionDraft, Said
from deixis.formats.errors import DeixisError
from deixis.formats.limits import MAX_BOXES, MAX_PHRASE_BYTES
from deixis.formats.photos import PhotoInfo, probe_photo
from deixis.formats.progress import progress
from deixis.formats.storage import in_bucket

_READS_AT_ONCE = 32
_ROUNDING = 1.0  # Pixels. An overhang this small is clipped without a word.


class Checker:
    """Checks annotation files in turn, reading each photo once."""

    def __init__(self) -> None:
        self.problems: list[Problem] = []
        self._probed: dict[Path, PhotoInfo | None] = {}

    def check(self, annotations: Annotations) -> list[CheckedPhoto]:
        self.problems += annotations.problems
        self._probe_in_parallel({draft.path for draft in annotations.photos if in_bucket(draft.path)})
        drafts = progress(f"Checking {annotations.path.name}", annotations.photos, unit="photo")
        photos = [photo for draft in drafts if (photo := self._open(draft))]
        _refuse_other_conventions(photos, annotations.path)
        return [photo for photo in photos if self._mend(photo)]

    def _probe_in_parallel(self, paths: set[Path]) -> None:
        """Each of a bucket's photos is a wait on the network. Faulty ones are left to be reported in their turn."""

        def probe(path: Path) -> None:
            with suppress(DeixisError):
                self._probed[path] = _probe(path)

        paths -= self._probed.keys()
        # Probing changes the warning filters, which threads would not put back in order.
        with warnings.catch_warnings(), ThreadPoolExecutor(_READS_AT_ONCE) as threads:
            list(progress("Reading photos", threads.map(probe, paths), total=len(paths), unit="photo"))

    def _open(self, draft: PhotoDraft) -> CheckedPhoto | None:
        if draft.regions and is_clip(draft.path):
            self.problems.append(Problem("clips with boxes", str(draft.path), "boxes need a photo", True))
            return None
        if draft.path not in self._probed:
            self._probed[draft.path] = self._probe(draft.path)
        if (info := self._probed[draft.path]) is None:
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
            return _probe(path)
        except DeixisError as error:
            kind = "missing photos" if isinstance(error.__cause__, FileNotFoundError) else "unreadable photos"
            self.problems.append(Problem(kind, str(path), str(error).removeprefix(f"{path} "), True))
            return None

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


def _refuse_other_conventions(photos: Sequence[CheckedPhoto], path: Path) -> None:
    boxes, sizes = [], []
    for photo in photos:
        boxes += [region.box for region in photo.draft.regions]
        sizes += [photo.draft.declared_size or (photo.info.width, photo.info.height)] * len(photo.draft.regions)
    refuse_other_conventions(boxes, sizes, str(path))
