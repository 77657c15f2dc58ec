"""The signatures `locate`, `describe` and `phrases`, and with a detector also `detect`, `find` and `search`."""

from collections.abc import Sequence
from typing import Any, Protocol, runtime_checkable

import tensorflow as tf

from deixis.core.limits import MAX_BOXES, MAX_NOUN_BYTES, MAX_PHRASE_BYTES, MAX_PHRASES
from deixis.models.detectors.detector import Detections
from deixis.models.graph_functions import pad_to
from deixis.models.refexp.grounding.describer import Phrases
from deixis.models.refexp.grounding.view import Candidates
from deixis.preprocessing.cropping import clip_boxes, whole_box
from deixis.preprocessing.decoding import decode_photo
from deixis.serving.export.detector import GraphDetector
from deixis.serving.export.rows import (
    COUNTS,
    IMAGE_BYTES,
    STRING_ROWS,
    after,
    for_each_row,
    output_specs,
    require,
    signature,
)
from deixis.serving.export.saved_model import Graph
from deixis.serving.export.sight import SIGHT, Sight

BOXES = tf.TensorSpec([None, None, 4])
_KEPT = tf.TensorSpec([None, 2], tf.string)
_LEAST_PADDED = 16
"""Entries in each list of `detect` and `find`, so that a photo of nothing gets no empty tensor."""

DETECTIONS = {
    "boxes": tf.TensorSpec([None, 4]),
    "num_boxes": tf.TensorSpec([], tf.int32),
    "num_confident": tf.TensorSpec([], tf.int32),
    "labels": tf.TensorSpec([None], tf.string),
    "confidences": tf.TensorSpec([None]),
}


class Answerer(Protocol):
    """How a model answers about one photo."""

    layers: list[Any]
    tables: list[Any]

    def rank(self, sight: Sight, candidates: Candidates, texts: Any) -> dict[str, Any]:
        """The outputs of `locate`, each [T] or [T, N]: `scores`, `within_margin`, `unknown_words` and any others."""

    def describe(self, sight: Sight, candidates: Candidates, targets: Any) -> dict[str, Any]:
        """Those of `describe`, each [targets] or [targets, N]: `texts`, `log_probs`, `clarity` and any others."""

    def phrases(self, sight: Sight, candidates: Candidates, nouns: Any, targets: Any) -> Phrases:
        """`Describer.phrases`, with what the model knows and the user's `nouns` [N], or empty strings."""


@runtime_checkable
class Searcher(Protocol):
    """An `Answerer` that can find boxes of its own for the phrases' nouns, and can be taught."""

    added_per_phrase: int

    def search(self, sight: Sight, candidates: Candidates, texts: Any) -> tuple[dict[str, Any], Any]:
        """As `rank`, over the candidates and then the `boxes` that it adds, with their `labels` and `confidences`."""

    def taught_words(self, sight: Sight, boxes: Any) -> Any:
        """string [N]: the one that each box shows, or an empty string."""


