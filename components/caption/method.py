"""Scoring, exporting, checking and reporting a captioner of either method."""

import random
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from deixis.components.artifacts import Records, TrainedModel
from deixis.components.method import Method, records_to_check
from deixis.core.files import digest_of
from deixis.core.progress import progress
from deixis.core.storage import location
from deixis.data.dataset import Id, Photo
from deixis.data.language.words import Concept, new_concept
from deixis.evaluation.metrics.agreement import Comparison, compare_texts
from deixis.evaluation.metrics.captions import caption_table, f1_table, score_captions
from deixis.evaluation.tables import Table
from deixis.models.caption.constrained.settings import ConstrainedSearchSettings
from deixis.models.caption.dcc.settings import CaptionSearchSettings
from deixis.models.encoders.settings import BackboneSettings, ImageTextSettings
from deixis.models.pretrained import PretrainedSettings
from deixis.serving.runtime.predictor import Predictor
from deixis.serving.runtime.queries import caption_file

if TYPE_CHECKING:
    from deixis.evaluation.reports.page import Card, Gallery
    from deixis.models.caption.generator import CaptionGenerator
    from deixis.serving.export.saved_model import Graph

EXAMPLES_SHOWN = 16


class CaptionMethod(Method):
    """What both captioners share. A subclass says how captions are generated."""

    signature = "caption"

    backbone: BackboneSettings | ImageTextSettings
    search: CaptionSearchSettings | ConstrainedSearchSettings
    meteor: bool
    words: tuple[str, ...] = ()
    """Words to report F1 for in place of the new ones, as for the ceiling of paired supervision."""

    @property
    def pretrained(self) -> list[BackboneSettings | PretrainedSettings]:
        return [self.backbone]

    def generator(self, trained: TrainedModel) -> "CaptionGenerator":
        from deixis.models.caption.constrained.generator import ConstrainedGenerator
        from deixis.models.caption.dcc.generator import DccGenerator
        from deixis.models.caption.dcc.model import Captioner

        if isinstance(self.search, ConstrainedSearchSettings):
            return ConstrainedGenerator(trained.path, self.search)
        return DccGenerator(Captioner.read(trained.path), self.search)

    def graph(self, trained: TrainedModel) -> "Graph":
        from deixis.models.encoders.cnn import Backbone
        from deixis.models.encoders.image_text import ImageTextEncoder
        from deixis.serving.export.caption import CnnCaptionGraph, ImageTextCaptionGraph

        if isinstance(self.backbone, ImageTextSettings):
            return ImageTextCaptionGraph(self.generator(trained), ImageTextEncoder(self.backbone))
        return CnnCaptionGraph(self.generator(trained), Backbone(trained.backbone(self.backbone)))

    def score(self, trained: TrainedModel, records: Records, baseline: TrainedModel | None) -> dict[str, Any]:
        """`baseline` is the captioner before transfer."""
        generators = {"final": self.generator(trained)}
        new = [concept for concept in generators["final"].concepts if concept.is_new]
        if new and baseline:
            generators["without_transfer"] = self.generator(baseline)
        named = list(map(new_concept, self.words)) or new
        scores: dict[str, Any] = {}
        for split in ("val", "test"):
            if photos := [record.photo for record in records.read(split)]:
                captions = {
                    name: each.caption_records(records.read(split), len(photos)) for name, each in generators.items()
                }
                scores[split] = {
                    name: score_captions(texts, photos, named, meteor=self.meteor) for name, texts in captions.items()
                }
                examples = _examples(photos, captions, new)
        asked = [(r.photo.digest, [c.text for c in r.photo.captions]) for r in records.read("val")]
        val_score = scores["val"]["final"].get("cider")
        return {"scores": scores, "val_score": val_score, "val_digest": digest_of(asked), "examples": examples}

    def compare(self, trained: TrainedModel, records: Records, exported: Predictor) -> list[Comparison]:
        some = records_to_check(records)
        stored, photos = self.generator(trained).caption_records(some, len(some)), [record.photo for record in some]
        given = _captions(exported, photos, "checking the export")
        return [
            comparison
            for photo in photos
            if given[photo.id] or not _shows_nothing(photo)
            for comparison in compare_texts("captions", photo, [stored[photo.id]], [given[photo.id]])
        ]

    def score_on_val(self, records: Records, served: Predictor) -> float | None:
        photos = [record.photo for record in records.read("val")]
        return score_captions(_captions(served, photos, "val"), photos, [], meteor=False).get("cider")

    def headline(self, split: str, scores: dict[str, Any]) -> Table:
        return caption_table(f"Captions on {split}", scores)

    def tables(self, summary: dict[str, Any]) -> list[Table]:
        return [
            table
            for split, scores in reversed(summary["scores"].items())
            for table in (self.headline(split, scores), f1_table(f"New words on {split}", scores))
        ]

    def galleries(self, summary: dict[str, Any]) -> list["Gallery"]:
        from deixis.evaluation.reports.page import Gallery

        titles = {"new": "Where the given captions name a new word", "other": "Other captions"}
        return [Gallery(title, list(map(_card, summary["examples"][name]))) for name, title in titles.items()]


def _shows_nothing(photo: Photo) -> bool:
    """The export gives such a picture no caption, which its features alone can't tell."""
    from deixis.data.media.pixels import read_pixels
    from deixis.preprocessing.blankness import is_blank

    return not photo.is_clip and bool(is_blank(read_pixels(photo)))


def _captions(model: Predictor, photos: Sequence[Photo], label: str) -> dict[Id, str]:
    shown = progress(label, photos, unit="photo")
    return {photo.id: caption_file(model, location(photo.path))["captions"].item().decode() for photo in shown}


def _examples(
    photos: Sequence[Photo], captions: Mapping[str, Mapping[Id, str]], new: Sequence[Concept]
) -> dict[str, list[dict[str, Any]]]:
    """A seeded draw of the photos whose references name a new word, and of the others."""
    from deixis.preprocessing.tokens import tokenize_all

    names = {name for concept in new for name in concept.names}
    drawn: dict[str, list[dict[str, Any]]] = {"new": [], "other": []}
    shuffled = random.Random(0).sample(photos, len(photos))
    references = tokenize_all([" ".join(caption.text for caption in photo.captions) for photo in shuffled])
    for photo, words in zip(shuffled, references, strict=True):
        group = drawn["other" if names.isdisjoint(words) else "new"]
        if len(group) < EXAMPLES_SHOWN:
            said = {name: texts[photo.id] for name, texts in captions.items()}
            group.append({"photo": photo.path, "is_clip": photo.is_clip, "human": photo.captions[0].text, **said})
    return drawn


def _card(example: dict[str, Any]) -> "Card":
    from deixis.data.media.clips import read_frames
    from deixis.evaluation.reports.page import Card

    labels = {"final": "model", "human": "given"}
    if "without_transfer" in example:
        labels = {"without_transfer": "before", "final": "after", "human": "given"}
    path = location(example["photo"])
    picture = read_frames(path, 1)[0] if example["is_clip"] and path.exists() else path
    return Card(picture, [(label, example[name]) for name, label in labels.items()])
