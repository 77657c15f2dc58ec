"""The folders and files that a run depends on, each under a label that stays the same when it moves."""

import os
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

from deixis.components.artifacts import Examples
from deixis.components.stage import Stage
from deixis.core.places import Places
from deixis.core.settings import Settings
from deixis.core.storage import absolute, in_bucket, location
from deixis.models.pretrained import PretrainedSettings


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
    found = {label: path for label, path in before.items() if label.startswith(f"{stage}: photos ")}
    return now | {label: moved(path, named_by(stage, before), now) or path for label, path in found.items()}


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


def arrivals(before: Places, now: Places) -> list[str]:
    """The new paths of the places that have moved."""
    return [now[label] for label, path in before.items() if now.get(label, path) != path]


def moved(path: str, before: Places, now: Places) -> str | None:
    """Where `path` went with the longest of the places that it was in. None if it was in none."""
    labels, above = {place: label for label, place in reversed(before.items())}, path
    while above not in labels:
        if not (above := above.rpartition("/" if in_bucket(path) else os.sep)[0]):
            return None
    return now.get(labels[above], above) + path[len(above) :]