class RefexpGraph:
    """The signatures of any `others` are added to its own."""

    def __init__(self, answerer: Answerer, detector: GraphDetector | None, others: Sequence[Graph] = ()) -> None:
        self._detector, self._others = detector, others
        self._searcher = answerer if isinstance(answerer, Searcher) else None
        # Traced once each, and shared by the signatures.
        self._decode = tf.function(decode_photo, [tf.TensorSpec([], tf.string)], autograph=False)
        classes = len(detector.classes) if detector else 0
        specs = [SIGHT, Candidates(tf.TensorSpec([None, 4]), tf.TensorSpec([None]), tf.TensorSpec([None, classes]))]
        self._rank_boxes = tf.function(answerer.rank, [*specs, tf.TensorSpec([None], tf.string)], autograph=False)
        self._describe_boxes = tf.function(answerer.describe, [*specs, tf.TensorSpec([], tf.int32)], autograph=False)
        self._phrase_boxes = tf.function(
            lambda sight, boxes, nouns, targets: phrase_outputs(answerer.phrases(sight, boxes, nouns, targets)),
            [*specs, tf.TensorSpec([None], tf.string), tf.TensorSpec([], tf.int32)],
            autograph=False,
        )
        self._detect_objects = tf.function(self._labelled, [SIGHT], autograph=False)
        parts: list[Any] = [answerer, *filter(None, [detector]), *others]
        self.layers = [layer for part in parts for layer in part.layers]
        self.tables = [table for part in parts for table in part.tables]

    def signatures(self) -> dict[str, Any]:
        """The first is the default."""
        traced = {
            "locate": signature(
                self._locate, image_bytes=IMAGE_BYTES, texts=STRING_ROWS, boxes=BOXES, num_boxes=COUNTS
            ),
            "describe": signature(
                self._describe, image_bytes=IMAGE_BYTES, boxes=BOXES, num_boxes=COUNTS, num_targets=COUNTS
            ),
            "phrases": signature(
                self._phrases,
                image_bytes=IMAGE_BYTES,
                boxes=BOXES,
                num_boxes=COUNTS,
                num_targets=COUNTS,
                nouns=STRING_ROWS,
            ),
        }
        if self._detector:
            traced["detect"] = signature(self._detect, image_bytes=IMAGE_BYTES)
            traced["find"] = signature(self._find, image_bytes=IMAGE_BYTES, texts=STRING_ROWS)
        if self._detector and self._searcher:
            traced["search"] = signature(self._search, image_bytes=IMAGE_BYTES, texts=STRING_ROWS, kept=_KEPT)
        return traced | {name: each for other in self._others for name, each in other.signatures().items()}

    def _locate(self, image_bytes: Any, texts: Any, boxes: Any, num_boxes: Any) -> Any:
        def answer(content: Any, texts: Any, boxes: Any, count: Any) -> dict[str, Any]:
            photo = self._decode(content)
            return self._rank(Sight.of(photo), self._given(photo, boxes[:count]), texts, tf.shape(boxes)[0])

        checks = _text_checks(texts) + box_checks(boxes, num_boxes)
        return for_each_row(answer, after(checks, image_bytes, texts, boxes, num_boxes), output_specs(self._rank_boxes))

    def _describe(self, image_bytes: Any, boxes: Any, num_boxes: Any, num_targets: Any) -> Any:
        def answer(content: Any, boxes: Any, count: Any, targets: Any) -> dict[str, Any]:
            photo = self._decode(content)
            outputs = self._describe_boxes(Sight.of(photo), self._given(photo, boxes[:count]), targets)
            return {
                name: _pad_boxes(pad_to(part, tf.shape(boxes)[0]), tf.shape(boxes)[0]) for name, part in outputs.items()
            }

        checks = _target_checks(boxes, num_boxes, num_targets)
        return for_each_row(
            answer, after(checks, image_bytes, boxes, num_boxes, num_targets), output_specs(self._describe_boxes)
        )

    def _phrases(self, image_bytes: Any, boxes: Any, num_boxes: Any, num_targets: Any, nouns: Any) -> Any:
        def answer(content: Any, boxes: Any, count: Any, targets: Any, nouns: Any) -> dict[str, Any]:
            photo = self._decode(content)
            nouns = tf.strings.unicode_transcode(nouns[:count], "UTF-8", "UTF-8", errors="replace")
            outputs = self._phrase_boxes(
                Sight.of(photo), self._given(photo, boxes[:count]), tf.strings.strip(nouns), targets
            )
            return {name: pad_to(part, tf.shape(boxes)[0]) for name, part in outputs.items()}

        checks = [
            *_target_checks(boxes, num_boxes, num_targets),
            require(tf.shape(nouns)[1] == tf.shape(boxes)[1], "nouns must have an entry for each box"),
            require(tf.strings.length(nouns) <= MAX_NOUN_BYTES, f"a noun may have at most {MAX_NOUN_BYTES} bytes"),
        ]
        inputs = after(checks, image_bytes, boxes, num_boxes, num_targets, nouns)
        return for_each_row(answer, inputs, output_specs(self._phrase_boxes))

    def _detect(self, image_bytes: Any) -> Any:
        def answer(content: Any) -> dict[str, Any]:
            return self._listed(self._detect_objects(Sight.of(self._decode(content))))

        return _trimmed(for_each_row(answer, [image_bytes], DETECTIONS))

    def _find(self, image_bytes: Any, texts: Any) -> Any:
        def answer(content: Any, texts: Any) -> Any:
            sight = Sight.of(self._decode(content))
            return self._found(sight, self._detect_objects(sight), texts)

        inputs = after(_text_checks(texts), image_bytes, texts)
        return _trimmed(for_each_row(answer, inputs, self._found_specs()))

    def _search(self, image_bytes: Any, texts: Any, kept: Any) -> Any:
        def answer(content: Any, texts: Any, kept: Any) -> Any:
            pixels = tf.cond(content == "", lambda: tf.zeros([0, 0, 3], tf.uint8), lambda: self._decode(content))
            sight = Sight.of(pixels, kept)
            outputs = self._found(sight, self._detect_objects(sight), texts)
            return outputs | {"kept": sight.to_keep()}

        specs = self._found_specs() | {"kept": tf.TensorSpec([2], tf.string)}
        return _trimmed(for_each_row(answer, after(_text_checks(texts), image_bytes, texts, kept), specs))

    def _found_specs(self) -> dict[str, Any]:
        searched = {"num_detected": DETECTIONS["num_boxes"]} if self._searcher else {}
        return DETECTIONS | output_specs(self._rank_boxes) | searched

    def _found(self, sight: Sight, detected: Detections, texts: Any) -> dict[str, Any]:
        """The outputs of `find` for one photo."""
        found, candidates = (
            self._listed(detected),
            Candidates(detected.boxes, detected.confidences, detected.class_probs),
        )
        if not self._searcher:
            return found | self._rank(sight, candidates, texts, tf.shape(found["boxes"])[0])
        outputs, added = self._searcher.search(sight, candidates, texts)
        size = tf.shape(found["boxes"])[0] + self._searcher.added_per_phrase * tf.size(texts)
        listed = {
            name: pad_to(tf.concat([getattr(detected, name), part], axis=0), size)
            for name, part in added._asdict().items()
        }
        listed["num_detected"] = found["num_boxes"]
        listed["num_boxes"] = found["num_boxes"] + tf.size(added.labels)
        return found | listed | {name: _pad_boxes(part, size) for name, part in outputs.items()}

    def _labelled(self, sight: Sight) -> Any:
        def detected(photo: Any) -> Any:
            assert self._detector is not None
            found = self._detector.detect(photo)
            if not self._searcher:
                return found
            words = self._searcher.taught_words(sight, found.boxes)
            return found._replace(labels=tf.where(words == "", found.labels, words))

        return sight.recall("detections", detected)

    def _listed(self, found: Detections) -> dict[str, Any]:
        """The outputs of `detect` for one photo."""
        assert self._detector is not None
        padded = {
            name: pad_to(getattr(found, name), self._detector.max_boxes) for name in ("boxes", "labels", "confidences")
        }
        return padded | {"num_boxes": tf.shape(found.boxes)[0], "num_confident": found.num_confident}

    def _given(self, photo: Any, boxes: Any) -> Candidates:
        boxes = usable_boxes(boxes, photo)
        class_probs = self._detector.classify(photo, boxes) if self._detector else boxes[:, :0]
        return Candidates(boxes, tf.ones_like(boxes[:, 0]), class_probs)

    def _rank(self, sight: Sight, candidates: Candidates, texts: Any, padded_size: Any) -> dict[str, Any]:
        outputs = self._rank_boxes(sight, candidates, texts)
        return {name: _pad_boxes(part, padded_size) for name, part in outputs.items()}


