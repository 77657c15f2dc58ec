"""The signatures `locate` and `describe`, and with a detector also `detect` and `find`."""

from typing import Any

import tensorflow as tf

from deixis.formats.cropping import clip_boxes, whole_box
from deixis.formats.decoding import decode_photo
from deixis.formats.limits import MAX_BOXES, MAX_PHRASE_BYTES, MAX_PHRASES
from deixis.models.backbones.backbone import Backbone
from deixis.models.detector.detector import Detector
from deixis.models.refexp.grounder import Grounder, posterior
from deixis.models.refexp.settings import Prior
from deixis.models.refexp.storage import TrainedSpeaker
from deixis.models.settings import SearchSettings
from deixis.serving.signatures.rows import (
    COUNTS,
    IMAGE_BYTES,
    STRING_ROWS,
    after,
    for_each_row,
    pad_to,
    require,
    signature,
)

PHOTO = tf.TensorSpec([None, None, 3], tf.uint8)
BOXES = tf.TensorSpec([None, None, 4])

RANKING = {
    "scores": tf.TensorSpec([None, None]),
    "within_margin": tf.TensorSpec([None, None], tf.bool),
    "unknown_words": tf.TensorSpec([None], tf.string),
}
DETECTIONS = {
    "boxes": tf.TensorSpec([None, 4]),
    "num_boxes": tf.TensorSpec([], tf.int32),
    "labels": tf.TensorSpec([None], tf.string),
    "confidences": tf.TensorSpec([None]),
}
DESCRIPTIONS = {
    "texts": tf.TensorSpec([None], tf.string),
    "log_probs": tf.TensorSpec([None]),
    "clarity": tf.TensorSpec([None]),
}


