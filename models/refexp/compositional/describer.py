"""What a compositional model knows of each box, for the describer of true phrases: its noun, colour and looks."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from deixis.core.limits import MAX_SPEAKER_BOXES
from deixis.data.class_names import UNNAMED
from deixis.models.beam_search import IMPOSSIBLE, beam_search
from deixis.models.refexp.compositional.finder import SEEN, presupposed
from deixis.models.refexp.compositional.grounder import Grounder
from deixis.models.refexp.compositional.probes import colour_contrast, colour_evidence
from deixis.models.refexp.language.english import COLOUR_WORDS, COLOURS
from deixis.models.refexp.pragmatic.locator import TEXTS, pooled, scene_spec, speaker_inputs
from deixis.models.refexp.pragmatic.settings import ChoiceSettings
from deixis.models.refexp.symbolic.knowledge import Knowledge, Spoken, Words
from deixis.models.token_ids import END, PAD, SPECIAL_TOKENS

LEAST_CLASS, SURE_CLASS, LEAST_NAME, LEAST_COLOUR = 0.5, 0.82, 0.8, 0.5
"""The chances from which a box goes by a class, keeps it against an everyday name, and goes by that or by a colour."""
SEEN_BY_NAME, LARGE = 0.3, 0.06
"""The probe calls anything by some class. So the detector must agree, or this zero-shot chance, or the box must have
this share of the photo."""
LEAST_CONTRAST = 0.2
"""With less, a colour is too often that of the light or the background, as of any fish in blue water."""
MOST_SPOKEN = 4
_LINKS = ("in", "with", "wearing")
_HEADWEAR = ("glasses", "hat")
_GARMENTS = dict.fromkeys(("jacket", "coat", "dress", "sweater", "hoodie", "suit", "vest", "jersey", *_HEADWEAR), 2.5)
_GARMENTS["shirt"] = 1.0
"""The least similarity of each with the box. Below 2.5, about half were false on `val`, shirts apart."""
_PEOPLE = ("man", "woman", "boy", "girl", "child", "baby")
"""Only the likest may be said. Trades and roles are too often wrong."""


class Observer:
    """`knowledge` takes a scene, its boxes' confidences, class probabilities and given nouns, and a count."""

    def __init__(self, grounder: Grounder, choice: ChoiceSettings) -> None:
        self._grounder, self._weights, self._choice = grounder, grounder.weights, choice
        self._locator, self._whitening = grounder.locator, grounder.locator.heads.whitening
        self._tokens = (*SPECIAL_TOKENS, *self._whitening.words)
        specs = [tf.TensorSpec([None]), tf.TensorSpec([None, None]), TEXTS, tf.TensorSpec([], tf.int32)]
        self.knowledge = tf.function(self._knowledge, [scene_spec(self._whitening), *specs], autograph=False)

    def _knowledge(
        self, scene: dict[str, Any], confidences: Any, class_probs: Any, given: Any, targets: Any
    ) -> Knowledge:
        nouns, classes = self._nouns(scene, confidences, class_probs)
        meant = tf.pad(self._grounder.nouns.nouns(given).classes, [[0, 0], [1, 0]])
        classes = tf.where(given == "", classes, tf.argmax(meant, axis=1, output_type=tf.int32) - 1)
        is_person = tf.gather([False, *(name == "person" for name in self._weights.classes)], classes + 1)
        weights = self._weights
        evidence = colour_evidence(self._whitening, scene, weights.colour_vectors, weights.colour_probe)[0]
        likeliest = tf.argmax(evidence, axis=1, output_type=tf.int32)
        colours = tf.where(tf.reduce_max(tf.nn.softmax(evidence), axis=1) >= LEAST_COLOUR, likeliest, -1)
        # A person's colour is that of their clothes, which only the speaker can say.
        is_said = (colours >= 0) & ~is_person
        is_said &= tf.gather(colour_contrast(scene, weights.colour_probe), likeliest, batch_dims=1) >= LEAST_CONTRAST
        attributes = Words(
            tf.where(is_said, tf.gather(list(COLOURS), likeliest), ""),
            tf.transpose(tf.gather(tf.sigmoid(2 * evidence), likeliest, axis=1)),
        )
        words = self._vocabulary(scene, *(each[:targets] for each in (colours, given, is_person)))
        is_own = tf.where(given == "", nouns.texts, given)[:targets, None] == list(self._tokens)
        return Knowledge(nouns, attributes, self._spoken(scene, nouns, is_own, *words))

    def _nouns(self, scene: dict[str, Any], confidences: Any, class_probs: Any) -> tuple[Words, Any]:
        """Also each box's class [N], or -1 if it goes by none."""
        finder, taught, count = self._grounder.finder, self._locator.taught, len(self._weights.classes)
        names, known = tf.constant([*self._weights.names]), self._weights.detector_classes
        classes = tf.eye(len(self._weights.names), count)
        unsought = tf.zeros([len(self._weights.names), tf.size(confidences), 2])
        terms = finder.terms(scene, confidences, class_probs, classes, finder.name_vectors, unsought)
        logits = finder.logits(terms, finder.regimes(classes))
        by_class = tf.pad(tf.sigmoid(logits[:count]), [[0, 1], [0, 0]])  # There may be no class.
        by_name = tf.nn.softmax(finder.name_logits(scene))
        best, chance = tf.argmax(by_class, axis=0, output_type=tf.int32), tf.reduce_max(by_class, axis=0)
        detected = tf.pad(class_probs[:, :known], [[0, 0], [0, count + 1 - known]])
        is_borne_out = tf.gather(detected, best, batch_dims=1) >= SEEN
        is_borne_out |= tf.gather(by_name, best, batch_dims=1) >= SEEN_BY_NAME
        is_borne_out |= (scene["boxes"][:, 2] * scene["boxes"][:, 3] >= LARGE) | (known == 0)
        is_name, likest = tf.reduce_max(by_name, axis=1) >= LEAST_NAME, tf.argmax(by_name, axis=1, output_type=tf.int32)
        is_class = is_borne_out & (chance >= tf.where(is_name & (likest != best), SURE_CLASS, LEAST_CLASS))
        rows = tf.where(is_class, best, likest)
        texts = tf.where(is_class | is_name, tf.gather(names, rows), UNNAMED)
        chances = tf.where((is_class | is_name)[:, None], presupposed(tf.gather(logits, rows)), 1.0)

        numbers = taught.classify(scene)
        texts = tf.where(numbers > 0, taught.names(numbers)[0], texts)
        chances = tf.where((numbers > 0)[:, None], tf.exp(taught.log_probs(scene, numbers)), chances)
        # Two boxes that go by one noun are each other's rivals, however the chances fall.
        chances = tf.where(texts[:, None] == texts, tf.maximum(chances, 0.75), chances)
        return Words(texts, chances), tf.where(is_class & (numbers == 0), rows, -1)

    def _spoken(self, scene: dict[str, Any], nouns: Words, is_own: Any, is_noun: Any, is_allowed: Any) -> Spoken:
        """The learnt speaker's phrases for people, in only the words that are measured to hold of each."""
        speaker, width, count = self._locator.heads.speaker, self._choice.beam_width, tf.shape(is_noun)[0]
        visual = tf.repeat(speaker_inputs(speaker, scene)[:count], width, axis=0)
        is_noun, is_allowed, is_own = (tf.repeat(each, width, axis=0) for each in (is_noun, is_allowed, is_own))

        def step(tokens: Any, state: list[Any]) -> tuple[Any, list[Any]]:
            log_probs, state = speaker.step(visual, tokens[:, -1], state)
            return tf.where(next_words(self._tokens, tokens, is_noun, is_own, is_allowed), log_probs, IMPOSSIBLE), state

        def speak() -> Spoken:
            blank = tf.zeros([count, speaker.settings.width])
            tokens, log_probs = beam_search(step, [blank, blank], width, self._choice.max_words)
            kept = min(width, MOST_SPOKEN)
            tokens = tf.reshape(tokens[:, :kept, :-1], [count * kept, -1])
            tokens = tf.where(tokens == END, PAD, tokens)
            members = self._locator.listen(scene, tokens, self._whitening.token_vectors(tokens)).log_probs
            logits = tf.reshape(self._locator.heads.fusion.clarity * pooled(members), [count, kept, -1])
            scores = tf.nn.softmax(logits + tf.math.log(nouns.chances[:count, None] + 0.05))
            texts = tf.reshape("the " + self._locator.lexicon.decode(tokens), [count, kept])
            return Spoken(tf.where(log_probs[:, :kept] > IMPOSSIBLE / 2, texts, ""), scores)

        silence = Spoken(tf.fill([count, 0], ""), tf.zeros([count, 0, tf.size(nouns.texts)]))
        # In a larger crowd, the true claims alone describe each box.
        may_speak = tf.reduce_any(is_noun) & (tf.size(nouns.texts) <= MAX_SPEAKER_BOXES)
        return tf.cond(may_speak, speak, lambda: silence)

    def _vocabulary(self, scene: dict[str, Any], colours: Any, given: Any, is_person: Any) -> tuple[Any, Any]:
        """bool [T, V]: each target's nouns, and its colour and garments."""
        tokens, count = self._tokens, tf.size(given)
        similarities = tf.tensordot(scene["views"][:count], self._whitening.centred_tokens(), [[2], [1]])
        narrower = tf.where(np.isin(tokens, _PEOPLE), similarities[:, 0], -np.inf)
        is_noun = (narrower > -np.inf) & (narrower == tf.reduce_max(narrower, axis=1, keepdims=True))
        is_noun |= np.isin(tokens, "person")
        is_noun = tf.where(given[:, None] == "", is_noun, given[:, None] == list(tokens)) & is_person[:, None]
        is_colour = (
            tf.constant([COLOUR_WORDS[token] if token in COLOURS else -2 for token in tokens]) == colours[:, None]
        )
        least = np.array([_GARMENTS.get(token, np.inf) for token in tokens], np.float32)
        return is_noun, is_colour | (tf.reduce_max(similarities[:, :3], axis=1) >= least)


