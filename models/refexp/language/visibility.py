"""Whether a photo could show what a word says: "rusty" but not "stolen". A small head over MiniLM's vector of it.

`deploy.parser.train_visibility` makes the weights.
"""

import functools
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from deixis.models.encoders.minilm import WIDTH, shared_minilm
from deixis.models.weights import NamedWeights, load_weights

WEIGHTS = Path(__file__).parent / "trained" / "visibility.safetensors"
_HIDDEN = 256


def word_vectors(words: Any) -> Any:
    """[L, D]. The frame makes MiniLM read a word such as "light" as said of a thing."""
    return shared_minilm().embed("the " + words + " one")


class Visibility:
    """An export must keep `layers`."""

    def __init__(self) -> None:
        self.head = keras.Sequential([keras.Input([WIDTH]), keras.layers.Dense(_HIDDEN, "relu"), keras.layers.Dense(1)])
        self.layers = [shared_minilm(), self.head]

    def is_visible(self, words: Any) -> Any:
        """From single lower-case words, string [L], to bool [L]. It leans towards true."""
        return self.head(word_vectors(words))[:, 0] > 0

    def named_weights(self) -> NamedWeights:
        return {str(index): weight for index, weight in enumerate(self.head.weights)}


@functools.cache
def shipped_visibility() -> Visibility:
    """One for the process, so that an export holds its weights once."""
    with tf.init_scope():
        visibility = Visibility()
        load_weights(visibility.named_weights(), WEIGHTS)
        return visibility
