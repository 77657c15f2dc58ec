"""From features to a caption. Scoring and the exported graph both use this."""

from typing import Any

import numpy as np
import tensorflow as tf

from deixis.models.beam_search import IMPOSSIBLE, beam_search
from deixis.models.caption.dcc.model import Captioner
from deixis.models.caption.dcc.settings import CaptionSearchSettings
from deixis.models.caption.generator import CONCEPTS_SHOWN, CaptionGenerator
from deixis.models.lexicon import Lexicon
from deixis.models.stutter import no_stutter
from deixis.models.token_ids import token_ids


class DccGenerator(CaptionGenerator):
    """Captions by the Deep Compositional Captioner of Hendricks et al."""

    def __init__(self, captioner: Captioner, search: CaptionSearchSettings) -> None:
        self.lexicon = Lexicon(captioner.words)
        self._captioner = captioner
        self._search = search
        self.concepts, self.layers, self.tables = captioner.concepts, [captioner], []
        self.caption = tf.function(self._caption, [tf.TensorSpec([None, captioner.feature_size])], autograph=False)

    def _caption(self, features: Any) -> dict[str, Any]:
        """[B, D] to the outputs of the `caption` signature."""
        captioner = self._captioner
        probabilities = captioner.encode(features)
        from_image = tf.repeat(captioner.image_words(probabilities), self._search.beam_width, axis=0)
        once_only = self._once_only()

        def step(tokens: Any, state: list[Any]) -> tuple[Any, list[Any]]:
            from_language, state = captioner.language.step(tokens[:, -1], state)
            already_named = tf.reduce_sum(tf.gather(once_only, tokens), axis=1)
            is_repeat = tf.matmul(already_named, once_only, transpose_b=True) > 0
            return tf.where(is_repeat, IMPOSSIBLE, tf.nn.log_softmax(from_image + from_language)), state

        blank = tf.zeros([tf.shape(features)[0], captioner.language.width])
        rule = no_stutter(captioner.words)  # Section 3.2 rules out only a word twice in a row.
        tokens, log_probs = beam_search(step, [blank, blank], self._search.beam_width, self._search.max_words, rule)
        scores, best = tf.math.top_k(probabilities, min(CONCEPTS_SHOWN, len(captioner.concepts)))
        return {
            "captions": self.lexicon.decode(tokens[:, 0]),
            "log_probs": log_probs[:, 0],
            "concepts": tf.gather([concept.word for concept in captioner.concepts], best),
            "concept_scores": scores,
        }

    def _once_only(self) -> Any:
        """float32 [V, G]: which tokens name each of the concepts that may be named once."""
        limited = [c for c in self._captioner.concepts if self._search.new_words_once and (c.is_new or c.was_new)]
        ids = token_ids(self._captioner.words)
        membership = np.zeros((self.lexicon.size, max(len(limited), 1)), np.float32)
        for group, concept in enumerate(limited):
            membership[[ids[name] for name in concept.names if name in ids], group] = 1
        return tf.constant(membership)