class RefexpGraph:
    def __init__(
        self,
        trained: TrainedSpeaker,
        backbone: Backbone,
        detector: Detector | None,
        search: SearchSettings,
        prior: Prior,
    ) -> None:
        self._grounder = Grounder(trained.speaker, trained.words, search)
        self._loss = trained.loss
        self._backbone = backbone
        self._detector = detector
        self._prior = prior
        # Traced once each, and shared by the signatures.
        self._decode = tf.function(decode_photo, [tf.TensorSpec([], tf.string)], autograph=False)
        self._see = tf.function(self._see_boxes, [PHOTO, tf.TensorSpec([None, 4])], autograph=False)
        self._propose: Any = detector and tf.function(detector.detect, [PHOTO], autograph=False)
        self.layers = [trained.speaker, backbone.network, *([detector] if detector else [])]
        self.tables = [self._grounder.lexicon.table]

    def signatures(self) -> dict[str, Any]:
        """The first is the default."""
        traced = {
            "locate": signature(
                self._locate, image_bytes=IMAGE_BYTES, texts=STRING_ROWS, boxes=BOXES, num_boxes=COUNTS
            ),
            "describe": signature(
                self._describe, image_bytes=IMAGE_BYTES, boxes=BOXES, num_boxes=COUNTS, num_targets=COUNTS
            ),
        }
        if self._detector:
            traced["detect"] = signature(self._detect, image_bytes=IMAGE_BYTES)
            traced["find"] = signature(self._find, image_bytes=IMAGE_BYTES, texts=STRING_ROWS)
        return traced

    def _locate(self, image_bytes: Any, texts: Any, boxes: Any, num_boxes: Any) -> Any:
        def answer(content: Any, texts: Any, boxes: Any, count: Any) -> dict[str, Any]:
            photo = self._decode(content)
            visual = self._see(photo, _usable_boxes(boxes[:count], photo))
            return self._rank(visual, texts, tf.ones([count]), tf.shape(boxes)[0])

        checks = _text_checks(texts) + _box_checks(boxes, num_boxes)
        return for_each_row(answer, after(checks, image_bytes, texts, boxes, num_boxes), RANKING)

    def _describe(self, image_bytes: Any, boxes: Any, num_boxes: Any, num_targets: Any) -> Any:
        def answer(content: Any, boxes: Any, count: Any, targets: Any) -> dict[str, Any]:
            photo = self._decode(content)
            visual = self._see(photo, _usable_boxes(boxes[:count], photo))
            texts, log_probs = self._grounder.speak(visual[:targets])
            log_likelihoods, _ = self._grounder.log_likelihoods(visual, texts)
            own = tf.eye(tf.size(texts), count)
            clarity = tf.reduce_sum(own * posterior(log_likelihoods, tf.ones([count])), axis=1)
            outputs = {"texts": texts, "log_probs": log_probs, "clarity": clarity}
            return {name: pad_to(output, tf.shape(boxes)[0]) for name, output in outputs.items()}

        checks = _box_checks(boxes, num_boxes)
        checks.append(
            require((num_targets >= 0) & (num_targets <= num_boxes), "num_targets must be from 0 to num_boxes")
        )
        return for_each_row(answer, after(checks, image_bytes, boxes, num_boxes, num_targets), DESCRIPTIONS)

    def _detect(self, image_bytes: Any) -> Any:
        return for_each_row(lambda content: self._detections(self._decode(content)), [image_bytes], DETECTIONS)

    def _find(self, image_bytes: Any, texts: Any) -> Any:
        def answer(content: Any, texts: Any) -> dict[str, Any]:
            photo = self._decode(content)
            found = self._detections(photo)
            boxes, count = found["boxes"], found["num_boxes"]
            priors = found["confidences"][:count] if self._prior == "confidence" else tf.ones([count])
            return found | self._rank(self._see(photo, boxes[:count]), texts, priors, tf.shape(boxes)[0])

        return for_each_row(answer, after(_text_checks(texts), image_bytes, texts), DETECTIONS | RANKING)

    def _see_boxes(self, photo: Any, boxes: Any) -> Any:
        whole = whole_box(photo)
        features = self._backbone.features(photo, tf.concat([whole, boxes], axis=0))
        return self._grounder.see(features[0], features[1:], boxes, whole[0, 2:])

    def _detections(self, photo: Any) -> dict[str, Any]:
        assert self._detector is not None
        found = self._propose(photo)
        padded = {name: pad_to(part, self._detector.settings.max_boxes) for name, part in found._asdict().items()}
        return padded | {"num_boxes": tf.shape(found.boxes)[0]}

    def _rank(self, visual: Any, texts: Any, priors: Any, padded_size: Any) -> dict[str, Any]:
        log_likelihoods, lengths = self._grounder.log_likelihoods(visual, texts)
        lengths = tf.cast(lengths, tf.float32)[:, None]
        scores = tf.where(lengths > 0, posterior(log_likelihoods, priors), 0.0)
        # Equation 6's margin, in the units that the model was trained in.
        margin = self._loss.margin * (lengths if self._loss.average_tokens else 1.0)
        is_close = (scores > 0) & (scores >= tf.reduce_max(scores, axis=1, keepdims=True) * tf.exp(-margin))
        return {
            "scores": pad_to(scores, padded_size, axis=1),
            "within_margin": pad_to(is_close, padded_size, axis=1),
            "unknown_words": self._grounder.lexicon.unknown_words(texts),
        }


def _text_checks(texts: Any) -> list[Any]:
    return [
        require(tf.shape(texts)[1] <= MAX_PHRASES, f"a photo may have at most {MAX_PHRASES} texts"),
        require(tf.strings.length(texts) <= MAX_PHRASE_BYTES, f"a text may have at most {MAX_PHRASE_BYTES} bytes"),
    ]


def _box_checks(boxes: Any, num_boxes: Any) -> list[Any]:
    return [
        require(tf.shape(boxes)[1] <= MAX_BOXES, f"a photo may have at most {MAX_BOXES} boxes"),
        require(
            (num_boxes >= 0) & (num_boxes <= tf.shape(boxes)[1]),
            "num_boxes must be from 0 to the boxes given",
        ),
    ]


def _usable_boxes(boxes: Any, photo: Any) -> Any:
    width, height = tf.unstack(whole_box(photo)[0, 2:])
    clipped = clip_boxes(boxes, width, height)
    are_fractions = (tf.size(boxes) > 0) & tf.reduce_all(boxes <= 1) & (tf.minimum(width, height) > 1)
    checks = [
        require(tf.math.is_finite(boxes), "a box holds NaN or infinity"),
        require(clipped[:, 2:] > 0, "a box has no area inside the photo: give x, y, width and height in pixels"),
        require(
            ~are_fractions,
            "the boxes look like fractions of the photo: give x, y, width and height in pixels",
        ),
    ]
    return after(checks, clipped)[0]