def phrase_outputs(said: Phrases) -> dict[str, Any]:
    """The outputs of `phrases`, each [targets, K]."""
    targets, count = tf.shape(said.scores)[0], tf.shape(said.scores)[2]
    # A column of zeros comes first, which wins where no other box has a chance.
    others = tf.pad(said.scores * (1 - tf.eye(targets, count))[:, None], [[0, 0], [0, 0], [1, 0]])
    outputs = {name: getattr(said, name) for name in ("texts", "kinds", "log_probs", "clarity")}
    rivals = tf.maximum(tf.argmax(others, axis=2, output_type=tf.int32) - 1, 0)
    return outputs | {"rival": rivals, "rival_chance": tf.reduce_max(others, axis=2)}


def _trimmed(outputs: dict[str, Any]) -> dict[str, Any]:
    """A batch's outputs of `detect`, `find` or `search`, without the padding that none of its photos needs."""
    size = tf.maximum(tf.reduce_max(outputs["num_boxes"]), _LEAST_PADDED)
    by_box = {name: outputs[name][:, :size] for name in ("boxes", "labels", "confidences")}
    by_text_and_box = {name: part[:, :, :size] for name, part in outputs.items() if len(part.shape) == 3}
    return outputs | by_text_and_box | by_box


def _pad_boxes(output: Any, size: Any) -> Any:
    return pad_to(output, size, axis=1) if len(output.shape) == 2 else output


def _text_checks(texts: Any) -> list[Any]:
    return [
        require(tf.shape(texts)[1] <= MAX_PHRASES, f"a photo may have at most {MAX_PHRASES} texts"),
        require(tf.strings.length(texts) <= MAX_PHRASE_BYTES, f"a text may have at most {MAX_PHRASE_BYTES} bytes"),
    ]


def box_checks(boxes: Any, num_boxes: Any) -> list[Any]:
    return [
        require(tf.shape(boxes)[1] <= MAX_BOXES, f"a photo may have at most {MAX_BOXES} boxes"),
        require((num_boxes >= 0) & (num_boxes <= tf.shape(boxes)[1]), "num_boxes must be from 0 to the boxes given"),
    ]


def _target_checks(boxes: Any, num_boxes: Any, num_targets: Any) -> list[Any]:
    in_range = require((num_targets >= 0) & (num_targets <= num_boxes), "num_targets must be from 0 to num_boxes")
    return [*box_checks(boxes, num_boxes), in_range]


def usable_boxes(boxes: Any, photo: Any) -> Any:
    width, height = tf.unstack(whole_box(photo)[0, 2:])
    clipped = clip_boxes(boxes, width, height)
    are_fractions = (tf.size(boxes) > 0) & tf.reduce_all(boxes <= 1) & (tf.minimum(width, height) > 1)
    checks = [
        require(tf.math.is_finite(boxes), "a box holds NaN or infinity"),
        require(clipped[:, 2:] > 0, "a box has no area inside the photo: give x, y, width and height in pixels"),
        require(~are_fractions, "the boxes look like fractions of the photo: give x, y, width and height in pixels"),
    ]
    return after(checks, clipped)[0]
