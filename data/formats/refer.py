"""The `refer` toolkit's layout of RefCOCO, RefCOCO+ and RefCOCOg: `refs(SPLITTER).p` and `instances.json`.

- Name the toolkit's data folder, which pools every set in it, one set's folder, or a `refs` file. Of several splitters,
  `unc` comes first, then `umd`, then `google`.
- The pickle is read as plain data; one that names a class or function is refused.
- Written as `refcoco/refs(deixis).p` and `refcoco/instances.json`, with masks, for `REFER(DIR, "refcoco", "deixis")`.
  That needs phrases. Where several published sets were read together, `refcoco+` and `refcocog` keep their own folders.
- From refer, every ref and sentence keeps its id, its split, such as `testA`, and its other fields.
"""

import io
import pickle
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NoReturn

from more_itertools import flatten

from deixis.core.errors import DeixisError
from deixis.core.files import atomically
from deixis.core.storage import is_file
from deixis.core.text_files import read_bytes, validate
from deixis.data.dataset import Box, Id, Native, Origin, Photo, Region, Sentence
from deixis.data.formats.base import CandidateFile, Capacity, Kind, Output, Search, counted
from deixis.data.formats.coco_instances import Instances, find_region
from deixis.data.formats.coco_writing import CocoFile, Record, number_distinctly
from deixis.data.reading.annotations import Annotations, RawSentence
from deixis.data.splitting.splits import parse_split

TITLE = "refer"
KIND: Kind = "boxes"
CAPACITY = Capacity(phrases=True, masks="any", crowds=True, natives=("coco",), needs_splits=True)
PHOTO_FOLDER = "images/mscoco/images/train2014"
SET_FOLDER = "refcoco"
"""The toolkit opens only the published sets' names, and looks for their photos only there."""

_PUBLISHED_SETS = (SET_FOLDER, "refcoco+", "refcocog")
# The splits that papers report. Google's splits by object, so that photos leak.
_SPLITTERS = ("unc", "umd", "google")


@dataclass
class ReferSentence:
    """One of a ref's sentences."""

    sent_id: Id
    raw: str = ""
    sent: str = ""
    source: str = ""


@dataclass
class _Ref:
    ann_id: Id
    image_id: Id
    sentences: list[ReferSentence]
    split: str = ""


def recognise(file: CandidateFile) -> bool:
    """A pickle that was named, or the one that its folder stands for."""
    return file.suffix in (".p", ".pkl", ".pickle") and (file.is_named or file.path in find(file.path.parent))


def find(folder: Path) -> list[Path]:
    """The folder's file of the preferred splitter, if it is one set's folder."""
    preferred = [folder / f"refs({splitter}).p" for splitter in _SPLITTERS]
    return [path for path in [*preferred, *sorted(folder.glob("refs(*).p"))] if path.is_file()][:1]


def read(files: Sequence[Path], search: Search) -> Iterator[Annotations]:
    """Each file's described photos, with all the boxes that the `instances.json` beside it has for them."""
    return (_read_file(path, search) for path in files)


def _read_file(path: Path, search: Search) -> Annotations:
    records = load_plain_data(path)
    refs = validate(records, list[_Ref], path, "a list of referring expressions")
    annotations, name = Annotations(path), path.parent.name
    instances = Instances(beside := path.with_name("instances.json"), search.json(beside), "refer")
    described = [ref.image_id for ref in refs]
    # Training has no use for a photo that nobody described, but a copy of the set must not lose it.
    raws = instances.add_photos(instances.image_ids() if search.for_writing else described, annotations, search)
    for index, (ref, record) in enumerate(zip(refs, records, strict=True)):
        split, subset = parse_split(ref.split, f"{path}, entry {index}")
        if region := find_region(raws, ref.image_id, ref.ann_id, annotations):
            for each, own in zip(ref.sentences, record["sentences"], strict=True):
                origin = Origin(str(path), f"entry {index}, sentence {each.sent_id}")
                kept = {"set": name, "place": index, "ref": record, "sentence": own}
                native = Native("refer", kept) if search.for_writing else None
                sentence = Sentence(each.sent_id, each.raw or each.sent, each.source or name, subset, origin, native)
                region.sentences.append(RawSentence(sentence, split))
    annotations.photos = [
        raw for raw in annotations.photos if raw.all_sentences() or (search.for_writing and is_file(raw.path))
    ]
    if search.for_writing and (absent := len(raws) - len(annotations.photos)):
        annotations.notes.append(f"Left out, having neither a phrase nor a file: {counted(absent, 'photo')}.")
    others = [each.name for each in sorted(path.parent.glob("refs(*).p")) if each != path]
    if search.for_writing and others and not search.is_named:
        annotations.notes.append(f"The splits of {name} are those of {path.name}. To use another's, name {others[0]}.")
    return annotations


def place(photo: Photo) -> str:
    """Where the toolkit looks for it."""
    return f"{PHOTO_FOLDER}/{photo.name}"


