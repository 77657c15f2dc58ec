"""The signatures `locate` and `describe`, and with a detector also `detect` and `find`."""

from typing import Any, Protocol

import tensorflow as tf

from deixis.core.limits import MAX_BOXES, MAX_PHRASE_BYTES, MAX_PHRASES
from deixis.models.detectors.detector import Detector
from deixis.preprocessing.cropping import PHOTO, clip_boxes, whole_box
from deixis.preprocessing.decoding import decode_photo
from deixis.serving.export.rows import (
    COUNTS,
    IMAGE_BYTES,
    STRING_ROWS,
    after,
    for_each_row,
    output_specs,
    pad_to,
    require,
    signature,
)

BOXES = tf.TensorSpec([None, None, 4])

DETECTIONS = {
    "boxes": tf.TensorSpec([None, 4]),
    "num_boxes": tf.TensorSpec([], tf.int32),
    "labels": tf.TensorSpec([None], tf.string),
    "confidences": tf.TensorSpec([None]),
}


class Answerer(Protocol):
    """How a model answers about one photo, uint8 [H, W, 3], and its xywh boxes [N, 4], of which there may be none."""

    layers: list[Any]
    tables: list[Any]

    def rank(self, photo: Any, boxes: Any, confidences: Any, texts: Any) -> dict[str, Any]:
        """The outputs of `locate`, each [T] or [T, N]: `scores`, `within_margin`, `unknown_words` and any others."""

    def describe(self, photo: Any, boxes: Any, targets: Any) -> dict[str, Any]:
        """Those of `describe`, each [targets] or [targets, N]: `texts`, `log_probs`, `clarity` and any others."""


class RefexpGraph:
    def __init__(self, answerer: Answerer, detector: Detector | None) -> None:
        self._detector = detector
        # Traced once each, and shared by the signatures.
        self._decode = tf.function(decode_photo, [tf.TensorSpec([], tf.string)], autograph=False)
        specs = [PHOTO, tf.TensorSpec([None, 4]), tf.TensorSpec([None]), tf.TensorSpec([None], tf.string)]
        self._rank_boxes = tf.function(answerer.rank, specs, autograph=False)
        self._describe_boxes = tf.function(
            answerer.describe, [*specs[:2], tf.TensorSpec([], tf.int32)], autograph=False
        )
        self._detections = tf.function(self._detect_objects, [PHOTO], autograph=False)
        self.layers = [*answerer.layers, *(detector.layers if detector else [])]
        self.tables = answerer.tables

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
            return self._rank(photo, _usable_boxes(boxes[:count], photo), tf.ones([count]), texts, tf.shape(boxes)[0])

        checks = _text_checks(texts) + _box_checks(boxes, num_boxes)
        return for_each_row(answer, after(checks, image_bytes, texts, boxes, num_boxes), output_specs(self._rank_boxes))

    def _describe(self, image_bytes: Any, boxes: Any, num_boxes: Any, num_targets: Any) -> Any:
        def answer(content: Any, boxes: Any, count: Any, targets: Any) -> dict[str, Any]:
            photo = self._decode(content)
            outputs = self._describe_boxes(photo, _usable_boxes(boxes[:count], photo), targets)
            return {
                name: _pad_boxes(pad_to(part, tf.shape(boxes)[0]), tf.shape(boxes)[0]) for name, part in outputs.items()
            }

        checks = _box_checks(boxes, num_boxes)
        checks.append(
            require((num_targets >= 0) & (num_targets <= num_boxes), "num_targets must be from 0 to num_boxes")
        )
        return for_each_row(
            answer, after(checks, image_bytes, boxes, num_boxes, num_targets), output_specs(self._describe_boxes)
        )

    def _detect(self, image_bytes: Any) -> Any:
        return for_each_row(lambda content: self._detections(self._decode(content)), [image_bytes], DETECTIONS)

    def _find(self, image_bytes: Any, texts: Any) -> Any:
        def answer(content: Any, texts: Any) -> dict[str, Any]:
            photo = self._decode(content)
            found = self._detections(photo)
            boxes, count = found["boxes"], found["num_boxes"]
            return found | self._rank(photo, boxes[:count], found["confidences"][:count], texts, tf.shape(boxes)[0])

        return for_each_row(
            answer, after(_text_checks(texts), image_bytes, texts), {**DETECTIONS, **output_specs(self._rank_boxes)}
        )

    def _detect_objects(self, photo: Any) -> dict[str, Any]:
        assert self._detector is not None
        found = self._detector.detect(self._detector.encode(photo), whole_box(photo)[0, 2:])
        padded = {name: pad_to(part, self._detector.max_boxes) for name, part in found._asdict().items()}
        return padded | {"num_boxes": tf.shape(found.boxes)[0]}

    def _rank(self, photo: Any, boxes: Any, confidences: Any, texts: Any, padded_size: Any) -> dict[str, Any]:
        outputs = self._rank_boxes(photo, boxes, confidences, texts)
        return {name: _pad_boxes(part, padded_size) for name, part in outputs.items()}


def _pad_boxes(output: Any, size: Any) -> Any:
    return pad_to(output, size, axis=1) if len(output.shape) == 2 else output


def _text_checks(texts: Any) -> list[Any]:
    return [
        require(tf.shape(texts)[1] <= MAX_PHRASES, f"a photo may have at most {MAX_PHRASES} texts"),
        require(tf.strings.length(texts) <= MAX_PHRASE_BYTES, f"a text may have at most {MAX_PHRASE_BYTES} bytes"),
    ]


def _box_checks(boxes: Any, num_boxes: Any) -> list[Any]:
    return [
        require(tf.shape(boxes)[1] <= MAX_BOXES, f"a photo may have at most {MAX_BOXES} boxes"),
        require((num_boxes >= 0) & (num_boxes <= tf.shape(boxes)[1]), "num_boxes must be from 0 to the boxes given"),
    ]


def _usable_boxes(boxes: Any, photo: Any) -> Any:
    width, height = tf.unstack(whole_box(photo)[0, 2:])
    clipped = clip_boxes(boxes, width, height)
    are_fractions = (tf.size(boxes) > 0) & tf.reduce_all(boxes <= 1) & (tf.minimum(width, height) > 1)
    checks = [
        require(tf.math.is_finite(boxes), "a box holds NaN or infinity"),
        require(clipped[:, 2:] > 0, "a box has no area inside the photo: give x, y, width and height in pixels"),
        require(~are_fractions, "the boxes look like fractions of the photo: give x, y, width and height in pixels"),
    ]
    return after(checks, clipped)[0]
