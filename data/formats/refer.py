"""The `refer` toolkit's layout of RefCOCO, RefCOCO+ and RefCOCOg: `refs(SPLITTER).p` and `instances.json`."""

import io
import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from deixis.core.errors import DeixisError
from deixis.core.text_files import read_bytes, validate
from deixis.data.annotations import Annotations, RawSentence
from deixis.data.dataset import Id, Sentence
from deixis.data.formats.coco import Instances, find_region
from deixis.data.splits import parse_split

# The splits that papers report. Google's splits by object, so that photos leak.
_SPLITTERS = ("unc", "umd", "google")


@dataclass
class _Sentence:
    sent_id: Id
    raw: str = ""
    sent: str = ""


@dataclass
class _Ref:
    ann_id: Id
    image_id: Id
    sentences: list[_Sentence]
    split: str = ""


def find_refs(folder: Path) -> Path | None:
    """The folder's file of the preferred splitter, if it is one set's folder."""
    preferred = [folder / f"refs({splitter}).p" for splitter in _SPLITTERS]
    return next((path for path in [*preferred, *sorted(folder.glob("refs(*).p"))] if path.is_file()), None)


def read_refer(path: Path) -> Annotations:
    refs = validate(_load_plain_data(path), list[_Ref], path, "a list of referring expressions")
    annotations = Annotations(path)
    instances = Instances(path.with_name("instances.json"))
    raws = instances.add_photos((ref.image_id for ref in refs), annotations)
    for index, ref in enumerate(refs):
        split, subset = parse_split(ref.split, f"{path}, entry {index}")
        if region := find_region(raws, ref.image_id, ref.ann_id, annotations):
            region.sentences += [
                RawSentence(Sentence(each.sent_id, each.raw or each.sent, path.parent.name, subset), split)
                for each in ref.sentences
            ]
    annotations.photos = [raw for raw in annotations.photos if raw.all_sentences()]
    return annotations


def _load_plain_data(path: Path) -> Any:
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
