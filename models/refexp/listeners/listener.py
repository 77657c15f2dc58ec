"""p(R|S,I), learnt directly: small listeners that weigh a phrase's words and compare the boxes with each other."""

from typing import Any, NamedTuple

import keras
from keras import ops

from deixis.models.refexp.listeners.geometry import LAYOUT_SIZE, RELATION_SIZE, layout, relations
from deixis.models.refexp.listeners.settings import COLOUR_SIZE, ListenerSettings
from deixis.models.refexp.listeners.whitening import COMPONENTS, VIEW_COUNT
from deixis.models.token_ids import UNKNOWN
from deixis.models.training.precision import product

ROLES = 3
"""Soft choices of a phrase's words, each scored against the boxes apart: room for subject, attribute and landmark."""
GATES = 2
"""Kinds of other box that a box counts, and as many that it picks one of to stand by."""
EMBEDDING_GAIN = 8
"""Adam moves every weight equally fast, which is too slow for a word that is seen only now and then."""
_NEVER = -1e4


class ListenerOutput(NamedTuple):
    """What each of the E members makes of B phrases."""

    log_probs: Any
    """[E, B, N]."""
    presence: Any
    """[E, B]: the log-odds that any box fits."""
    focus: Any
    """[E, B, L]: from 0 to 1, how far each word speaks of the box itself."""


class Listener(keras.Model):
    """The members are independent, and are computed together along a leading axis because that is faster."""

    def __init__(self, settings: ListenerSettings, vocabulary_size: int) -> None:
        super().__init__(name="listener")
        self.settings = settings
        members, width = settings.members, settings.width
        self._dense: dict[str, _EnsembleDense] = {}

        def dense(name: str, inputs: int, outputs: int, gain: float = 1.0) -> None:
            self._dense[name] = _EnsembleDense(members, inputs, outputs, gain)

        # An unknown word has only its text vector, and a known one starts out so.
        self.embeddings = self.add_weight(shape=(members, vocabulary_size, width), initializer="zeros")
        dense("code", COMPONENTS, width, gain=0.5)
        dense("context", 5 * width, width)
        dense("read", width, width, gain=0.5)
        dense("roles", width, ROLES + 1)
        dense("query", ROLES * width, width)
        dense("wanted_looks", width, COMPONENTS, gain=0)
        dense("wanted_colours", width, COLOUR_SIZE, gain=0)
        evidence = (ROLES + 1) * VIEW_COUNT + 2
        dense("evidence", 2 * evidence, width, gain=0.5)
        dense("layout", LAYOUT_SIZE, width)
        for step in range(settings.rounds + 1):
            dense(f"steer_{step}", width, 2 * width, gain=0.5)
        for step in range(1, settings.rounds + 1):
            dense(f"gates_{step}", width, 2 * GATES)
            dense(f"compare_{step}", width + 2 * GATES * RELATION_SIZE, width)
        dense("verdict", width, 1, gain=0)
        dense("doubt", 2 * width + evidence, width)
        dense("presence", width, 1, gain=0)
        self.dropout = keras.layers.Dropout(settings.dropout)
        self.built = True

    def call(self, batch: dict[str, Any], training: bool = False) -> ListenerOutput:
        """`tokens` [B, L], `codes` [B, L, 48] and `similarities` [B, L, N, views] for the phrases.

        `boxes` [B, N, 4], `aspect` [B], `looks` [B, N, 48], `colours` [B, N, 120] and
        `affinity` [B, N, N] for their photos, where
        one row may stand for all. Boxes of no width are padding.
        """
        settings, dense = self.settings, self._dense
        is_box = batch["boxes"][..., 2:3] > 0
        query, word_weights = self._encode_phrase(batch["tokens"], batch["codes"], training)
        fits = ops.einsum("eblk,blnv->ebnkv", word_weights, batch["similarities"] * settings.similarity_gain)
        has_looks, has_colours = (
            gain * ops.sum(self.dropout(dense[f"wanted_{name}"](query), training=training) * batch[name], -1, True)
            for name, gain in (("looks", settings.looks_gain), ("colours", settings.colour_gain))
        )
        evidence = ops.concatenate([_flatten_pairs(fits), has_looks, has_colours], axis=-1)
        best = ops.max(ops.where(is_box, evidence, _NEVER), axis=2, keepdims=True)

        state = dense["evidence"](ops.concatenate([evidence, evidence - best], axis=-1))
        state = self._film(0, state + dense["layout"](layout(batch["boxes"], batch["aspect"])[None]), query)
        has_vision = float(settings.similarity_gain + settings.looks_gain + settings.colour_gain > 0)
        pairs = relations(batch["boxes"], batch["affinity"] * has_vision)
        for step in range(1, settings.rounds + 1):
            others = _aggregate_relations(dense[f"gates_{step}"](state), pairs, is_box)
            state += self._film(step, dense[f"compare_{step}"](ops.concatenate([state, others], axis=-1)), query)

        # The last two start at 0, so an untrained listener goes by the frozen similarity alone.
        logits = fits[..., -1, :1] + has_colours + dense["verdict"](state)
        log_probs = ops.log_softmax(ops.where(is_box, logits, _NEVER), axis=2)
        chosen = ops.sum(ops.stop_gradient(ops.exp(log_probs)) * state, axis=2, keepdims=True)
        presence = dense["presence"](ops.relu(dense["doubt"](ops.concatenate([chosen, query, best], axis=-1))))
        return ListenerOutput(log_probs[..., 0], presence[..., 0, 0], word_weights[..., -1])

    def named_weights(self) -> dict[str, keras.Variable]:
        parts = {
            f"{name}_{part}": getattr(dense, part)
            for name, dense in self._dense.items()
            for part in _EnsembleDense.PARTS
        }
        return {"embeddings": self.embeddings, **parts}

    def _encode_phrase(self, tokens: Any, codes: Any, training: bool) -> tuple[Any, Any]:
        """The phrase as one vector [E, B, 1, width], and each word's weight in each role and in the focus."""
        dense = self._dense
        is_word = ops.cast(tokens >= UNKNOWN, "float32")[..., None]
        words = EMBEDDING_GAIN * ops.take(self.embeddings, tokens, axis=1) + dense["code"](codes[None])
        words = self.dropout(words, training=training) * is_word
        words += dense["read"](ops.relu(dense["context"](_in_context(words))))
        roles, focus = ops.split(dense["roles"](words), [ROLES], axis=-1)
        roles = ops.softmax(ops.where(is_word > 0, roles, _NEVER), axis=2)
        by_role = _flatten_pairs(ops.einsum("eblk,ebld->ebkd", roles, words))[:, :, None]
        query = _rms_norm(dense["query"](self.dropout(by_role, training=training)))
        return query, ops.concatenate([roles, ops.sigmoid(focus)], axis=-1) * is_word

    def _film(self, step: int, state: Any, query: Any) -> Any:
        """The phrase scales and shifts each unit, so that "left" can turn a position into a score."""
        scale, shift = ops.split(self._dense[f"steer_{step}"](query), 2, axis=-1)
        return ops.relu(state * (0.5 + scale) + shift)


