"""Model-labelled phrases and captions, in the layouts that other programs train on.

Every photo's name is relative to the output folder, where `images` links to the folder of photos. A bucket has no
links, so with one the names are whole paths.
"""

import json
import pickle
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from deixis.core.files import atomically, write_text
from deixis.core.storage import in_bucket, location
from deixis.data.boxes import to_dataset_frame
from deixis.data.dataset import Id, Photo, Region, Sentence
from deixis.data.formats.gref import Generation, write_generation
from deixis.data.tabular import write_csv
from deixis.data.words import subject_span

SOURCE = "model-labelled"
"""The readers name a set after its folder or table, so this is what a run reports these sentences under."""

_IMAGES = "images"


@dataclass(frozen=True)
class LabelledSet:
    folder: Path
    photo_folder: Path
    photos: Sequence[Photo]
    made_by: Mapping[str, str]
    """Each model's part and where it is, for the files' `info`."""

    def name_of(self, photo: Photo) -> str:
        path = location(photo.path)
        is_linked = self._links_photos and not in_bucket(path) and path.is_relative_to(self.photo_folder)
        return (_IMAGES / path.relative_to(self.photo_folder) if is_linked else path).as_posix()

    def write_phrases(self, known_categories: Mapping[str, Id]) -> None:
        """Boxes without a sentence are written too, since they are the others' rivals."""
        self._link_photos()
        categories = _numbered_categories(self.photos, known_categories)
        self._write_refer(categories)
        self._write_mdetr(categories)
        generations = (Generation(region.id, sentence.text) for _, region, sentence in self._phrases())
        write_generation(self.folder / "toolbox.json", generations)
        write_csv(
            self.folder / f"{SOURCE}.csv",
            ["image", "x", "y", "width", "height", "text", "category", "split"],
            (
                [self.name_of(photo), *region.box, text, region.category, "train"]
                for photo in self.photos
                for region in photo.regions
                for text in [sentence.text for sentence in region.sentences] or [""]
            ),
        )

    def write_captions(self) -> None:
        self._link_photos()
        captions = [(photo, caption) for photo in self.photos for caption in photo.captions]
        annotations = [{"id": each.id, "image_id": photo.id, "caption": each.text} for photo, each in captions]
        self._write_coco("coco_captions.json", images=list(map(self._image, self.photos)), annotations=annotations)
        rows = ([self.name_of(photo), caption.text, "train"] for photo, caption in captions)
        write_csv(self.folder / f"{SOURCE}.csv", ["image", "text", "split"], rows)

    @property
    def _links_photos(self) -> bool:
        return not (in_bucket(self.folder) or in_bucket(self.photo_folder))

    def _link_photos(self) -> None:
        if self._links_photos:
            with atomically(self.folder / _IMAGES) as draft:
                draft.symlink_to(self.photo_folder)

    def _phrases(self) -> Iterator[tuple[Photo, Region, Sentence]]:
        return ((photo, region, each) for photo in self.photos for region in photo.regions for each in region.sentences)

    def _write_refer(self, categories: Mapping[str, Id]) -> None:
        self._write_coco(
            f"{SOURCE}/instances.json",
            images=list(map(self._image, self.photos)),
            annotations=[_annotation(photo, region, categories) for photo in self.photos for region in photo.regions],
            categories=_listed(categories),
        )
        refs = [
            {
                "ref_id": number,
                "ann_id": region.id,
                "image_id": photo.id,
                "category_id": categories[region.category],
                "file_name": self.name_of(photo),
                "split": "train",
                "sent_ids": [number],
                "sentences": [{"sent_id": number, "raw": said.text, "sent": said.text, "tokens": said.text.split()}],
            }
            for number, (photo, region, said) in enumerate(self._phrases())
        ]
        with atomically(self.folder / SOURCE / "refs(deixis).p") as draft:
            draft.write_bytes(pickle.dumps(refs, protocol=2))  # The toolkit was written for Python 2.

    def _write_mdetr(self, categories: Mapping[str, Id]) -> None:
        """An image entry for each phrase, with the phrase as its caption."""
        images, annotations = [], []
        for number, (photo, region, sentence) in enumerate(self._phrases()):
            images.append(
                self._image(photo)
                | {"id": number, "original_id": photo.id, "caption": sentence.text, "dataset_name": SOURCE}
            )
            spans = [subject_span(sentence.text)]
            annotations.append(
                _annotation(photo, region, categories)
                | {"id": number, "image_id": number, "original_id": region.id, "tokens_positive": spans}
            )
        self._write_coco("mdetr.json", images=images, annotations=annotations, categories=_listed(categories))

    def _write_coco(self, name: str, **lists: list[dict[str, Any]]) -> None:
        info = {"description": f"{SOURCE} by deixis", **self.made_by}
        write_text(self.folder / name, json.dumps({"info": info, "licenses": [], **lists}))

    def _image(self, photo: Photo) -> dict[str, Any]:
        """In the frame of the file that the boxes came from, so that the two can be joined."""
        width, height = (photo.height, photo.width) if photo.box_orientation > 4 else (photo.width, photo.height)
        return {"id": photo.id, "file_name": self.name_of(photo), "width": width, "height": height}


def _annotation(photo: Photo, region: Region, categories: Mapping[str, Id]) -> dict[str, Any]:
    return {
        "id": region.id,
        "image_id": photo.id,
        "category_id": categories[region.category],
        "bbox": [round(number, 4) for number in to_dataset_frame(region.box, photo)],
        "area": round(region.box.width * region.box.height, 4),
        "iscrowd": 0,
    }


def _numbered_categories(photos: Sequence[Photo], known: Mapping[str, Id]) -> dict[str, Id]:
    others = sorted({region.category for photo in photos for region in photo.regions} - known.keys())
    first_free = 1 + max((int(each) for each in known.values() if str(each).isdecimal()), default=0)
    return {**known, **{name: number for number, name in enumerate(others, first_free)}}


def _listed(categories: Mapping[str, Id]) -> list[dict[str, Any]]:
    return [{"id": category_id, "name": name} for name, category_id in categories.items()]
