"""Mao et al.'s answers about one photo: the speaker alone, on a crop of every box."""

from typing import Any

import tensorflow as tf

from deixis.core.limits import MAX_SPEAKER_BOXES
from deixis.models.encoders.cnn import Backbone
from deixis.models.refexp.grounding.describer import Describer, Phrases
from deixis.models.refexp.grounding.knowledge import knowledge_of_nouns
from deixis.models.refexp.grounding.view import Candidates
from deixis.models.refexp.mmi.grounder import MmiGrounder, posterior
from deixis.models.refexp.mmi.settings import Prior
from deixis.models.refexp.mmi.storage import TrainedSpeaker
from deixis.models.settings import SearchSettings
from deixis.preprocessing.cropping import PHOTO, whole_box
from deixis.serving.export.memo import Memos
from deixis.serving.export.rows import after, require
from deixis.serving.export.sight import Sight


class MmiAnswerer:
    """The `Answerer` of the paper's model."""

    def __init__(self, trained: TrainedSpeaker, backbone: Backbone, search: SearchSettings, prior: Prior) -> None:
        self._grounder = MmiGrounder(trained.speaker, trained.words, search)
        self._loss = trained.loss
        self._backbone = backbone
        self._prior = prior
        memos = Memos()
        self._encode = memos.of(self._encode_boxes, [PHOTO, tf.TensorSpec([None, 4])])
        self.layers: list[Any] = [trained.speaker, backbone.network]
        self.tables = [self._grounder.lexicon.table, *memos.tables]

    def rank(self, sight: Sight, candidates: Candidates, texts: Any) -> dict[str, Any]:
        boxes, confidences, _ = candidates
        log_likelihoods, lengths = self._grounder.log_likelihoods(self._encode(sight.pixels, boxes), texts)
        lengths = tf.cast(lengths, tf.float32)[:, None]
        priors = confidences if self._prior == "confidence" else tf.ones_like(confidences)
        scores = tf.where(lengths > 0, posterior(log_likelihoods, priors), 0.0)
        # Equation 6's margin, in the units that the model was trained in.
        margin = self._loss.margin * (lengths if self._loss.average_tokens else 1.0)
        return {
            "scores": scores,
            "within_margin": (scores > 0) & (scores >= tf.reduce_max(scores, axis=1, keepdims=True) * tf.exp(-margin)),
            "unknown_words": self._grounder.lexicon.unknown_words(texts),
        }

    def describe(self, sight: Sight, candidates: Candidates, targets: Any) -> dict[str, Any]:
        refusal = (
            f"this model describes among at most {MAX_SPEAKER_BOXES} boxes: `deixis train` makes one that takes more"
        )
        (boxes,) = after([require(tf.shape(candidates.boxes)[0] <= MAX_SPEAKER_BOXES, refusal)], candidates.boxes)
        visual, count = self._encode(sight.pixels, boxes), tf.shape(boxes)[0]
        texts, log_probs = self._grounder.speak(visual[:targets])
        log_likelihoods, _ = self._grounder.log_likelihoods(visual, texts)
        clarity = tf.reduce_sum(tf.eye(tf.size(texts), count) * posterior(log_likelihoods, tf.ones([count])), axis=1)
        return {"texts": texts, "log_probs": log_probs, "clarity": clarity}

    def phrases(self, sight: Sight, candidates: Candidates, nouns: Any, targets: Any) -> Phrases:
        return Describer().phrases(
            candidates.boxes, whole_box(sight.pixels)[0, 2:], knowledge_of_nouns(nouns), targets, False
        )

    def _encode_boxes(self, photo: Any, boxes: Any) -> Any:
        whole = whole_box(photo)
        features = self._backbone.features(photo, tf.concat([whole, boxes], axis=0))
        return self._grounder.encode(features[0], features[1:], boxes, whole[0, 2:])
