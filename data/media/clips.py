"""Video clips, read with PyAV as evenly spaced photos, and written again with drawings on them."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from deixis.core.errors import DeixisError, reason
from deixis.core.files import atomically, file_digest
from deixis.core.limits import MAX_CLIP_SECONDS, MAX_FRAMES, MAX_PHOTO_PIXELS
from deixis.core.progress import progress
from deixis.core.storage import is_outage
from deixis.data.media.photos import CLIP_SUFFIXES, PhotoInfo

WRITTEN_SUFFIXES = (".mp4", ".mov", ".mkv")
_TICK = Fraction(1, 90_000)
# Not playlists, through which a file could make FFmpeg open other files or addresses.
_CONTAINERS = "mov,avi,matroska,mpeg,mpegts,mpegvideo,m4v,ogg,asf,flv"
_MOST_STRETCH = 4  # No standard has pixels this far from square, so a header that says so is wrong.


def is_clip(path: Path) -> bool:
    return path.suffix.lower() in CLIP_SUFFIXES


def probe_clip(path: Path) -> PhotoInfo:
    """The size of its frames as a player shows them. Raises DeixisError if the first cannot be read."""
    with _open_video(path) as stream:
        for frame in stream.container.decode(stream):
            return PhotoInfo(*_as_shown(frame, stream).size, orientation=1, digest=file_digest(path))
    raise _no_frames(path)


def read_frames(path: Path, count: int) -> list[bytes]:
    """The middle frames of `count` equal parts of the clip, or all of a shorter one, as upright JPEGs."""
    if not 1 <= count <= MAX_FRAMES:
        raise DeixisError(f"{count} frames of {path} were asked for. Ask for 1 to {MAX_FRAMES}.")
    total, keyframes = _survey(path)
    count = min(count, total)
    wanted = (2 * np.arange(count) + 1) * total // (2 * count)
    nearest = [min(keyframes, key=lambda key: abs(key - index), default=total * 2) for index in wanted]
    with _open_video(path) as stream:
        # In a long clip a keyframe lies close enough to each, which saves decoding all that is between.
        if np.abs(nearest - wanted).max() <= total // count // 8:
            frames = _decode_keyframes(stream, set(nearest))
        else:
            frames = (frame for index, frame in enumerate(stream.container.decode(stream)) if index in wanted)
        encoded = [_encode(_as_shown(frame, stream)) for frame in frames]
    if not encoded:
        raise _no_frames(path)
    return encoded


def sample_frames(path: Path, fps: float) -> Iterator[tuple[bytes, float, float]]:
    """The first frame of each 1/`fps` seconds as an upright JPEG, with the times that it stands for."""
    held, end = None, 0.0
    with _open_video(path) as stream:
        for frame, seconds, end in _timed_frames(path, stream):  # noqa: B007  The last `end` is used below.
            # Times are rounded to the clip's own ticks, so one that is a hair early still counts.
            if held is None or int((seconds + 1e-3) * fps) > int((held[1] + 1e-3) * fps):
                if held:
                    yield *held, seconds
                held = _encode(_as_shown(frame, stream)), seconds
    if held is None:
        raise _no_frames(path)
    yield *held, end


def redraw_clip(path: Path, file: Path, draw: Callable[[Image.Image, float], None]) -> None:
    """Writes the clip without its sound, once `draw` has had each upright frame and its time."""
    import av

    with atomically(file) as draft, av.open(str(draft), "w") as written, _open_video(path) as stream:
        video: Any = written.add_stream("libx264", stream.guessed_rate or 25, {"preset": "veryfast"})
        video.codec_context.time_base, last = _TICK, -1
        frames = _timed_frames(path, stream)
        for frame, seconds, _ in progress("Drawing", frames, total=stream.frames or None, unit="frame"):
            draw(picture := _as_shown(frame, stream), seconds)
            if last < 0:  # H.264's usual colours need even sides.
                video.width, video.height = (side + side % 2 for side in picture.size)
            drawn = av.VideoFrame.from_image(picture)
            drawn.time_base, drawn.pts = _TICK, (last := max(round(seconds / _TICK), last + 1))
            written.mux(video.encode(drawn))
        written.mux(video.encode(None))


def as_time(seconds: float) -> str:
    """Such as `2:07.5`."""
    minutes, tenths = divmod(round(10 * seconds), 600)
    return f"{minutes}:{tenths / 10:04.1f}"


def _timed_frames(path: Path, stream: Any) -> Iterator[tuple[Any, float, float]]:
    """Each frame, with when it starts and ends, in seconds from the first."""
    stream.thread_type = "AUTO"
    usual, first, end = 1 / float(stream.guessed_rate or 25), None, 0.0
    for frame in stream.container.decode(stream):
        first = (frame.time or 0.0) if first is None else first
        seconds = end if frame.time is None else round(frame.time - first, 3)
        _check_length(path, seconds)
        yield frame, seconds, (end := round(seconds + usual, 3))


def _survey(path: Path) -> tuple[int, list[int]]:
    """Counts the frames, which headers often misstate, and finds the keyframes, without decoding."""
    total, keyframes, first_time = 0, [], None
    with _open_video(path) as stream:
        for packet in _packets(stream):
            if packet.is_keyframe:
                keyframes.append(total)
            total += 1
            if packet.pts is not None:
                first_time = packet.pts if first_time is None else first_time
                _check_length(path, (packet.pts - first_time) * stream.time_base)
    if not total:
        raise _no_frames(path)
    return total, keyframes


def _packets(stream: Any) -> Iterator[Any]:
    return (packet for packet in stream.container.demux(stream) if packet.size and not packet.is_discard)


def _decode_keyframes(stream: Any, indices: set[int]) -> Iterator[Any]:
    for index, packet in enumerate(_packets(stream)):
        if index in indices:
            yield from (stream.decode(packet) + stream.decode(None))[:1]
            stream.codec_context.flush_buffers()


@contextmanager
def _open_video(path: Path) -> Iterator[Any]:
    import av  # Slow to import, and most data sets have no clips.

    # Up to PyAV 18, the last for Python 3.11, a title that isn't UTF-8 is an error unless this is set.
    lenient: dict[str, Any] = {"metadata_errors": "ignore"} if int(av.__version__.partition(".")[0]) < 19 else {}
    try:
        with (
            path.open("rb") as file,
            av.open(file, "r", options={"format_whitelist": _CONTAINERS}, **lenient) as clip,
        ):
            stream: Any = clip.streams.best("video")
            if stream is None or stream.codec_context is None:
                raise _no_frames(path)
            if stream.width * stream.height > MAX_PHOTO_PIXELS:
                raise DeixisError(f"{path} has frames of over {MAX_PHOTO_PIXELS // 10**6} megapixels. Shrink it.")
            _check_length(path, (clip.duration or 0) / av.time_base)
            yield stream
    except (av.FFmpegError, OSError) as error:
        if is_outage(path, error) and not isinstance(error, av.FFmpegError):
            raise
        raise DeixisError(f"{path} cannot be read as a clip: {reason(error)}. Check the file.") from error


def _check_length(path: Path, seconds: float) -> None:
    if seconds > MAX_CLIP_SECONDS:
        raise DeixisError(f"{path} is longer than the limit of {MAX_CLIP_SECONDS // 60} minutes. Cut it up.")


def _no_frames(path: Path) -> DeixisError:
    return DeixisError(f"{path} has no video frames that can be read. Check the file.")


def _as_shown(frame: Any, stream: Any) -> Image.Image:
    """Upright, and with square pixels: DVDs and camcorders store a wide picture squeezed."""
    stretch = stream.sample_aspect_ratio or 1
    width = max(round(frame.width * stretch), 1) if 1 / _MOST_STRETCH <= stretch <= _MOST_STRETCH else frame.width
    image: Image.Image = frame.to_image(width=width, height=frame.height)
    return image.rotate(frame.rotation, expand=True)


def _encode(image: Image.Image) -> bytes:
    file = io.BytesIO()
    image.save(file, "JPEG", quality=95)
    return file.getvalue()
