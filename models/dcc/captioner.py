"""The caption model (section 3.3), and its form on disk."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
from keras import ops

from deixis.formats.concepts import Concept
from deixis.formats.files import read_stored, write_stored
from deixis.models.dcc.classifier import LexicalClassifier
from deixis.models.dcc.language_model import LanguageModel
from deixis.models.layers import dense
from deixis.models.token_ids import SPECIAL_TOKENS
from deixis.models.weights import load_weights, save_weights

CLASSIFIER_WEIGHTS = "classifier.safetensors"
LANGUAGE_WEIGHTS = "language_model.safetensors"


class Captioner(keras.Model):
    """Equation 1: softmax(f_I W_I + f_L W_L + b)."""

    def __init__(
        self,
        words: Sequence[str],
        concepts: Sequence[Concept],
        feature_size: int,
        width: int,
        dropout: float = 0.0,
    ) -> None:
        super().__init__(name="captioner")
        self._stored = _Description(tuple(words), tuple(concepts), feature_size, width)
        tokens = len(SPECIAL_TOKENS) + len(words)
        self.classifier = LexicalClassifier(feature_size, len(concepts))
        self.language = LanguageModel(tokens, width, dropout)
        self.image_words = dense(len(concepts), tokens, use_bias=False, kernel_initializer="zeros")
        self.concept_boost = self.add_weight(shape=(len(concepts),), initializer="zeros", trainable=False)
        self.built = True

    @property
    def words(self) -> tuple[str, ...]:
        return self._stored.words

    @property
    def concepts(self) -> tuple[Concept, ...]:
        return self._stored.concepts

    @property
    def feature_size(self) -> int:
        return self._stored.feature_size

    def call(self, batch: dict[str, Any], training: bool = False) -> Any:
        """`features` [B, D] and `tokens` [B, L] to logits [B, L, V]."""
        from_image = self.image_words(self.see(batch["features"]))
        return from_image[:, None] + self.language(batch["tokens"], training=training)

    def see(self, features: Any) -> Any:
        """f_I: [B, D] to each concept's probability [B, C]."""
        return ops.sigmoid(self.classifier(features, training=False) + self.concept_boost)

    def write(self, folder: Path) -> None:
        write_stored(folder / "captioner.json", dataclasses.asdict(self._stored))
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


@dataclasses.dataclass(frozen=True)
class _Description:
    words: tuple[str, ...]
    concepts: tuple[Concept, ...]
    feature_size: int
    width: int
