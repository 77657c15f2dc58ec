"""The jobs of `deixis label` and `deixis audit`. They know a model only by its signatures."""

from dataclasses import dataclass, replace
from typing import Self

from deixis.beam_jobs.bulk import Answered, BulkJob, shared_model
from deixis.beam_jobs.running import Staging
from deixis.beam_jobs.shards import LazyModel
from deixis.core.limits import MAX_BOXES, MAX_PHRASES
from deixis.core.storage import location
from deixis.core.text_files import read_bytes
from deixis.data.boxes import iou
from deixis.data.dataset import HIT_IOU, LABELLED_SOURCE, Box, Detection, Photo, Region, Sentence
from deixis.serving.runtime.predictor import ModelFacts, Predictor, open_model
from deixis.serving.runtime.queries import PhotoQueries, caption_file, detected_boxes


@dataclass
class _Pair:
    speaker: Predictor
    checker: Predictor | None


@dataclass(frozen=True)
class LabelBoxes(BulkJob):
    """Gives each box a phrase, with the chances of `checker`, or else of the model's own held-out listener."""

    checker: ModelFacts | None
    detects: bool
    """Whether the boxes are the detector's. The photos' ids are then numbers."""
    label = "labelling"

    def identity(self) -> list[str]:
        return [*super().identity(), self.checker.identity if self.checker else "", str(self.detects)]

    def sharing(self, staging: Staging) -> Self:
        return replace(super().sharing(staging), checker=self.checker and shared_model(self.checker, staging))

    def load(self) -> _Pair:
        checker = open_model(self.checker.reference, "locate") if self.checker else None
        return _Pair(open_model(self.model.reference, "describe"), checker)

    def answer(self, photo: Photo, models: LazyModel) -> Answered:
        content = read_bytes(location(photo.path))
        speaker = PhotoQueries(models().speaker, content)
        photo = _with_detected_regions(photo, speaker) if self.detects else _with_rivals(photo, speaker, self.model)
        if not (count := len(photo.regions)):
            return Answered(photo)
        boxes = _boxes(photo)
        outputs = speaker.describe(boxes, count)
        texts = [text.decode() for text in outputs["texts"][:count]]
        if self.checker:
            chances = _listen(PhotoQueries(models().checker, content), texts, boxes)
        else:
            chances = outputs["checks"][:count].tolist()
        regions = (
            replace(region, sentences=(Sentence(region.id, text, LABELLED_SOURCE),))
            for region, text in zip(photo.regions, texts, strict=True)
        )
        return Answered(replace(photo, regions=tuple(regions)), chances)


@dataclass(frozen=True)
class CheckSentences(BulkJob):
    label = "auditing"

    def load(self) -> Predictor:
        return open_model(self.model.reference, "locate")

    def answer(self, photo: Photo, models: LazyModel) -> Answered:
        listener = PhotoQueries(models(), read_bytes(location(photo.path)))
        photo = _with_rivals(photo, listener, self.model)
        texts = [sentence.text for region in photo.regions for sentence in region.sentences]
        return Answered(photo, _listen(listener, texts, _boxes(photo)))


@dataclass(frozen=True)
class CaptionPhotos(BulkJob):
    label = "captioning"

    def load(self) -> Predictor:
        return open_model(self.model.reference, "caption")

    def answer(self, photo: Photo, models: LazyModel) -> Answered:
        text = caption_file(models(), location(photo.path))["captions"].item().decode()
        return Answered(replace(photo, captions=(Sentence(photo.id, text, LABELLED_SOURCE),)))


def _with_detected_regions(photo: Photo, queries: PhotoQueries) -> Photo:
    found = queries.detect()
    regions = (
        Region(int(photo.id) * MAX_BOXES + index, box, found["labels"][index].decode())
        for index, box in enumerate(detected_boxes(found))
    )
    return replace(photo, regions=tuple(regions))


def _with_rivals(photo: Photo, queries: PhotoQueries, model: ModelFacts) -> Photo:
    """Any phrase picks a lone box, so it gets the detector's other objects as rivals. No other photo has any."""
    if len(photo.regions) != 1 or "detect" not in model.signatures:
        return replace(photo, detections=())
    others = [box for box in detected_boxes(queries.detect()) if iou(box, photo.regions[0].box)[0, 0] < HIT_IOU]
    return replace(photo, detections=tuple(map(Detection, others)))


def _boxes(photo: Photo) -> list[Box]:
    return [each.box for each in photo.regions] + [each.box for each in photo.detections]


def _listen(listener: PhotoQueries, texts: list[str], boxes: list[Box]) -> list[list[float]]:
    """Chances [T, N]."""
    starts = range(0, len(texts), MAX_PHRASES)
    return [row for at in starts for row in listener.locate(texts[at : at + MAX_PHRASES], boxes)["scores"].tolist()]
