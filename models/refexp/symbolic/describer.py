"""Among the true phrases for a box, the plainest that the parser and executor resolve to it (after Mao et al. 2016)."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from deixis.models.refexp.symbolic.english import ORDINALS
from deixis.models.refexp.symbolic.executor import Answer
from deixis.models.refexp.symbolic.geometry import Scene, distances

ENOUGH_CLARITY = 0.85
CLEAR_LEAD = 0.25
"""By how much of their side an extreme box must lead the next."""
CLEAR_RATIO = 1.4
"""Between the areas of the largest and the next, and between the distances of the closest and the next."""

_SIDES = ("left", "right", "top", "bottom")
_EXTREMES = ("leftmost", "rightmost", "topmost", "lowest")


class Describer:
    def __init__(
        self, nouns: Sequence[str], covered: Sequence[frozenset[int]], listen: Callable[[Any, Scene], Answer]
    ) -> None:
        """Each class has a noun, which covers some classes. `listen` answers one text."""
        self._nouns = tf.constant(nouns)
        self._covers = tf.constant([[index in classes for index in range(len(nouns))] for classes in covered])
        self._listen = listen

    def describe(self, scene: Scene, target: Any) -> dict[str, Any]:
        """For one box: `texts`, `log_probs` and `clarity` [], and `checks` [N]."""
        texts = self._true_phrases(scene, target)

        def listen(at: Any, best: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
            answer = self._listen(texts[at], scene)
            heard = {
                "texts": texts[at],
                "log_probs": tf.math.log(tf.maximum(answer.fits[target], 1e-9)),
                "clarity": answer.scores[target],
                "checks": tf.ensure_shape(answer.scores, [None]),
            }
            is_better = heard["clarity"] > best["clarity"] + 0.05  # A little clarity isn't worth a clumsier phrase.
            return at + 1, {name: tf.where(is_better, heard[name], best[name]) for name in best}

        nothing = {"texts": "", "log_probs": 0.0, "clarity": -1.0, "checks": tf.zeros_like(scene.presence)}
        return tf.while_loop(
            lambda at, best: (at < tf.size(texts)) & (best["clarity"] < ENOUGH_CLARITY), listen, (0, nothing)
        )[1]

    def _true_phrases(self, scene: Scene, target: Any) -> Any:
        """One or more, plainest first. With each box in its likeliest class, each is true of this box alone."""
        labels = tf.argmax(scene.class_probs, axis=1)
        nouns, is_namesake = tf.gather(self._nouns, labels), tf.gather(tf.gather(self._covers, labels), labels, axis=1)
        noun, indices, sides = nouns[target], tf.range(tf.size(labels)), scene.sides
        is_rival = is_namesake[target] & (indices != target)
        rivals = tf.math.count_nonzero(is_rival, dtype=tf.int32)

        def beats_all(is_beaten: Any) -> Any:
            return tf.reduce_all(is_beaten | ~is_rival, axis=-1)

        x, y = tf.unstack(scene.centres, axis=1)
        leads = tf.stack([x, -x, y, -y])
        leads -= leads[:, target, None]
        is_before = is_rival & ((leads < 0) | ((leads == 0) & (indices < target)))
        ranks = tf.math.count_nonzero(is_before, axis=1, dtype=tf.int32)
        margins = CLEAR_LEAD * (sides + sides[target]) / 2
        extremes = tf.constant([f"the {word} " for word in _EXTREMES]) + noun
        ordinals = "the " + tf.gather(ORDINALS, ranks) + " " + noun + [f" from the {side}" for side in _SIDES]
        ordinals = tf.where(ranks == 0, extremes, ordinals)
        # The nearer end of each axis, and the nearer of those first.
        ends = tf.argmin(tf.reshape(ranks, [2, 2]), axis=1, output_type=tf.int32) + [0, 2]  # noqa: RUF005
        ends = tf.where(ranks[ends[0]] <= ranks[ends[1]], ends, ends[::-1])

        ratios = (sides[target] / sides) ** 2
        sizes = tf.where(rivals == 1, ["the larger ", "the smaller "], ["the largest ", "the smallest "]) + noun

        apart = distances(scene)[0]
        is_lone = tf.math.count_nonzero(is_namesake, axis=1) == 1
        is_landmark = is_lone & ~is_namesake[target] & beats_all(apart > CLEAR_RATIO * apart[:, target, None])
        landmark = tf.argmin(tf.where(is_landmark, apart[target], float("inf")), output_type=tf.int32)
        is_beside = apart[target, landmark] < sides[target] + sides[landmark]
        link = tf.where(is_beside, " next to the ", " closest to the ")

        candidates = [
            (extremes, beats_all(leads > margins)),
            (sizes, beats_all(tf.stack([ratios, 1 / ratios]) > CLEAR_RATIO)),
            (["the " + noun + link + nouns[landmark]], [tf.reduce_any(is_landmark)]),
            (tf.gather(ordinals, ends), [True, True]),
        ]
        texts, is_true = (tf.concat(list(column), axis=0) for column in zip(*candidates, strict=True))
        return tf.cond(rivals == 0, lambda: ("the " + noun)[None], lambda: tf.boolean_mask(texts, is_true))
