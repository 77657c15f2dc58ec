"""The tagger's network, and the features of each word that it reads."""

import functools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
from keras import ops

from deixis.core.files import read_stored, write_stored
from deixis.models.refexp.symbolic.english import WORDS
from deixis.models.refexp.tagger.english import parts_of_speech
from deixis.models.refexp.tagger.labels import HEADS, ROLES
from deixis.models.weights import load_weights, save_weights

SHIPPED = Path(__file__).with_name("trained")
WIDTH = 96
LAYERS = 2
ENDINGS = (".*'s", ".*[^su']s", ".*ing", ".*ed", ".*est", ".*er", ".*ly", ".*most")
"""A word matches one of these at most."""


class WordFeatures:
    """Three numbers for a word, 0 where it is unknown: its id, its part of speech and its tag in the grammar of rules.

    Only the words that give a phrase its structure have ids, so any noun is read as well as those in training.
    """

    def __init__(self, words: Sequence[str], kinds: Sequence[str], tags: Sequence[str]) -> None:
        self.values = {"words": list(words), "kinds": list(kinds), "tags": list(tags)}
        self.sizes = [*(len(each) + 1 for each in self.values.values()), len(ENDINGS) + 1]

    @staticmethod
    def grammar_tags() -> dict[str, str]:
        return {word: re.sub(r"\d+", "", tag) for word, tag in WORDS.items() if " " not in word}

    @functools.cached_property
    def table(self) -> dict[str, tuple[int, ...]]:
        """Those three for every word that has any."""
        numbers = [{value: index for index, value in enumerate(each, 1)} for each in self.values.values()]
        sources = [{word: word for word in self.values["words"]}, parts_of_speech(), self.grammar_tags()]
        return {
            word: tuple(known.get(source.get(word, "?"), 0) for known, source in zip(numbers, sources, strict=True))
            for word in sorted(set().union(*sources))
        }

    def of(self, word: str) -> tuple[int, ...]:
        """With a fourth, its ending."""
        ending = next((index for index, pattern in enumerate(ENDINGS, 1) if re.fullmatch(pattern, word)), 0)
        return *(self.table.get(word) or self.table.get(word.removesuffix("'s"), (0, 0, 0))), ending


class TaggerNetwork(keras.Model):
    """Bidirectional GRUs. Each head attends to the words by itself."""

    def __init__(self, features: WordFeatures) -> None:
        super().__init__(name="tagger")
        self.features = features
        self._offsets = [sum(features.sizes[:index]) for index in range(len(features.sizes))]
        self.embedding = keras.layers.Embedding(sum(features.sizes), WIDTH, keras.initializers.RandomNormal(0, 0.3))
        self.recurrent = [
            keras.layers.Bidirectional(keras.layers.GRU(WIDTH, return_sequences=True, use_cudnn=False))
            for _ in range(LAYERS)
        ]
        self.roles = keras.layers.Dense(len(ROLES))
        self.attention = keras.layers.Dense(len(HEADS))
        self.heads = [keras.layers.Dense(len(values)) for values in HEADS.values()]
        self.embedding.build()
        for index, layer in enumerate(self.recurrent):
            layer.build((None, None, 2 * WIDTH if index else WIDTH))
        for layer in (self.roles, self.attention, *self.heads):
            layer.build((None, 2 * WIDTH))
        self.built = True

    def call(self, features: Any) -> tuple[Any, list[Any]]:
        """From [B, L, 4], with no padding, to the logits of roles [B, L, R] and of each head's values [B, V]."""
        states = ops.sum(self.embedding(features + ops.convert_to_tensor(self._offsets, "int32")), axis=2)
        for index, layer in enumerate(self.recurrent):
            states = layer(states) + states if index else layer(states)
        pooled = ops.einsum("blh,bld->hbd", ops.softmax(self.attention(states), axis=1), states)
        return self.roles(states), [head(pooled[index]) for index, head in enumerate(self.heads)]

    def named_weights(self) -> dict[str, keras.Variable]:
        return {str(index): weight for index, weight in enumerate(self.trainable_weights)}

    def write(self, folder: Path) -> None:
        write_stored(folder / "tagger.json", self.features.values)
        save_weights(self.named_weights(), folder / "tagger.safetensors", "float16")

    @classmethod
    def read(cls, folder: Path = SHIPPED) -> "TaggerNetwork":
        network = cls(WordFeatures(**read_stored(folder / "tagger.json")))
        load_weights(network.named_weights(), folder / "tagger.safetensors")
        return network
