"""A grounder inside an export, where its view of a photo comes from the pretrained networks themselves."""

from collections.abc import Callable
from functools import partial
from typing import Any

import tensorflow as tf

from deixis.models.detectors.owl_vit import OwlVit
from deixis.models.encoders.image_text import ImageTextEncoder
from deixis.models.refexp.grounding.describer import Phrases
from deixis.models.refexp.grounding.grounder import Added, Grounder
from deixis.models.refexp.grounding.view import Candidates
from deixis.models.refexp.listeners.appearance import box_features
from deixis.preprocessing.cropping import PHOTO, whole_box
from deixis.serving.export.detector import GraphDetector
from deixis.serving.export.memo import Memos

_CROPS_RECALLED = 1_024


class Networks:
    """Those that a model has. Each remembers its answers about the last photos."""

    def __init__(
        self, detector: GraphDetector | None, encoder: ImageTextEncoder | None, open_detector: OwlVit | None
    ) -> None:
        self.detector, self.encoder, self.open_detector = detector, encoder, open_detector
        memos, self.layers, self.tables = Memos(), [], []
        if encoder:
            patches = memos.of(lambda photo: encoder.patches(photo, whole_box(photo)[0]), [PHOTO])
            self.features = memos.of(
                lambda photo, boxes: box_features(encoder, patches(photo), photo, boxes),
                [PHOTO, tf.TensorSpec([None, 4])],
            )
            self.crop = memos.of(
                lambda photo, box: encoder.crops(photo, box[None])[0],
                [PHOTO, tf.TensorSpec([4])],
                _CROPS_RECALLED,
            )
            self.layers += encoder.load_all()
        if open_detector:
            self.proposals = memos.of(open_detector.encode, [PHOTO])
            self.layers += open_detector.layers
            self.tables += open_detector.tables
        self.tables += memos.tables


class _GraphView:
    def __init__(self, networks: Networks, photo: Any) -> None:
        self._networks: Any = networks
        self.pixels = photo

    def detections(self) -> Candidates:
        found = self._networks.detector.detect(self.pixels)
        return Candidates(found.boxes, found.confidences, found.class_probs)

    def features(self, boxes: Any) -> Any:
        return self._networks.features(self.pixels, boxes)

    def crops(self, boxes: Any) -> Any:
        crop, vector = partial(self._networks.crop, self.pixels), tf.TensorSpec([self._networks.encoder.width])
        return tf.map_fn(crop, boxes, fn_output_signature=vector, parallel_iterations=1)

    def embed_texts(self, texts: Any) -> Any:
        return self._networks.encoder.embed_texts(texts)

    def proposals(self) -> Any:
        return self._networks.proposals(self.pixels)

    def embed_nouns(self, nouns: Any) -> Any:
        return self._networks.open_detector.embed(nouns)


class GroundingAnswerer:
    def __init__(self, grounder: Grounder, networks: Networks) -> None:
        self._grounder, self._view = grounder, partial(_GraphView, networks)
        self.added_per_phrase = grounder.added_per_phrase
        self.layers, self.tables = [*grounder.layers, *networks.layers], [*grounder.tables, *networks.tables]
        # Traced once each, and shared by the signatures.
        shapes = ([None, 4], [None], [None, grounder.model.detector_classes])
        given = [PHOTO, Candidates(*map(tf.TensorSpec, shapes)), tf.TensorSpec([None], tf.string)]
        flag, count = tf.TensorSpec([], tf.bool), tf.TensorSpec([], tf.int32)
        self._locate = tf.function(self._in_view(grounder.locate), [*given, flag], autograph=False)
        self._describe = tf.function(self._in_view(grounder.describe), [*given, count, flag], autograph=False)

    def _in_view(self, step: Callable[..., Any]) -> Callable[..., Any]:
        return lambda photo, *others: step(self._view(photo), *others)

    def rank(self, photo: Any, candidates: Candidates, texts: Any) -> dict[str, Any]:
        return self._locate(photo, candidates, texts, False)[0]

    def search(self, photo: Any, candidates: Candidates, texts: Any) -> tuple[dict[str, Any], Added]:
        return self._locate(photo, candidates, texts, True)

    def taught_words(self, photo: Any, boxes: Any) -> Any:
        return self._grounder.namer.taught_words(self._view(photo), boxes)[0]

    def describe(self, photo: Any, candidates: Candidates, targets: Any) -> dict[str, Any]:
        said = self._describe(photo, candidates, tf.fill(tf.shape(candidates.confidences), ""), targets, True)
        texts, _, log_probs, clarity, checks = (part[:, 0] for part in said)
        return {"texts": texts, "log_probs": log_probs, "clarity": clarity, "checks": checks}

    def phrases(self, photo: Any, candidates: Candidates, nouns: Any, targets: Any) -> Phrases:
        return self._describe(photo, candidates, nouns, targets, False)