def listener_loss(listened: ListenerOutput, targets: Any) -> Any:
    """Losses [B]. A target of -1 is a phrase for something that isn't there."""
    is_present = ops.cast(targets >= 0, "float32")
    wrong_box = -ops.sum(listened.log_probs * ops.one_hot(targets, ops.shape(listened.log_probs)[2]), axis=-1)
    wrong_presence = ops.softplus(listened.presence * (1 - 2 * is_present))
    return ops.mean(wrong_box * is_present + wrong_presence, axis=0)


class _EnsembleDense(keras.Layer):
    """A dense layer for each member, from [E or 1, B, N, inputs] to [E, B, N, outputs]."""

    PARTS = ("kernel", "bias")

    def __init__(self, members: int, inputs: int, outputs: int, gain: float) -> None:
        super().__init__(name="bank")
        spread = keras.initializers.RandomNormal(stddev=gain * inputs**-0.5)
        self.kernel = self.add_weight(shape=(members, inputs, outputs), initializer=spread)
        self.bias = self.add_weight(shape=(members, 1, outputs), initializer="zeros")
        self.built = True

    def call(self, values: Any) -> Any:
        members, inputs, outputs = self.kernel.shape
        given, rows, columns, _ = ops.shape(values)
        flat = product(ops.reshape(values, (given, rows * columns, inputs)), self.kernel) + self.bias
        return ops.reshape(flat, (members, rows, columns, outputs))


def _in_context(words: Any) -> Any:
    """Each word [E, B, L, width] with its two neighbours, all that came before it, and all that come after."""
    members, phrases, length, width = ops.shape(words)
    places = ops.arange(length)
    ahead = ops.expand_dims(places - places[:, None], 1)
    in_window = ops.concatenate([ahead == 0, ahead == -1, ahead == 1, ahead < 0, ahead > 0], axis=1)
    shares = ops.convert_to_tensor([[1.0], [1.0], [1.0], [0.5], [0.5]])
    window = ops.reshape(ops.cast(in_window, "float32") * shares, (5 * length, length))
    return ops.reshape(ops.matmul(window, words), (members, phrases, length, 5 * width))


def _aggregate_relations(logits: Any, pairs: Any, is_box: Any) -> Any:
    """Sums each box's relations [B, N, N, R] to the others, weighted by their gates' `logits` [E, B, N, gates]."""
    counted, picked = ops.split(ops.where(is_box, logits, _NEVER), 2, axis=-1)
    gates = ops.concatenate([ops.sigmoid(counted), ops.softmax(picked, axis=2)], axis=-1)
    members, phrases, boxes, count = ops.shape(gates)
    by_other = ops.reshape(ops.swapaxes(pairs, 2, 3), (ops.shape(pairs)[0], boxes * RELATION_SIZE, boxes))
    sums = ops.reshape(ops.matmul(by_other[None], gates), (members, phrases, boxes, RELATION_SIZE * count))
    return sums / (1 + ops.abs(sums) / 2)  # A crowd mustn't swamp the difference between none and one.


def _rms_norm(values: Any) -> Any:
    return values * ops.rsqrt(ops.mean(ops.square(values), axis=-1, keepdims=True) + 0.01)


def _flatten_pairs(values: Any) -> Any:
    return ops.reshape(values, (*ops.shape(values)[:-2], values.shape[-2] * values.shape[-1]))