def write(output: Output) -> None:
    """Writes what the toolkit opens as `REFER(FOLDER, "refcoco", "deixis")`."""
    if not (sentences := [said for _, _, said in _phrases(output)]):
        raise DeixisError("The refer layout is for phrases, and the data has none. `deixis label` writes some.")
    # Sets that were read together each count their ids from 0, and so keep them only in folders of their own.
    sets = [name for name in _PUBLISHED_SETS if any(_set_of(said) == name for said in sentences)]
    sets = sets if len(sets) > 1 else [SET_FOLDER]

    def only(name: str, regions: Sequence[Region]) -> tuple[Region, ...]:
        def belongs(said: Sentence) -> bool:
            return name == (_set_of(said) if _set_of(said) in sets else sets[0])

        return tuple(replace(each, sentences=tuple(filter(belongs, each.sentences))) for each in regions)

    for name in sets:
        photos = [replace(p, regions=only(name, p.regions), set_aside=only(name, p.set_aside)) for p in output.photos]
        write_refs(output.folder / name, replace(output, photos=photos, name_of=lambda photo: photo.name))


def write_refs(folder: Path, output: Output) -> None:
    """Writes one set's folder. Boxes without a sentence are written too, since they are the others' rivals."""
    instances = CocoFile(output)
    for region in (each for photo in output.photos for each in (*photo.regions, *photo.set_aside)):
        annotation = instances.annotations[region.id]
        if not region.mask and region.native and region.native.format == "refer":
            del annotation["segmentation"]
        elif not region.mask:  # The toolkit needs a mask, so the box's outline stands in.
            annotation["segmentation"] = [list(flatten(Box(*annotation["bbox"]).corners))]
    instances.write(folder / "instances.json")
    refs = _refs(output, instances, folder.name)
    sentences = [each for ref in refs for each in ref["sentences"]]
    if renumbered := number_distinctly(refs, "ref_id", first=0) + number_distinctly(sentences, "sent_id", first=0):
        output.notes.append(f"Refs and sentences that share an id got new ones: {renumbered:,}.")
    for ref in refs:
        ref["sent_ids"] = [each["sent_id"] for each in ref["sentences"]]
    with atomically(folder / "refs(deixis).p") as draft:
        draft.write_bytes(pickle.dumps(refs, protocol=2))  # The toolkit was written for Python 2.


def _phrases(output: Output) -> Iterator[tuple[Photo, Region, Sentence]]:
    """With those of crowds, which a set may describe too."""
    regions = ((photo, region) for photo in output.photos for region in (*photo.regions, *photo.set_aside))
    return ((photo, region, said) for photo, region in regions for said in region.sentences)


def _set_of(said: Sentence) -> str:
    return said.native.record["set"] if said.native else ""


def _refs(output: Output, instances: CocoFile, set_name: str) -> list[Record]:
    """The data's own refs in their order, and then new ones. What is new has no id yet."""

    def order(phrase: tuple[Photo, Region, Sentence]) -> tuple[bool, str, int]:
        said = phrase[2]
        return not said.native, _set_of(said), said.native.record["place"] if said.native else 0

    refs: dict[tuple[Any, ...], Record] = {}
    first_of_box: dict[tuple[Id, str], Record] = {}
    for photo, region, said in sorted(_phrases(output), key=order):
        own = said.native.record["ref"] if said.native else {}
        annotation, split = instances.annotations[region.id], _split_of(said, region, photo)
        # The toolkit finds only one ref for a box, so a new sentence joins the one that is there.
        if own or (ref := first_of_box.get((region.id, split))) is None:
            fields = own or {"file_name": output.name_of(photo), "category_id": None}
            fields = fields | {"ann_id": annotation["id"], "image_id": annotation["image_id"], "split": split}
            if "category_id" in fields:
                fields["category_id"] = annotation.get("category_id")
            ref = refs.setdefault((region.id, split, *order((photo, region, said))), fields | {"sentences": []})
            first_of_box.setdefault((region.id, split), ref)
        ref["sentences"].append(_sentence(said, set_name))
    return list(refs.values())


def _split_of(said: Sentence, region: Region, photo: Photo) -> str:
    """As its ref spelt it, if that still holds. A new sentence beside one of `testA` is in `testA` too."""
    if not (split := said.own_split or (photo.has_split and photo.split)):
        return ""
    neighbours = (each for near in (region, *photo.regions) for each in near.sentences)
    written = (each.native.record["ref"].get("split", "") for each in (said, *neighbours) if each.native)
    return next((name for name in (*written, said.subset) if parse_split(name, "")[0] == split), split)


def _sentence(said: Sentence, set_name: str) -> Record:
    record = dict(said.native.record["sentence"]) if said.native else {}
    if said.text != (record.get("raw") or record.get("sent", "")) or not record:
        record |= {"raw": said.text, "sent": said.text, "tokens": said.text.split()}
    if not said.native or said.source != record.get("source", set_name):
        record["source"] = said.source
    return record


def load_plain_data(path: Path) -> Any:
    class PlainUnpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> NoReturn:
            raise DeixisError(
                f"{path} names {module}.{name}, and loading that could run code. "
                "Save it again with only lists, dictionaries, strings and numbers."
            )

    try:
        return PlainUnpickler(io.BytesIO(read_bytes(path)), encoding="utf-8", errors="replace").load()
    except DeixisError:
        raise
    except Exception as error:  # Unpickling damaged bytes can raise nearly anything.
        raise DeixisError(f"{path} is not a sound pickle ({error}). Download it again.") from error
