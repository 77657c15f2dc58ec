"""gRefCOCO (Liu et al. 2023): the `refer` layout, where a phrase may mean several boxes or none.

Name its folder, or a `grefs(*).json` or `.p` file. A phrase for a box that `instances.json` lacks is set aside and
counted. It is read only by `evaluate`, so it has no row in `FORMATS`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from deixis.core.text_files import read_json, validate
from deixis.data.dataset import Id, Sentence
from deixis.data.formats.base import Search
from deixis.data.formats.coco_instances import Instances, find_region
from deixis.data.formats.refer import ReferSentence, load_plain_data
from deixis.data.reading.annotations import Annotations, RawSentence
from deixis.data.splitting.splits import parse_split

SOURCE = "grefcoco"
_PATTERNS = ("grefs(*).json", "grefs(*).p")
_NO_TARGET = ("-1", "None")


@dataclass
class _Ref:
    ann_id: list[Id | None] | Id | None
    image_id: Id
    sentences: list[ReferSentence]
    split: str = ""


def find(paths: Sequence[Path]) -> list[Path]:
    """The files that were named, and one for each named folder that has any."""
    named = [path for path in paths if any(map(path.match, _PATTERNS)) and path.is_file()]
    inside = ([file for pattern in _PATTERNS for file in sorted(path.glob(pattern))] for path in paths if path.is_dir())
    return named + [files[0] for files in inside if files]


def read(path: Path) -> Annotations:
    """A phrase goes with each box that it means. One that means none is a caption of its photo."""
    search, annotations = Search(path.parent), Annotations(path, format="gRefCOCO")
    content = read_json(path) if path.suffix == ".json" else load_plain_data(path)
    refs = validate(content, list[_Ref], path, "a list of referring expressions")
    instances = Instances(beside := path.with_name("instances.json"), search.json(beside))
    raws = instances.add_photos((ref.image_id for ref in refs), annotations, search)
    for index, ref in enumerate(refs):
        split, subset = parse_split(ref.split, f"{path}, entry {index}")
        said = [RawSentence(Sentence(s.sent_id, s.raw or s.sent, SOURCE, subset), split) for s in ref.sentences]
        listed = ref.ann_id if isinstance(ref.ann_id, list) else [ref.ann_id]
        regions = [find_region(raws, ref.image_id, str(n), annotations) for n in listed if str(n) not in _NO_TARGET]
        if not regions and (raw := raws.get(str(ref.image_id))):
            raw.captions += said
        # Part of a set would make a wrong answer count as right.
        for region in filter(None, regions if all(regions) else ()):
            region.sentences += said
    annotations.photos = [raw for raw in annotations.photos if raw.all_sentences()]
    return annotations
