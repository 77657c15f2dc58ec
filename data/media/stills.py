"""From photos and clips to the stills that a job asks about. What was read once is not read again until it changes."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from more_itertools import chunked

from deixis.core.errors import DeixisError
from deixis.core.files import atomically, features_root, fingerprint, read_stored, write_stored
from deixis.core.progress import progress
from deixis.core.storage import absolute, states
from deixis.data.dataset import Photo, Problem
from deixis.data.media.clips import is_clip, sample_frames
from deixis.data.media.photos import PhotoInfo, probe_photo
from deixis.data.stored.cache import PhotoCache, ProbeCache

_PROBED_AT_ONCE = 256
"""A kill loses the work on this many."""
_FRAMES_FILE = "frames.json"


class Still(NamedTuple):
    """A photo, or one frame of a clip."""

    photo: Photo
    """A frame's file is in the cache."""
    path: str
    """The file that the user knows."""
    seconds: float | None = None
    until: float | None = None
    """A frame stands for its clip from `seconds` to this time."""


def stills_in(files: Sequence[Path], fps: float) -> tuple[list[Still], list[Problem]]:
    """In order, with `fps` frames for each second of a clip. Also the files that can't be read."""
    wanted: list[tuple[Path, Path, float | None, float | None]] = []
    problems = []
    for file in files:
        try:
            frames: Sequence[Any] = _frames(file, fps) if is_clip(file) else [(absolute(file), None, None)]
            wanted += [(path, file, seconds, until) for path, seconds, until in frames]
        except DeixisError as error:
            problems.append(_unreadable(file, error))
    stills = []
    probed = progress("Checking", probe_all([each[0] for each in wanted]), total=len(wanted), unit="photo")
    for (path, file, seconds, until), info in zip(wanted, probed, strict=True):
        if isinstance(info, DeixisError):
            problems.append(_unreadable(file, info))
        else:
            photo = Photo(path.name, str(path), info.digest, info.width, info.height, "train")
            stills.append(Still(photo, str(file), seconds, until))
    return stills, problems


def probe_all(paths: Sequence[Path]) -> Iterator[PhotoInfo | DeixisError]:
    """Each photo's facts, or why it can't be read. A file whose size and time are as before is not opened."""
    cache, now = ProbeCache.of("photos"), states(paths)
    for some in chunked(paths, _PROBED_AT_ONCE):
        keys = [ascii((str(path), now[str(path)])) for path in some]
        known, new = cache.get(keys), dict[str, PhotoInfo]()
        outcomes: list[PhotoInfo | DeixisError] = []
        for path, key in zip(some, keys, strict=True):
            try:
                outcomes.append(known.get(key) or new.setdefault(key, probe_photo(path)))
            except DeixisError as error:
                outcomes.append(error)
        cache.put(new)
        yield from outcomes


def _frames(clip: Path, fps: float) -> list[tuple[Path, float, float]]:
    """Each frame's file, and the times that it stands for."""
    folder = features_root() / PhotoCache.of("frames", fps).name / fingerprint(absolute(clip))

    def file_at(seconds: float) -> Path:
        return folder / f"{clip.stem}_{round(1000 * seconds):07}ms.jpg"

    # Pruning may have taken any of them.
    with suppress(DeixisError):
        frames = [(file_at(start), start, stop) for start, stop in read_stored(folder / _FRAMES_FILE)["times"]]
        if all(states(path for path, *_ in frames).values()):
            return frames
    frames = []
    for content, start, stop in progress(f"Reading {clip.name}", sample_frames(clip, fps), unit="frame"):
        with atomically(file_at(start)) as draft:
            draft.write_bytes(content)
        frames.append((file_at(start), start, stop))
    write_stored(folder / _FRAMES_FILE, {"times": [times for _, *times in frames]})
    return frames


def _unreadable(file: Path, error: DeixisError) -> Problem:
    return Problem("unreadable files", str(file), str(error), loses_photo=True)
