"""The lexical classifier, the language model and the caption model that joins them (sections 3.1 to 3.3)."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import ops

from deixis.core.files import read_stored, write_stored
from deixis.data.language.words import Concept
from deixis.models.layers import dense, embedding, lstm, lstm_weights, previous_tokens
from deixis.models.token_ids import SPECIAL_TOKENS
from deixis.models.weights import load_weights, save_weights


class LexicalClassifier(keras.Model):
    """Says which concepts a photo shows, from a CNN's features (section 3.1)."""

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


class LanguageModel(keras.Model):
    """`next_word` holds W_L and b of equation 1. Its input, f_L, joins the embedded word and the LSTM's output."""

    def __init__(self, vocabulary_size: int, width: int, dropout: float = 0.0) -> None:
        super().__init__(name="language_model")
        self.width = width
        self.embedding = embedding(vocabulary_size, width)
        self.word_gates = dense(width, 4 * width, use_bias=False)
        self.lstm = lstm(width)
        self.dropout = keras.layers.Dropout(dropout)
        self.next_word = dense(2 * width, vocabulary_size)
        self.built = True

    def call(self, tokens: Any, training: bool = False) -> Any:
        """[B, L] to each token's logits given those before it, [B, L, V]."""
        embedded = self.embedding(previous_tokens(tokens))
        features = ops.concatenate([embedded, self.lstm(self.word_gates(embedded))], axis=-1)
        return self.next_word(self.dropout(features, training=training))

    def step(self, token: Any, state: list[Any]) -> tuple[Any, list[Any]]:
        """The last token [K] to the next one's logits [K, V]."""
        embedded = self.embedding(token)
        hidden, state = self.lstm.cell(self.word_gates(embedded), state)
        return self.next_word(ops.concatenate([embedded, hidden], axis=-1)), state

    def named_weights(self) -> dict[str, keras.Variable]:
        return {**lstm_weights(self), "language_kernel": self.next_word.kernel, "word_bias": self.next_word.bias}


CLASSIFIER_WEIGHTS = "classifier.safetensors"
LANGUAGE_WEIGHTS = "language_model.safetensors"


class Captioner(keras.Model):
    """Equation 1: softmax(f_I W_I + f_L W_L + b)."""

    def __init__(
        self, words: Sequence[str], concepts: Sequence[Concept], feature_size: int, width: int, dropout: float = 0.0
    ) -> None:
        super().__init__(name="captioner")
        self.words, self.concepts, self.feature_size = tuple(words), tuple(concepts), feature_size
        tokens = len(SPECIAL_TOKENS) + len(words)
        self.classifier = LexicalClassifier(feature_size, len(concepts))
        self.language = LanguageModel(tokens, width, dropout)
        self.image_words = dense(len(concepts), tokens, use_bias=False, kernel_initializer="zeros")
        self.concept_boost = self.add_weight(shape=(len(concepts),), initializer="zeros", trainable=False)
        self.built = True

    def call(self, batch: dict[str, Any], training: bool = False) -> Any:
        """`features` [B, D] and `tokens` [B, L] to logits [B, L, V]."""
        from_image = self.image_words(self.encode(batch["features"]))
        return from_image[:, None] + self.language(batch["tokens"], training=training)

    def encode(self, features: Any) -> Any:
        """f_I: [B, D] to each concept's probability [B, C]."""
        return ops.sigmoid(self.classifier(features, training=False) + self.concept_boost)

    def write(self, folder: Path) -> None:
        sizes = {"feature_size": self.feature_size, "width": self.language.width}
        write_stored(folder / "captioner.json", {"words": self.words, "concepts": [*map(vars, self.concepts)], **sizes})
        for name, weights in self._weights_by_file().items():
            save_weights(weights, folder / name)

    @classmethod
    def read(cls, folder: Path) -> "Captioner":
        stored = read_stored(folder / "captioner.json")
        concepts = list(map(Concept.from_json, stored["concepts"]))
        captioner = cls(stored["words"], concepts, stored["feature_size"], stored["width"])
        for name, weights in captioner._weights_by_file().items():
            load_weights(weights, folder / name)
        return captioner

    def multimodal_weights(self) -> dict[str, keras.Variable]:
        return {"image_kernel": self.image_words.kernel, "concept_boost": self.concept_boost}

    def _weights_by_file(self) -> dict[str, dict[str, keras.Variable]]:
        return {
            CLASSIFIER_WEIGHTS: self.classifier.named_weights(),
            LANGUAGE_WEIGHTS: self.language.named_weights(),
            "multimodal.safetensors": self.multimodal_weights(),
        }
