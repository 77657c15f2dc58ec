"""Finding the box that a phrase means: score fusion of the listeners and the speaker, then reranking by crops.

Scoring runs this eagerly with cached vectors, and the exported graph traces it with the towers. A scene is a
photo's boxes as the heads take them, the same in training and in use.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from deixis.core.limits import MAX_WORDS
from deixis.models.lexicon import Lexicon
from deixis.models.refexp.pragmatic.listener import Listener, ListenerOutput
from deixis.models.refexp.pragmatic.settings import COLOUR_SIZE, CropSettings
from deixis.models.refexp.pragmatic.speaker import ContextSpeaker, aspects_of, places_of
from deixis.models.refexp.pragmatic.storage import Heads
from deixis.models.refexp.pragmatic.taught import TaughtNouns
from deixis.models.refexp.pragmatic.whitening import COMPONENTS, VIEW_COUNT, Whitening
from deixis.models.token_ids import END, PAD, UNKNOWN
from deixis.preprocessing.chunks import in_chunks
from deixis.preprocessing.tokens import tokenize

SCENE_INPUTS = ("aspect", "looks", "colours", "affinity")
"""The parts of a scene that a listener takes besides its boxes."""


def scene_of(whitening: Whitening, features: Any, boxes: Any, size: Any) -> dict[str, Any]:
    """The heads' inputs for N boxes, from features [N, F], xywh [N, 4] in pixels and the photo's (width, height)."""
    views = whitening.views(features)
    return {
        "views": views,
        "looks": whitening.looks(views),
        "colours": whitening.colours(features),
        "affinity": whitening.affinity(views),
        "boxes": boxes / tf.tile(size, [2]),
        "aspect": size[0] / size[1],
    }


def scene_spec(whitening: Whitening) -> dict[str, Any]:
    """The shapes of what `scene_of` gives."""
    shapes = {
        "views": [None, VIEW_COUNT, whitening.width],
        "looks": [None, COMPONENTS],
        "colours": [None, COLOUR_SIZE],
        "affinity": [None, None],
        "boxes": [None, 4],
        "aspect": [],
    }
    return {name: tf.TensorSpec(shape) for name, shape in shapes.items()}


def phrase_inputs(whitening: Whitening, scene: dict[str, Any], tokens: Any, vectors: Any) -> dict[str, Any]:
    """From phrases' tokens [T, L] and their words' text vectors [T, L, D]."""
    similarities = tf.tensordot(whitening.centre_texts(vectors), scene["views"], [[2], [2]])
    return {"tokens": tokens, "codes": whitening.codes(vectors), "similarities": similarities}


EmbedTexts = Callable[[Any], Any]
"""From texts, string [K], to unit vectors [K, D]."""
EmbedCrops = Callable[[Any], Any]
"""From box indices [K] to unit vectors [K, D] of their crops."""

TEXTS = tf.TensorSpec([None], tf.string)
_LEAST = 1e-12


class FusionTerms(NamedTuple):
    """What `FusionWeights` weighs, for T phrases and N boxes."""

    boxes: Any
    """[T, N, 4]."""
    match: Any
    """[T, 3]."""
    members: Any
    """Each listener's log-probabilities, [T, E, N]."""
    words: tuple[Any, Any]
    """The listeners' input: tokens [T, L] and their vectors [T, L, D]."""
    queries: Any
    """[T, 2, D]: the whole phrase, and the words that speak of the box itself, to compare crops with."""


