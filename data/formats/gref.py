"""G-Ref (Mao et al. 2016), as released and as the Google Refexp toolbox aligns it, and that toolbox's result files.

- A `google_refexp_*_release.json` file needs COCO's `instances_train2014.json` in its folder or the one above (also in
  `annotations/` or `external/coco/annotations/`), or a `refer` set beside it. It joins `refer` sets only when named.
- With a `*_coco_aligned.json` file and no instances file, the only true boxes are the described ones.
- `region_candidates` become detections.
- Results of comprehension have `annotation_id`, `predicted_bounding_boxes` (best first) and optionally `refexp_id`.
  Those of generation have `annotation_id` and `generated_refexp`.
"""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from deixis.core.errors import DeixisError
from deixis.core.files import write_json
from deixis.core.text_files import read_json, validate
from deixis.data.dataset import Box, DetectedBox, Id, Origin, Problem, Sentence
from deixis.data.formats.base import CandidateFile, Kind, Search
from deixis.data.formats.coco_instances import Instances, find_region, refuse_repeated_ids
from deixis.data.reading.annotations import Annotations, RawSentence
from deixis.data.reading.assembly import GREF
from deixis.data.splitting.splits import split_in_name

TITLE = "G-Ref"
KIND: Kind = "boxes"

_INSTANCES_PATTERNS = (
    "instances_train2014.json",
    "annotations/instances_train2014.json",
    "external/coco/annotations/instances_train2014.json",
    "instances.json",
    "refcocog/instances.json",
    "refcoco*/instances.json",
)


@dataclass
class _Candidate:
    bounding_box: tuple[float, float, float, float]
    predicted_object_name: str = ""


@dataclass
class _Object:
    annotation_id: Id
    image_id: Id
    refexp_ids: list[Id]
    region_candidates: list[_Candidate] = field(default_factory=list)


@dataclass
class _Refexp:
    refexp_id: Id
    raw: str


@dataclass
class _Release:
    annotations: list[_Object]
    refexps: list[_Refexp]


@dataclass
class _Aligned:
    """Records are keyed by id and carry COCO's fields, and the candidates belong to the photos."""

    images: dict[str, dict[str, Any]]
    annotations: dict[str, dict[str, Any]]
    refexps: dict[str, dict[str, Any]]


def recognise(file: CandidateFile) -> bool:
    """JSON with `refexps`."""
    return isinstance(content := file.json(), dict) and "refexps" in content


def find(folder: Path) -> list[Path]:
    """The folder's file for each split: the aligned one where there are both."""
    paths = sorted(folder.glob("google_refexp_*.json"), key=lambda path: ("aligned" in path.name, path))
    return list({split_in_name(path.stem): path for path in paths}.values())


def read(files: Sequence[Path], search: Search) -> Iterator[Annotations]:
    """Each file's described photos, with all the boxes that COCO's instances file has for them."""
    open_instances = functools.cache(lambda path: Instances(path, search.json(path)))  # It is large, and shared.
    return (_read_file(path, search, open_instances) for path in files)


def _read_file(path: Path, search: Search, open_instances: Callable[[Path], Instances]) -> Annotations:
    content = search.json(path)
    beside = _find_instances(path)
    instances = open_instances(beside) if beside else None
    if isinstance(content.get("annotations"), dict):
        aligned = validate(content, _Aligned, path, "an aligned G-Ref file")
        release = validate(_as_release(aligned), _Release, path, "an aligned G-Ref file")
        # The aligned file has only the described boxes, so COCO's own is better where it is at hand.
        if instances is None or not all(map(instances.has_image, aligned.images)):
            instances = Instances(path, _as_instances(aligned))
    else:
        release = validate(content, _Release, path, "a G-Ref file")
    if instances is None:
        raise DeixisError(f"{path} holds no boxes of its own. Put COCO's instances_train2014.json beside it.")
    return _describe(path, release, instances, search)


def _describe(path: Path, release: _Release, instances: Instances, search: Search) -> Annotations:
    annotations, split = Annotations(path), split_in_name(path.stem)
    raws = instances.add_photos((each.image_id for each in release.annotations), annotations, search)
    refuse_repeated_ids(((each.refexp_id, each.raw) for each in release.refexps), "sentences", path)
    refexps = {
        str(each.refexp_id): Sentence(
            each.refexp_id, each.raw, GREF, origin=Origin(str(path), f"refexp {each.refexp_id}")
        )
        for each in release.refexps
    }
    for each in release.annotations:
        if region := find_region(raws, each.image_id, each.annotation_id, annotations):
            for refexp_id in each.refexp_ids:
                if sentence := refexps.get(str(refexp_id)):
                    region.sentences.append(RawSentence(sentence, split))
                else:
                    annotations.problems.append(Problem("missing sentences", f"{path}, refexp {refexp_id}"))
            raws[str(each.image_id)].detections += [
                DetectedBox(Box(*candidate.bounding_box), candidate.predicted_object_name)
                for candidate in each.region_candidates
            ]
    annotations.photos = [raw for raw in annotations.photos if raw.all_sentences()]
    return annotations


def _find_instances(path: Path) -> Path | None:
    folders = path.parent, path.parent.parent
    found = (file for folder in folders for name in _INSTANCES_PATTERNS for file in sorted(folder.glob(name)))
    return next(found, None)


def _as_release(aligned: _Aligned) -> dict[str, Any]:
    candidates = {key: image.get("region_candidates", []) for key, image in aligned.images.items()}
    objects = [
        {**each, "region_candidates": candidates.get(str(each.get("image_id")), [])}
        for each in aligned.annotations.values()
    ]
    return {"annotations": objects, "refexps": list(aligned.refexps.values())}


def _as_instances(aligned: _Aligned) -> dict[str, Any]:
    return {
        "images": [{**image, "id": image.get("image_id")} for image in aligned.images.values()],
        "annotations": [{**each, "id": each.get("annotation_id")} for each in aligned.annotations.values()],
    }


@dataclass(frozen=True)
class Comprehension:
    """The boxes that a model chose for one sentence."""

    annotation_id: Id
    refexp_id: Id | None
    """None where the sentence was not one of the data set's."""
    predicted_bounding_boxes: tuple[Box, ...]
    """Best first, in the data set's frame (see `boxes.to_dataset_frame`)."""


@dataclass(frozen=True)
class Generation:
    """The sentence that a model gave for one box."""

    annotation_id: Id
    generated_refexp: str


def write_comprehension(path: Path, items: Iterable[Comprehension]) -> None:
    write_json(path, [_comprehension_entry(item) for item in items])


def write_generation(path: Path, items: Iterable[Generation]) -> None:
    write_json(path, [vars(item) for item in items])


def read_results(path: Path) -> list[Comprehension] | list[Generation]:
    """Tells the two kinds apart by their fields. An empty file has no entries."""
    entries = validate(read_json(path), list[dict[str, Any]], path, "a list of results")
    if entries and "generated_refexp" in entries[0] and "predicted_bounding_boxes" not in entries[0]:
        return validate(entries, list[Generation], path, "a file of generated expressions")
    entries = [{"refexp_id": None, **entry} for entry in entries]
    return validate(entries, list[Comprehension], path, "a file of predicted boxes or generated expressions")


def _comprehension_entry(item: Comprehension) -> dict[str, Any]:
    entry: dict[str, Any] = {"annotation_id": item.annotation_id}
    if item.refexp_id is not None:  # The toolbox wants no such field, rather than a null.
        entry["refexp_id"] = item.refexp_id
    entry["predicted_bounding_boxes"] = [list(map(float, box)) for box in item.predicted_bounding_boxes]
    return entry
