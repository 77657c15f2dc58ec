"""A grounder inside an export, where its view of a photo comes from the pretrained networks themselves."""

from collections.abc import Callable
from functools import partial
from typing import Any

import tensorflow as tf

from deixis.models.detectors.owl_vit import OwlVit
from deixis.models.encoders.image_text import ImageTextEncoder
from deixis.models.graph_functions import specs_of
from deixis.models.refexp.grounding.describer import Phrases
from deixis.models.refexp.grounding.grounder import Added, Grounder
from deixis.models.refexp.grounding.view import Candidates, Pixels
from deixis.models.refexp.listeners.appearance import box_features
from deixis.preprocessing.cropping import PHOTO, whole_box
from deixis.serving.export.detector import GraphDetector
from deixis.serving.export.memo import Memos
from deixis.serving.export.sight import SIGHT, Sight

_CROPS_RECALLED = 1_024
_TEXTS_RECALLED = 64
_BOXES = tf.TensorSpec([None, 4])


class Networks:
    """Those that a model has. Each remembers its answers about the last photos."""

    def __init__(
        self, detector: GraphDetector | None, encoder: ImageTextEncoder | None, open_detector: OwlVit | None
    ) -> None:
        self.detector, self.encoder = detector, encoder
        memos, self.layers, self.tables = Memos(), [], []
        self.colours = tf.function(lambda photo, boxes: Pixels(photo).colours(boxes), [PHOTO, _BOXES], autograph=False)
        if encoder:
            self.patches = memos.of(lambda photo: encoder.patches(photo, whole_box(photo)[0]), [PHOTO])
            self.features = memos.of(
                lambda photo, patches, boxes: box_features(encoder, patches, photo, boxes),
                [PHOTO, specs_of(self.patches), _BOXES],
            )
            self.crop = memos.of(
                lambda photo, box: encoder.crops(photo, box[None])[0], [PHOTO, tf.TensorSpec([4])], _CROPS_RECALLED
            )
            self.embed_texts = memos.of_texts(encoder.embed_texts, _TEXTS_RECALLED)
            self.layers += encoder.load_all()
        if open_detector:
            self.proposals = memos.of(open_detector.encode, [PHOTO])
            self.embed_nouns = memos.of_texts(open_detector.embed, _TEXTS_RECALLED)
            self.layers += open_detector.layers
            self.tables += open_detector.tables
        self.tables += memos.tables


class _GraphView:
    def __init__(self, networks: Networks, sight: Sight) -> None:
        self._networks: Any = networks
        self._sight = sight

    def outline(self) -> tuple[Any, Any]:
        return tuple(self._sight.recall("outline", lambda photo: Pixels(photo).outline()))

    def colours(self, boxes: Any) -> Any:
        return self._sight.recall("colours", self._networks.colours, boxes)

    def detections(self) -> Candidates:
        found = self._networks.detector.detect(self._sight.photo())
        return Candidates(found.boxes, found.confidences, found.class_probs)

    def features(self, boxes: Any) -> Any:
        """They are larger than the patches that they are pooled from, so it is the patches that are kept."""
        patches = self._sight.recall("patches", self._networks.patches)
        return self._networks.features(self._sight.photo(), patches, boxes)

    def crops(self, boxes: Any) -> Any:
        crop = partial(self._sight.recall, "crop", self._networks.crop)
        vector = tf.TensorSpec([self._networks.encoder.width])
        return tf.map_fn(crop, boxes, fn_output_signature=vector, parallel_iterations=1)

    def embed_texts(self, texts: Any) -> Any:
        return self._networks.embed_texts(texts)

    def proposals(self) -> Any:
        return self._sight.recall("proposals", self._networks.proposals)

    def embed_nouns(self, nouns: Any) -> Any:
        return self._networks.embed_nouns(nouns)


class GroundingAnswerer:
    """The `Answerer` and `Searcher` of every model but the paper's."""

    def __init__(self, grounder: Grounder, networks: Networks) -> None:
        self._grounder, self._view = grounder, partial(_GraphView, networks)
        self.added_per_phrase = grounder.added_per_phrase
        memos = Memos()
        locate = partial(grounder.locate, read=memos.of_texts(grounder.reader.read, _TEXTS_RECALLED))
        self.layers = [*grounder.layers, *networks.layers]
        self.tables = [*grounder.tables, *networks.tables, *memos.tables]
        # Traced once each, and shared by the signatures.
        shapes = ([None, 4], [None], [None, grounder.model.detector_classes])
        given = [SIGHT, Candidates(*map(tf.TensorSpec, shapes)), tf.TensorSpec([None], tf.string)]
        flag, count = tf.TensorSpec([], tf.bool), tf.TensorSpec([], tf.int32)
        self._locate = tf.function(self._in_view(locate), [*given, flag], autograph=False)
        self._describe = tf.function(self._in_view(grounder.describe), [*given, count, flag], autograph=False)

    def _in_view(self, step: Callable[..., Any]) -> Callable[..., Any]:
        return lambda sight, *others: step(self._view(sight), *others)

    def rank(self, sight: Sight, candidates: Candidates, texts: Any) -> dict[str, Any]:
        return self._locate(sight, candidates, texts, False)[0]

    def search(self, sight: Sight, candidates: Candidates, texts: Any) -> tuple[dict[str, Any], Added]:
        self._view(sight).outline()  # Every phrase needs it, so it is kept even by a request that has none.
        return self._locate(sight, candidates, texts, True)

    def taught_words(self, sight: Sight, boxes: Any) -> Any:
        return self._grounder.namer.taught_words(self._view(sight), boxes)[0]

    def describe(self, sight: Sight, candidates: Candidates, targets: Any) -> dict[str, Any]:
        said = self._describe(sight, candidates, tf.fill(tf.shape(candidates.confidences), ""), targets, True)
        texts, _, log_probs, clarity, checks = (part[:, 0] for part in said)
        return {"texts": texts, "log_probs": log_probs, "clarity": clarity, "checks": checks}

    def phrases(self, sight: Sight, candidates: Candidates, nouns: Any, targets: Any) -> Phrases:
        return self._describe(sight, candidates, nouns, targets, False)
