"""Linear probes on a scene's frozen features, for each box's class and for its colour."""

from typing import Any

import numpy as np
import tensorflow as tf

from deixis.models.refexp.compositional.looks import PARTS
from deixis.models.refexp.pragmatic.settings import COLOUR_SIZE
from deixis.models.refexp.pragmatic.whitening import VIEW_COUNT, Whitening

SHARPNESS = 2.0
"""From a name's similarity with a box, which has unit variance, to its logit among other names."""


def class_features(whitening: Whitening, scene: dict[str, Any]) -> Any:
    """[N, D + 3]. A name's `class_prior` gives its zero-shot logit from them."""
    extents = tf.math.log(tf.maximum(scene["boxes"][:, 2:], 1e-3)) + 2
    looks = scene["views"][:, 0] * whitening.scale / np.float32(whitening.width**0.5)
    return tf.concat([looks, extents, tf.ones_like(extents[:, :1])], axis=1)


def class_prior(whitening: Whitening, vectors: np.ndarray) -> np.ndarray:
    """[D + 3, C], from the classes' text vectors [C, D]."""
    weights = SHARPNESS * whitening.width**0.5 * (vectors - whitening.word_mean.numpy())
    return np.pad(weights.T, [(0, 3), (0, 0)])


def colour_features(whitening: Whitening, scene: dict[str, Any], vectors: Any, part: Any) -> Any:
    """[N, F], from the colours' text `vectors`. The top and the bottom of a box have weights of their own too."""
    similarities = tf.tensordot(scene["views"], whitening.centre_texts(tf.convert_to_tensor(vectors)), [[2], [1]])
    similarities -= tf.reduce_mean(similarities, axis=2, keepdims=True)
    similarities = tf.reshape(similarities, [-1, similarities.shape[1] * similarities.shape[2]])
    features = tf.concat([scene["colours"], similarities, tf.ones_like(similarities[:, :1])], axis=1)
    return tf.concat([features, *(features * tf.cast(part == n + 1, tf.float32) for n in range(len(PARTS)))], axis=1)


def colour_evidence(whitening: Whitening, scene: dict[str, Any], vectors: Any, probe: Any) -> Any:
    """[1 + PARTS, N, colours]: the log of how much likelier each is to be said of a box, or of a part, than of any."""
    own, *extra = np.split(probe, 1 + len(PARTS))
    features = colour_features(whitening, scene, vectors, tf.constant(0))[:, : len(own)]
    logits = tf.stack([tf.matmul(features, np.float32(own + each)) for each in (0, *extra)])
    return tf.nn.log_softmax(logits) + np.float32(np.log(probe.shape[1]))


def colour_contrast(scene: dict[str, Any], probe: np.ndarray) -> Any:
    """[N, colours]: how much more a box's own pixels speak for each than its setting's do, in logits."""
    weights = probe[:COLOUR_SIZE].reshape(VIEW_COUNT, -1, probe.shape[1]).sum(axis=0)
    views = tf.split(scene["colours"], VIEW_COUNT, axis=1)
    return tf.matmul(views[0] - views[-1], np.float32(weights - weights.mean(axis=1, keepdims=True)))


def fit_probe(features: np.ndarray, targets: np.ndarray, prior: np.ndarray, penalty: float, offsets: Any = 0) -> Any:
    """Softmax regression to `targets` [N, C], drawn towards `prior` [F, C]. `offsets` [C] are added while fitting."""
    from scipy.optimize import minimize
    from scipy.special import log_softmax

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        drift = flat.reshape(prior.shape)
        log_probs = log_softmax(features @ (prior + drift).astype(np.float32) + offsets, axis=1)
        gradient = features.T @ (np.exp(log_probs) - targets).astype(np.float32) + 2 * penalty * drift
        return -np.sum(targets * log_probs, dtype=float) + penalty * np.sum(drift**2), gradient.ravel()

    fitted = minimize(loss, np.zeros(prior.size), jac=True, method="L-BFGS-B", options={"maxiter": 100})
    return prior + fitted.x.reshape(prior.shape)
