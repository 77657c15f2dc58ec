"""Each trainable model with a fixed batch and fixed weights, the same on any backend. It needs no TensorFlow."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import keras
import numpy as np

from deixis.data.language.words import Concept
from deixis.models.caption.constrained.decoder import Decoder
from deixis.models.caption.dcc.model import Captioner, LanguageModel, LexicalClassifier, concept_loss
from deixis.models.layers import sentence_log_probs
from deixis.models.refexp.listeners.listener import Listener, listener_loss
from deixis.models.refexp.listeners.settings import COLOUR_SIZE, ContextSpeakerSettings, ListenerSettings
from deixis.models.refexp.listeners.speaker import ASPECTS, PLACE_SIZE, ContextSpeaker
from deixis.models.refexp.listeners.whitening import COMPONENTS, VIEW_COUNT, Whitening
from deixis.models.refexp.mmi.settings import LossSettings, SpeakerSettings
from deixis.models.refexp.mmi.speaker import LOCATION_SIZE, Speaker, speaker_loss
from deixis.models.token_ids import END, SPECIAL_TOKENS
from deixis.models.training.objective import Loss

SOFTMAX_MMI = LossSettings(name="softmax")
REGIONS = 1 + SOFTMAX_MMI.negative_count


@dataclass(frozen=True)
class Sizes:
    """By default the papers', and the recipes' for the models that neither paper has."""

    features: int = 4_096
    last_layer: int = 1_000
    speaker_width: int = 1_024
    speaker_batch: int = 16
    language_width: int = 512
    caption_batch: int = 100
    concepts: int = 471
    words: int = 4_000
    length: int = 10
    siglip: int = 768
    head_width: int = 128


SIZES = {"paper": Sizes(), "tiny": Sizes(24, 12, 16, 5, 16, 5, 7, 20, 4, 64, 8)}


class Step(NamedTuple):
    model: keras.Model
    loss: Loss
    batch: dict[str, np.ndarray]


class Steps:
    """Dropout is off, since backends draw different masks."""

    NAMES = ("speaker", "classifier", "language_model", "captioner", "listener", "context_speaker", "decoder")

    def __init__(self, sizes: Sizes) -> None:
        self._sizes = sizes
        self._random = np.random.default_rng(0)
        self._words = [f"word{number}" for number in range(sizes.words)]
        self._concepts = list(map(Concept, self._words[: sizes.concepts]))
        self._tokens = len(SPECIAL_TOKENS) + sizes.words

    def build(self, name: str) -> Step:
        self._random = np.random.default_rng(0)
        step: Step = getattr(self, f"_{name}")()
        for weight in step.model.weights:
            if weight.trainable or not np.any(weight.numpy()):
                weight.assign(self._normal(*weight.shape) * (weight.shape[-2] ** -0.5 if weight.ndim > 1 else 0.1))
        return step

    def _speaker(self) -> Step:
        sizes, rows = self._sizes, self._sizes.speaker_batch
        settings = SpeakerSettings(embedding_size=sizes.speaker_width, hidden_size=sizes.speaker_width, dropout=0)
        batch = {
            "photo": self._normal(rows, sizes.features),
            "regions": self._normal(rows, REGIONS, sizes.features),
            "locations": self._normal(rows, REGIONS, LOCATION_SIZE),
        }
        return self._speaking(Speaker(settings, self._tokens, sizes.features, sizes.last_layer), batch)

    def _context_speaker(self) -> Step:
        sizes, rows = self._sizes, self._sizes.speaker_batch
        whitening = Whitening(self._words, self._normal(sizes.words, sizes.siglip) * sizes.siglip**-0.5, kinds=())
        batch = {
            "aspects": self._normal(rows, REGIONS, ASPECTS, sizes.siglip),
            "colours": self._normal(rows, REGIONS, COLOUR_SIZE),
            "places": self._normal(rows, REGIONS, PLACE_SIZE),
        }
        return self._speaking(
            ContextSpeaker(ContextSpeakerSettings(width=sizes.head_width, dropout=0), whitening), batch
        )

    def _listener(self) -> Step:
        sizes, rows = self._sizes, self._sizes.speaker_batch
        model = Listener(ListenerSettings(width=sizes.head_width // 2, dropout=0), self._tokens)
        batch = {
            "tokens": self._sentences(rows),
            "codes": self._normal(rows, sizes.length, COMPONENTS),
            "similarities": self._normal(rows, sizes.length, REGIONS, VIEW_COUNT),
            "boxes": 0.1 + 0.4 * self._shares(rows, REGIONS, 4),
            "aspect": 1 + self._shares(rows),
            "looks": self._normal(rows, REGIONS, COMPONENTS),
            "colours": self._normal(rows, REGIONS, COLOUR_SIZE),
            "affinity": self._shares(rows, REGIONS, REGIONS),
            "target": np.arange(rows, dtype=np.int32) % REGIONS - 1,
        }
        return Step(model, lambda x, training: listener_loss(model(x, training=training), x["target"]), batch)

    def _classifier(self) -> Step:
        sizes, rows = self._sizes, self._sizes.caption_batch
        model = LexicalClassifier(sizes.features, sizes.concepts)
        batch = {
            "inputs": self._normal(rows, sizes.features),
            "labels": self._shares(rows, sizes.concepts).round(),
            "is_known": self._shares(rows, sizes.concepts) > 0.2,
        }

        def loss(x: Any, training: bool) -> Any:
            return concept_loss(model(x["inputs"], training=training), x["labels"], x["is_known"])

        return Step(model, loss, batch)

    def _language_model(self) -> Step:
        return self._captioning(LanguageModel(self._tokens, self._sizes.language_width), {}, lambda x: x["tokens"])

    def _captioner(self) -> Step:
        sizes = self._sizes
        model = Captioner(self._words, self._concepts, sizes.features, sizes.language_width)
        return self._captioning(model, {"features": self._normal(sizes.caption_batch, sizes.features)})

    def _decoder(self) -> Step:
        sizes, rows = self._sizes, self._sizes.caption_batch
        batch = {"chances": self._shares(rows, sizes.concepts), "is_synthetic": self._shares(rows).round()}
        return self._captioning(Decoder(self._words, self._concepts, 2 * sizes.head_width), batch)

    def _speaking(self, model: keras.Model, batch: dict[str, np.ndarray]) -> Step:
        def loss(x: Any, training: bool) -> Any:
            return speaker_loss(model(x, training=training), x["is_real"], x["tokens"], SOFTMAX_MMI)

        rows = self._sizes.speaker_batch
        return Step(model, loss, batch | {"tokens": self._sentences(rows), "is_real": np.ones((rows, REGIONS), bool)})

    def _captioning(self, model: keras.Model, batch: dict[str, Any], given: Callable[[Any], Any] = dict) -> Step:
        def loss(x: Any, training: bool) -> Any:
            return -sentence_log_probs(x["tokens"], model(given(x), training=training))

        return Step(model, loss, batch | {"tokens": self._sentences(self._sizes.caption_batch)})

    def _sentences(self, rows: int) -> np.ndarray:
        tokens = self._random.integers(len(SPECIAL_TOKENS), self._tokens, (rows, self._sizes.length), np.int32)
        tokens[:, -1] = END
        return tokens

    def _normal(self, *shape: int) -> np.ndarray:
        return self._random.standard_normal(shape, np.float32)

    def _shares(self, *shape: int) -> np.ndarray:
        return self._random.random(shape, np.float32)
