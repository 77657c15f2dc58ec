"""The lexical classifier (section 3.1): from CNN features to each concept's probability."""

from collections.abc import Iterable
from typing import Any

import keras
import numpy as np
from keras import ops

from deixis.models.layers import dense


class LexicalClassifier(keras.Model):
    def __init__(self, feature_size: int, concepts: int, dropout: float = 0.0) -> None:
        super().__init__(name="lexical_classifier")
        self.feature_mean = self.add_weight(shape=(feature_size,), initializer="zeros", trainable=False)
        self.feature_scale = self.add_weight(shape=(feature_size,), initializer="ones", trainable=False)
        self.dropout = keras.layers.Dropout(dropout)
        self.logits = dense(feature_size, concepts, kernel_initializer="zeros")
        self.built = True

    def call(self, features: Any, training: bool = False) -> Any:
        """[B, D] to logits [B, C]."""
        return self.logits(self.dropout((features - self.feature_mean) * self.feature_scale, training=training))

    def start_at_base_rates(self, batches: Iterable[dict[str, Any]]) -> None:
        """Sets each untrained concept's bias to its log-odds, which gradient steps would be slow to reach."""
        shown = known = np.zeros(self.logits.units)
        for batch in batches:
            shown, known = shown + np.sum(batch["labels"], axis=0), known + np.sum(batch["is_known"], axis=0)
        bias = self.logits.bias.numpy()
        self.logits.bias.assign(np.where(bias == 0, np.log((shown + 1) / (known - shown + 1)), bias))

    def named_weights(self) -> dict[str, keras.Variable]:
        return {
            "feature_mean": self.feature_mean,
            "feature_scale": self.feature_scale,
            "concept_kernel": self.logits.kernel,
            "concept_bias": self.logits.bias,
        }


class PixelClassifier(keras.Model):
    """The classifier on top of its CNN, so that both are trained."""

    def __init__(self, network: keras.Model, classifier: LexicalClassifier) -> None:
        super().__init__(name="pixel_classifier")
        self.network = network
        self.classifier = classifier
        self.built = True

    def call(self, crops: Any, training: bool = False) -> Any:
        # Batch normalisation keeps ImageNet's statistics, which small batches would only make noisier.
        return self.classifier(self.network(crops, training=False), training=training)

    def named_weights(self) -> dict[str, keras.Variable]:
        return self.classifier.named_weights()


def concept_loss(logits: Any, labels: Any, is_known: Any) -> Any:
    """Sigmoid cross-entropy [B], summed over the concepts whose label is known."""
    return ops.sum(ops.where(is_known, ops.binary_crossentropy(labels, logits, from_logits=True), 0.0), axis=1)
