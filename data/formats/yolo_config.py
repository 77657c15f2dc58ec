"""The files about a YOLO data set: `data.yaml`, Darknet's `.data` and `.names`, `classes.txt`, and lists of photos."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain, count
from pathlib import Path, PureWindowsPath
from typing import Any

import yaml

from deixis.core.errors import DeixisError
from deixis.core.storage import absolute
from deixis.core.text_files import read_json, read_text, validate
from deixis.data.dataset import SPLITS, Native, Split
from deixis.data.formats import per_photo
from deixis.data.formats.base import CandidateFile, Search
from deixis.data.formats.yolo_rows import FORMAT
from deixis.data.reading.annotations import Annotations
from deixis.data.reading.layout import is_photo, is_within
from deixis.data.splitting.splits import split_in_name

_NAMES_FILE = re.compile(r".*\.(names|labels)|_?(classes|class_names|labels|names|predefined_classes)\.txt", re.I)
_LIST_FILE = re.compile(r"(\w+[-_])?(train|val|valid|validation|test)(\d*|[-_]list)\.txt", re.I)
_LAYOUT_KEYS = (*SPLITS, "valid", "path", "names", "nc")
"""Those of `data.yaml` that a writer works out anew."""


@dataclass
class YoloConfig:
    """What the files around a folder of labels say."""

    paths: list[Path] = field(default_factory=list)
    names: dict[int, str] = field(default_factory=dict)
    names_file: Path | None = None
    splits: dict[Split, list[Path]] = field(default_factory=dict)
    """Folders of photos, and files that list photos."""
    has_yaml: bool = False
    settings: dict[str, Any] = field(default_factory=dict)
    """The other keys of `data.yaml`, such as `kpt_shape`."""

    @property
    def keypoint_size(self) -> int | None:
        """How many numbers each keypoint has, if the files say."""
        if "kpt_shape" not in self.settings:
            return None
        return 2 if re.search(r"[, ]\W*2\W*$", str(self.settings["kpt_shape"])) else 3


@dataclass
class _Category:
    id: int
    name: str
    keypoints: list[str] = field(default_factory=list)


def is_about_set(file: CandidateFile) -> bool:
    """Whether it is one of these files."""
    return _is_yaml(file) or _is_data(file) or _is_list(file) or bool(_NAMES_FILE.fullmatch(file.path.name))


def _is_yaml(file: CandidateFile) -> bool:
    return file.suffix in (".yaml", ".yml") and bool(
        re.search(r"""(^|[{,])\s*["']?(names|nc)\W?\s*:""", file.head, re.M)
    )


def _is_data(file: CandidateFile) -> bool:
    return file.suffix == ".data" and bool(re.search(r"^\s*(train|names)\s*=", file.head, re.M))


def _is_list(file: CandidateFile) -> bool:
    return bool(_LIST_FILE.fullmatch(file.path.name)) and is_photo(Path(file.head.strip().partition("\n")[0].strip()))


def read_config(folder: Path, search: Search, named: Sequence[Path]) -> YoloConfig:
    """From the nearest folder that has names for the classes. Lists of photos may lie on the way there, or above."""
    config = YoloConfig()
    above = [each for each in (folder, *folder.parents) if is_within(each, search.top)]
    for place in [*above, search.top / "cfg", search.top / "data"]:
        paths = [path for path in search.files_in(place) if not is_photo(path)]
        files = [
            CandidateFile(path, search) for path in sorted(paths, key=lambda p: (p not in named, p.stem != "data"))
        ]
        for add, fits in ((_add_yaml, _is_yaml), (_add_data, _is_data)):
            if file := next(filter(fits, files), None):
                add(config, file.path)
        lists = [] if config.splits else [file.path for file in files if _is_list(file)]
        for path in lists:
            config.splits.setdefault(split_in_name(path.stem) or "train", []).append(path)
        if not config.names and (names := [file.path for file in files if _NAMES_FILE.fullmatch(file.path.name)]):
            _add_names(config, names[0])
        if place / "notes.json" in paths:
            _add_notes(config, place / "notes.json")
        if config.names and config.splits:
            break
    config.paths += [path for paths in config.splits.values() for path in paths]
    return config