def next_words(vocabulary: Sequence[str], said: Any, is_noun: Any, is_own: Any, is_allowed: Any) -> Any:
    """bool [B, V]: what may follow the tokens `said` [B, L], in a phrase such as "man in red shirt"."""
    is_link, is_with, is_colour, is_shirt, is_headwear = (
        tf.constant(np.isin(vocabulary, words)) for words in (_LINKS, "with", list(COLOURS), "shirt", _HEADWEAR)
    )
    is_used = tf.reduce_any(tf.one_hot(said, len(vocabulary), True, False), axis=1)
    has_noun, has_link, has_with = (
        tf.reduce_any(is_used & kind, axis=1, keepdims=True) for kind in (is_noun, is_link, is_with)
    )
    after_link, after_colour = (tf.gather(kind, said[:, -1:]) for kind in (is_link, is_colour))
    # A shirt alone tells nobody apart, and the colour was measured on the body.
    is_worn = is_allowed & ((after_link & ~is_shirt) | (after_colour & ~is_colour & ~is_headwear))
    # A box's own noun alone claims that it is the only one, which is for the describer to check.
    is_open = after_link | (after_colour & has_with) | tf.gather(is_own, said[:, -1:], batch_dims=1)
    is_next = tf.where(has_noun, tf.where(has_link, is_worn, is_link), is_noun)
    return is_next | ((tf.range(len(vocabulary)) == END) & has_noun & ~is_open)
