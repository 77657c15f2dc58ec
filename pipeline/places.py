"""The absolute paths that an artifact may hold, each under a label that stays the same when its folder moves.

Keys and digests have the labels or the bare names. An artifact's files have the paths of today.
"""

import json
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import PurePath
from typing import Any

from deixis.components.artifacts import Examples
from deixis.components.stage import Stage
from deixis.core.settings import Settings
from deixis.core.storage import absolute, in_bucket, location
from deixis.models.pretrained import PretrainedSettings

Places = dict[str, str]
"""Paths by label."""
_MAYBE_PATH = re.compile(r"""(?<=["' (])(?=((?:/|gs://|[A-Za-z]:\\)(?:[^"\\]|\\.)*))""")
"""From where a path may begin to the end of its JSON string."""
_MAYBE_END = re.compile(r"[/\\',:) ]|$")


def places_in_settings(stage: Stage[Any]) -> Places:
    """The files and folders that they name."""
    return {f"{stage.name}: setting {number}": path for number, path in enumerate(_paths_in(stage.parameters))}


def named_by(stage: str, places: Places) -> Places:
    """Those that came from one stage's settings."""
    return {label: path for label, path in places.items() if label.startswith(f"{stage}: setting ")}


def places_of_photos(stage: Stage[Any], examples: Examples) -> Places:
    """The folders of the photos that a stage found, which may be anywhere."""
    folders = dict.fromkeys(str(location(photo.path).parent) for photo in examples.photos())
    return {f"{stage.name}: photos {number}": folder for number, folder in enumerate(folders)}


def carried_over(stage: str, before: Places, now: Places) -> Places:
    """`now`, and the folders of photos that the stage had found, moved along with what its settings name."""
    moves = Moves.between(named_by(stage, before), now)
    found = {label: path for label, path in before.items() if label.startswith(f"{stage}: photos ")}
    return now | {label: moves.of_path(path) or path for label, path in found.items()}


def _paths_in(value: Any) -> Iterator[str]:
    if isinstance(value, PretrainedSettings) and value.own_weights:
        yield str(absolute(value.weights))
    if isinstance(value, Settings | dict):
        yield from _paths_in(list(dict(value).values()))
    elif isinstance(value, tuple | list):
        for each in value:
            yield from _paths_in(each)
    elif isinstance(value, PurePath) or (not isinstance(value, str) and in_bucket(value)):
        yield str(value)


def by_name(settings: Any, places: Places) -> Any:
    """JSON-like settings with each of `places` cut down to its name. What is there counts through `Context.watch`."""
    if isinstance(settings, dict):
        return {name: by_name(each, places) for name, each in settings.items()}
    if isinstance(settings, list):
        return [by_name(each, places) for each in settings]
    is_place = isinstance(settings, str) and settings.rstrip("/") in places.values()
    return PurePath(settings).name if is_place else settings


class Moves:
    """Replaces paths, and those below them. The longest that fits is taken."""

    def __init__(self, targets: Mapping[str, str]) -> None:
        self._targets = targets
        self._escaped = {
            _escape(old, is_ascii): _escape(new, is_ascii) for is_ascii in (False, True) for old, new in targets.items()
        }

    @classmethod
    def between(cls, before: Places, now: Places) -> "Moves":
        """Where one path has two labels, the first holds."""
        return cls({path: now.get(label, path) for label, path in reversed(before.items())})

    @classmethod
    def to_labels(cls, places: Places) -> "Moves":
        return cls.between(places, {label: f"<{label}>" for label in places})

    @property
    def arrivals(self) -> list[str]:
        """The new paths of what has moved."""
        return [new for old, new in self._targets.items() if new != old]

    def of_path(self, path: str) -> str | None:
        """None if it is in none of the places."""
        above = path
        while above not in self._targets:
            if not (above := above.rpartition("/" if in_bucket(path) else os.sep)[0]):
                return None
        return self._targets[above] + path[len(above) :]

    def in_json(self, text: str) -> str:
        """Messages hold paths too, so they are looked for all through its strings."""
        pieces, done = [], 0
        for found in _MAYBE_PATH.finditer(text):
            starts = (found[1][: end.start()] for end in reversed(list(_MAYBE_END.finditer(found[1]))))
            if found.start() >= done and (old := next(filter(self._escaped.__contains__, starts), None)):
                pieces += [text[done : found.start()], self._escaped[old]]
                done = found.start() + len(old)
        return "".join([*pieces, text[done:]])


def _escape(path: str, is_ascii: bool) -> str:
    return json.dumps(path, ensure_ascii=is_ascii)[1:-1]
