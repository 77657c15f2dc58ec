"""The `refer` toolkit's layout of RefCOCO, RefCOCO+ and RefCOCOg: `refs(SPLITTER).p` and `instances.json`.

- Name the toolkit's data folder, which pools every set in it, one set's folder, or a `refs` file. Of several splitters,
  `unc` comes first, then `umd`, then `google`.
- The pickle is read as plain data; one that names a class or function is refused.
- Written as `refcoco/refs(deixis).p` and `refcoco/instances.json`, with masks, for `REFER(DIR, "refcoco", "deixis")`.
  That needs phrases.
"""

import io
import pickle
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NoReturn

from deixis.core.errors import DeixisError
from deixis.core.files import atomically
from deixis.core.text_files import read_bytes, validate
from deixis.data.annotations import Annotations, RawSentence
from deixis.data.dataset import Id, Origin, Sentence
from deixis.data.formats.base import Candidate, Kind, Masks, Output, Search
from deixis.data.formats.coco import Instances, find_region, write_instances
from deixis.data.splits import parse_split

TITLE = "refer"
KIND: Kind = "boxes"
PHOTO_FOLDER = "images/mscoco/images/train2014"
SET_FOLDER = "refcoco"
"""The toolkit opens only the published sets' names, and looks for their photos only there."""
KEEPS_SENTENCES = True
MASKS: Masks = "any"

# The splits that papers report. Google's splits by object, so that photos leak.
_SPLITTERS = ("unc", "umd", "google")


@dataclass
class Said:
    sent_id: Id
    raw: str = ""
    sent: str = ""
    source: str = ""


@dataclass
class _Ref:
    ann_id: Id
    image_id: Id
    sentences: list[Said]
    split: str = ""


def recognise(file: Candidate) -> bool:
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
    refs = validate(load_plain_data(path), list[_Ref], path, "a list of referring expressions")
    annotations, name = Annotations(path), path.parent.name
    instances = Instances(beside := path.with_name("instances.json"), search.json(beside))
    raws = instances.add_photos((ref.image_id for ref in refs), annotations, search)
    for index, ref in enumerate(refs):
        split, subset = parse_split(ref.split, f"{path}, entry {index}")
        if region := find_region(raws, ref.image_id, ref.ann_id, annotations):
            for each in ref.sentences:
                origin = Origin(str(path), f"entry {index}, sentence {each.sent_id}")
                sentence = Sentence(each.sent_id, each.raw or each.sent, each.source or name, subset, origin)
                region.sentences.append(RawSentence(sentence, split))
    annotations.photos = [raw for raw in annotations.photos if raw.all_sentences()]
    return annotations


def write(output: Output) -> None:
    """Writes what the toolkit opens as `REFER(FOLDER, "refcoco", "deixis")`."""
    if not any(output.phrases()):
        raise DeixisError("The refer layout is for phrases, and the data has none. `deixis label` writes some.")
    write_refs(output.folder / SET_FOLDER, replace(output, name_of=lambda photo: Path(output.name_of(photo)).name))


def write_refs(folder: Path, output: Output) -> None:
    """Writes one set's folder. Boxes without a sentence are written too, since they are the others' rivals."""
    write_instances(folder / "instances.json", output, with_outlines=True)
    refs: dict[tuple[Id, str], dict[str, Any]] = {}
    for number, (photo, region, said) in enumerate(output.phrases()):
        split = said.subset or photo.split
        ref = refs.setdefault(  # The toolkit finds only one ref for a box.
            (region.id, split),
            {
                "ref_id": len(refs),
                "ann_id": region.id,
                "image_id": photo.id,
                "category_id": output.class_ids[region.category],
                "file_name": output.name_of(photo),
                "split": split,
                "sent_ids": [],
                "sentences": [],
            },
        )
        sentence = {"sent_id": number, "raw": said.text, "sent": said.text, "tokens": said.text.split()}
        ref["sent_ids"].append(number)
        ref["sentences"].append(sentence | {"source": said.source})
    with atomically(folder / "refs(deixis).p") as draft:
        draft.write_bytes(pickle.dumps(list(refs.values()), protocol=2))  # The toolkit was written for Python 2.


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