def _add_yaml(config: YoloConfig, path: Path) -> None:
    text = re.sub(r"[\t\xa0]", "  ", read_text(path))
    try:
        content = yaml.load(text, yaml.BaseLoader)  # Every value is text, so a class called `no` stays a word.
    except yaml.YAMLError as error:
        raise DeixisError(f"{path} is not valid YAML: {' '.join(str(error).split())}. Mend it there.") from error
    content = validate(content, dict[str, Any], path, "a YOLO data set's YAML file")
    config.paths.append(path)
    typed = content
    with suppress(yaml.YAMLError, ValueError):  # Python's own tags, or a date that no calendar has, stay text.
        typed = yaml.safe_load(text)
    config.has_yaml, config.names_file = True, path
    config.settings |= {key: value for key, value in typed.items() if key not in _LAYOUT_KEYS}
    if isinstance(names := content.get("names") or {}, str):
        for found in _resolved(names, path.parent):
            _add_names(config, found)
    else:
        numbered = dict(enumerate(names)) if isinstance(names, list) else names
        config.names = validate(numbered, dict[int, str], path, "a YOLO file whose `names` are a list or a map")
    for key, value in content.items():
        if key in (*SPLITS, "valid") and (split := split_in_name(key)):
            entries = [
                each for each in (value if isinstance(value, list) else [value]) if each and isinstance(each, str)
            ]
            root = content.get("path") or "."
            config.splits[split] = [found for each in entries for found in _resolved(each, path.parent, root)]


def _add_data(config: YoloConfig, path: Path) -> None:
    config.paths.append(path)
    for key, value in re.findall(r"^\s*(\w+)\s*=\s*(.*\S)", read_text(path), re.M):
        for found in _resolved(value, path.parent):
            if key == "names" and not config.names:
                _add_names(config, found)
            elif split := split_in_name(key):
                config.splits.setdefault(split, [found])


def _add_names(config: YoloConfig, path: Path) -> None:
    config.paths.append(path)
    config.names, config.names_file = dict(enumerate(per_photo.lines_of(path))), path


def _add_notes(config: YoloConfig, path: Path) -> None:
    """Label Studio's labels use the ids in this file. Its `classes.txt` has only the names, in the same order."""
    try:
        categories = validate(read_json(path)["categories"], list[_Category], path, "Label Studio's notes")
    except (DeixisError, LookupError, TypeError):  # They are somebody's own notes.
        return
    config.paths.append(path)
    if keypoints := {each.id: each.keypoints for each in categories if each.keypoints}:
        shape = [max(map(len, keypoints.values())), 3]
        config.settings = {"kpt_shape": shape, "kpt_names": keypoints} | config.settings
    names, listed = {each.id: each.name.strip() for each in categories}, list(config.names.values())
    if len(names) < len(categories):
        raise DeixisError(f"{path} gives two classes one id. Give each label its own `category`, and export again.")
    is_same = sorted(listed) == sorted(names.values())
    if is_same and config.has_yaml and config.names != names:
        raise DeixisError(f"{config.names_file} and {path} number the classes differently. Mend or remove one.")
    if is_same or not listed:
        config.names, config.names_file = names, path
    elif not config.has_yaml:  # Somebody has renamed classes in the list since, or added some at its end.
        config.names = dict(zip(chain(names, count(max(names, default=-1) + 1)), listed, strict=False))


def _resolved(written: str, folder: Path, root: str = ".") -> Iterator[Path]:
    """Where a path is on this computer, if anywhere: in `folder`, less another computer's folders, or as written."""
    parts = [part for part in PureWindowsPath(root, written).parts if part != ".." and not part.endswith("\\")]
    places = [folder.joinpath(*parts[start:]) for start in range(len(parts))]
    if parts[-2:] and len(parts) > 1 and split_in_name(parts[-2]):  # Without its split, `images` is another folder.
        places.pop()
    as_written = absolute(folder / root.replace("\\", "/") / written.replace("\\", "/"))
    yield from [place for place in [*places, as_written] if place.exists()][:1]


def add_classes(annotations: Annotations, config: YoloConfig, used: set[int], for_writing: bool) -> None:
    """Adds the names of the classes, of which rows have `used` some. Refuses numbers that seem to be off by one."""
    names, unnamed = config.names, sorted(used - config.names.keys())
    if 0 in names and 0 not in used and unnamed == [len(names)]:
        raise DeixisError(
            f"{config.names_file} names the classes 0 to {len(names) - 1}, but in the labels class 0 is unused and "
            f"class {len(names)} is used, so their numbers may start at 1. If they do, put a name such as `unused` "
            f"first, for class 0. If they start at 0, add a name for class {len(names)} at the end."
        )
    if unnamed:
        place = config.names_file if names else "a classes.txt beside the labels, with a line for each class from 0 up"
        annotations.notes.append(
            f"These classes have only numbers: {', '.join(map(str, unnamed))}. Name them in {place}."
        )
    annotations.class_ids |= {name: number for number, name in sorted(names.items())}
    if for_writing:
        own = replace(config, names={number: str(number) for number in unnamed} | names)
        annotations.native = Native(FORMAT, [*(annotations.native.record if annotations.native else ()), own])
