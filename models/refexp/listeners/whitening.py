"""PCA whitening: the frozen step from the encoder's vectors to the few numbers that the heads learn from.

A head that is given 768 features of a box learns a thousand photos by heart. These get its similarity to each
word, which needs no training, and only its leading principal components.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from deixis.models.refexp.listeners.settings import COLOUR_SIZE, VIEWS
from deixis.models.token_ids import SPECIAL_TOKENS

COMPONENTS = 48
VIEW_COUNT = 1 + len(VIEWS)


class Whitening(keras.Layer):
    """The principal components of boxes' and words' vectors, fitted once on `train`."""

    def __init__(self, words: Sequence[str], vectors: Any, kinds: Sequence[str]) -> None:
        """The known words, their text vectors [V, D], and those of them that name a kind of object."""
        super().__init__(trainable=False)
        self.words = tuple(words)
        self.kinds = tuple(kinds)
        self.width = width = len(vectors[0])

        def zeros(*shape: int) -> keras.Variable:
            return self.add_weight(shape=shape, initializer="zeros", trainable=False)

        self.vectors = zeros(len(words), width)
        self.vectors.assign(np.array(vectors, np.float32))
        self.word_mean, self.word_basis = zeros(width), zeros(width, COMPONENTS)
        self.box_mean, self.box_basis = zeros(VIEW_COUNT, width), zeros(width, COMPONENTS)
        self.colour_mean, self.scale = zeros(COLOUR_SIZE), zeros(1)
        self.feature_size = VIEW_COUNT * width + COLOUR_SIZE
        self.built = True

    def fit(self, features: Iterable[np.ndarray]) -> None:
        """From the training boxes' features, [N, feature_size] a photo."""
        count, total, products = 0, np.zeros(self.feature_size), np.zeros((self.width, self.width))
        for some in features:
            whole = some[:, : self.width].astype(float)
            count, total, products = count + len(some), total + some.sum(axis=0), products + whole.T @ whole
        mean, words = total[:-COLOUR_SIZE].reshape(VIEW_COUNT, -1) / count, self.vectors.numpy()
        self.colour_mean.assign(total[-COLOUR_SIZE:] / count)
        box_covariance, word_covariance = products / count - np.outer(mean[0], mean[0]), np.cov(words.T, bias=True)
        self.box_mean.assign(mean)
        self.word_mean.assign(words.mean(axis=0))
        self.box_basis.assign(_whitening_basis(box_covariance))
        self.word_basis.assign(_whitening_basis(word_covariance))
        self.scale.assign([max(np.sum(box_covariance * word_covariance), 1e-8) ** -0.5])

    def views(self, features: Any) -> Any:
        """[N, feature_size] to how each view departs from the usual, [N, views, D]."""
        return ops.reshape(features[:, :-COLOUR_SIZE], (-1, VIEW_COUNT, self.width)) - self.box_mean

    def colours(self, features: Any) -> Any:
        """[N, 120], each of roughly unit variance."""
        return 8 * (features[:, -COLOUR_SIZE:] - self.colour_mean)

    def looks(self, views: Any) -> Any:
        """[N, 48], each of unit variance."""
        return ops.matmul(views[:, 0], self.box_basis)

    def affinity(self, views: Any) -> Any:
        """[N, N], from -1 to 1."""
        directions = ops.normalize(views[:, 0])
        return ops.matmul(directions, ops.transpose(directions))

    def centre_texts(self, vectors: Any) -> Any:
        """Texts' unit vectors [..., D] to those whose product with a view is a similarity of unit variance."""
        return (vectors - self.word_mean) * self.scale

    def codes(self, vectors: Any) -> Any:
        """Texts' unit vectors [..., D] to [..., 48]."""
        return ops.matmul(vectors - self.word_mean, self.word_basis)

    def token_vectors(self, tokens: Any) -> Any:
        """Known words' tokens [...] to their unit vectors [..., D]. Other tokens get any word's."""
        return ops.take(self.vectors, ops.maximum(tokens - len(SPECIAL_TOKENS), 0), axis=0)

    def centred_tokens(self) -> Any:
        """[tokens, D], with 0 for the special ones."""
        return ops.pad(self.centre_texts(self.vectors), [[len(SPECIAL_TOKENS), 0], [0, 0]])

    def named_weights(self) -> dict[str, keras.Variable]:
        names = ("word_mean", "word_basis", "box_mean", "box_basis", "colour_mean", "scale")
        return {name: getattr(self, name) for name in names}


def _whitening_basis(covariance: np.ndarray) -> np.ndarray:
    variances, directions = (part[..., ::-1][..., :COMPONENTS] for part in np.linalg.eigh(covariance))
    # With few words or boxes, the last components are noise, and mustn't be blown up.
    return directions / np.sqrt(np.maximum(variances, 0.01 * variances[0] + 1e-8))