class Locator:
    """Every method needs at least one box, and one phrase with a word in it."""

    def __init__(self, heads: Heads, embed_texts: EmbedTexts, crops: CropSettings | None) -> None:
        self.heads = heads
        self.lexicon = Lexicon(heads.whitening.words)
        self.taught = TaughtNouns(heads.taught, heads.whitening, self.lexicon)
        self.listen = traced_listener(heads.listener, heads.whitening)
        self._embed_texts = embed_texts
        self._crops = crops
        whitening, number = heads.whitening, tf.TensorSpec([None])
        shapes = ([None, None], [None, 4], [2])
        self.encode = tf.function(
            lambda *parts: scene_of(whitening, *parts), [tf.TensorSpec(shape) for shape in shapes], autograph=False
        )
        self._texts_to_embed = tf.function(lambda texts: self._parse(texts)[1], [TEXTS], autograph=False)
        specs = [scene_spec(whitening), TEXTS, number, tf.TensorSpec([None, whitening.width])]
        self._weigh = tf.function(self._evidence, specs, autograph=False)
        self._taught = tf.function(self.taught.score_phrases, [scene_spec(whitening), TEXTS], autograph=False)

    def rank(self, scene: dict[str, Any], texts: Any, confidences: Any, crop: EmbedCrops | None) -> tuple[Any, Any]:
        """Scores [T, N] that sum to 1, and `match` [T], which means nothing if `FusionWeights.match` is None."""
        fusion, evidence = self.heads.fusion, self.evidence(scene, texts, confidences)
        taught_log_probs, taught_match = self._taught(scene, texts)
        scores = tf.nn.softmax(_weighed(evidence.boxes, fusion.boxes) + taught_log_probs)
        scores = self.reranked(evidence.queries, scores, crop)
        return scores, tf.maximum(tf.sigmoid(_weighed(evidence.match, fusion.match or (0, 0, 0))), taught_match)

    def evidence(self, scene: dict[str, Any], texts: Any, confidences: Any) -> FusionTerms:
        return self._weigh(scene, texts, confidences, self._embed_texts(self._texts_to_embed(texts)))

    def reranked(self, queries: Any, scores: Any, crop: EmbedCrops | None) -> Any:
        """The leading boxes share their `scores` [T, N] anew, by how their crops suit `FusionTerms.queries`."""
        if not (self._crops and crop):
            return scores
        is_cropped, terms = self.crop_terms(queries, scores, crop)
        shares = tf.nn.softmax(tf.where(is_cropped, _weighed(terms, self.heads.fusion.crops), -1e9))
        at_stake = tf.reduce_sum(tf.where(is_cropped, scores, 0.0), axis=1, keepdims=True)
        return tf.where(is_cropped, shares * at_stake, scores)

    def crop_terms(self, queries: Any, scores: Any, crop: EmbedCrops) -> tuple[Any, Any]:
        """Which boxes are in the running for each phrase [T, N], and the terms [T, N, 3] that decide among them."""
        assert self._crops is not None
        boxes = tf.shape(scores)[1]
        leading = tf.math.top_k(scores, tf.minimum(self._crops.max_boxes, boxes)).values
        is_cropped = scores >= tf.maximum(leading[:, -1:], self._crops.min_score)
        is_cropped &= tf.math.count_nonzero(is_cropped, axis=1, keepdims=True) > 1
        wanted = tf.where(tf.reduce_any(is_cropped, axis=0))
        vectors = tf.scatter_nd(wanted, crop(wanted[:, 0]), [boxes, self.heads.whitening.width])
        similarities = tf.matmul(vectors, queries, transpose_b=True)
        return is_cropped, tf.concat([tf.math.log(scores + _LEAST)[..., None], similarities], axis=-1)

    def _parse(self, texts: Any) -> tuple[Any, Any, Any]:
        """Tokens [T, L]; the distinct texts to embed; and which is each phrase and each unknown word."""
        ragged = tokenize(texts)
        words = ragged.to_tensor()[:, :MAX_WORDS]
        tokens = tf.where(words == "", PAD, self.lexicon.table.lookup(words))
        phrases = tf.strings.reduce_join(ragged, axis=-1, separator=" ")[:, None]
        wanted = tf.concat([phrases, tf.where(tokens == UNKNOWN, words, phrases)], axis=1)
        distinct, places = tf.unique(tf.reshape(wanted, [-1]))
        return tokens, distinct, tf.reshape(places, tf.shape(wanted))

    def _evidence(self, scene: dict[str, Any], texts: Any, confidences: Any, embedded: Any) -> FusionTerms:
        whitening = self.heads.whitening
        tokens, _, places = self._parse(texts)
        vectors = tf.where(
            (tokens == UNKNOWN)[..., None], tf.gather(embedded, places[:, 1:]), whitening.token_vectors(tokens)
        )
        listened = self.listen(scene, tokens, vectors)
        phrases = whitening.centre_texts(tf.gather(embedded, places[:, 0]))
        similarities = tf.matmul(phrases, scene["views"][:, 0], transpose_b=True)
        priors = tf.broadcast_to(tf.math.log(confidences + _LEAST), tf.shape(similarities))
        terms = [pooled(listened.log_probs), speaker_log_probs(self.heads.speaker, scene, tokens), similarities, priors]
        presence = tf.reduce_mean(listened.presence, axis=1)
        focus = tf.reduce_sum(
            tf.reduce_mean(listened.focus, axis=1)[..., None] * whitening.centre_texts(vectors), axis=1
        )
        return FusionTerms(
            boxes=tf.stack(terms, axis=-1),
            match=tf.stack([tf.ones_like(presence), presence, tf.reduce_max(similarities, axis=1)], axis=-1),
            members=listened.log_probs,
            words=(tokens, vectors),
            queries=tf.stack([phrases, focus], axis=1),
        )


def _weighed(terms: Any, weights: Any) -> Any:
    return tf.reduce_sum(terms * tf.constant(weights, tf.float32), axis=-1)


PAIRS_AT_ONCE = 1_024
"""Of phrase and box."""
TOKENS = tf.TensorSpec([None, None], tf.int32)


def traced_listener(listener: Listener, whitening: Whitening) -> Any:
    """From a scene, tokens [T, L] and their text vectors [T, L, D] to a `ListenerOutput` whose axes begin [T, E]."""
    members = listener.settings.members
    specs = ListenerOutput(*(tf.TensorSpec([None, members, *rest]) for rest in ([None], [], [None])))

    def listen(scene: dict[str, Any], tokens: Any, vectors: Any) -> ListenerOutput:
        photo = {name: scene[name][None] for name in ("boxes", *SCENE_INPUTS)}

        def some(rows: slice) -> Any:
            listened = listener(photo | phrase_inputs(whitening, scene, tokens[rows], vectors[rows]))
            return tf.nest.map_structure(lambda part: tf.transpose(part, [1, 0, 2][: len(part.shape)]), listened)

        return in_chunks(some, tf.shape(tokens)[0], PAIRS_AT_ONCE // tf.shape(scene["boxes"])[0], specs)

    return tf.function(
        listen, [scene_spec(whitening), TOKENS, tf.TensorSpec([None, None, whitening.width])], autograph=False
    )


def speaker_inputs(speaker: ContextSpeaker, scene: dict[str, Any]) -> Any:
    """What the speaker needs of each box, [N, ...]."""
    aspects = aspects_of(scene["views"], scene["boxes"], scene["affinity"])
    places = places_of(scene["boxes"], scene["aspect"], scene["affinity"])
    return speaker.encode(aspects[None], scene["colours"][None], places[None])[0]


def speaker_log_probs(speaker: ContextSpeaker, scene: dict[str, Any], tokens: Any) -> Any:
    """log p(S|R,I) [T, N] for words [T, L], which are followed by PAD and have no END."""
    visual = speaker_inputs(speaker, scene)
    lengths = tf.math.count_nonzero(tokens != PAD, axis=1, dtype=tf.int32)
    ended = tf.pad(tokens, [[0, 0], [0, 1]]) + END * tf.one_hot(lengths, tf.shape(tokens)[1] + 1, dtype=tf.int32)
    return in_chunks(
        lambda rows: speaker.log_probs(visual[None], ended[rows]),
        tf.shape(tokens)[0],
        PAIRS_AT_ONCE // tf.shape(visual)[0],
        tf.TensorSpec([None, None]),
    )


def pooled(log_probs: Any) -> Any:
    """Several members' [T, E, N] as one opinion, [T, N]."""
    return tf.nn.log_softmax(tf.reduce_mean(log_probs, axis=1))
