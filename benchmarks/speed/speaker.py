"""The speaker of Mao et al. at the paper's sizes, beside the replicated network. Their answers must agree."""

from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from benchmarks.speed.replicated_speaker import ReplicatedSpeaker
from benchmarks.speed.timing import Line, faster, medians
from benchmarks.training_steps import SOFTMAX_MMI, Sizes, Steps
from deixis.models.refexp.mmi.grounder import MmiGrounder
from deixis.models.refexp.mmi.speaker import Speaker, locate_in_photo, speaker_loss
from deixis.models.settings import SearchSettings, TrainingSettings
from deixis.models.stutter import no_stutter
from deixis.models.token_ids import END
from deixis.models.training.objective import Objective, make_optimizer

MEAN_WORDS = 8.43
"""Of G-Ref's sentences."""
BOXES = SENTENCES = 10
SIZES = Sizes()
WORDS = [f"word{number}" for number in range(SIZES.words)]
SEARCH, RULE = SearchSettings(beam_width=3), no_stutter(WORDS)


def lines() -> Iterator[Line]:
    speaker, _, batch = Steps(SIZES).build("speaker")
    for mean in (speaker.feature_mean, speaker.location_mean):  # The paper doesn't standardise.
        mean.assign(0 * mean)
    yield _training(speaker, batch)
    yield _Photo(speaker).ranking()
    _end_after(speaker, round(MEAN_WORDS))
    yield _Photo(speaker).describing()


def _compared(work: str, ours: Callable[[], Any], theirs: Callable[[], Any], times: float) -> Line:
    np.testing.assert_allclose([ours(), ours()], [theirs(), theirs()], rtol=1e-3)
    return faster(work, *medians(ours, theirs, rounds=21), times=times)


def _training(speaker: Speaker, batch: dict[str, np.ndarray]) -> Line:
    """The sentences have one length, as nearly all of a training batch's do."""

    def step(model: keras.Model) -> Callable[[], float]:
        def loss(x: Any, training: bool) -> Any:
            return speaker_loss(model(x, training=training), x["is_real"], x["tokens"], SOFTMAX_MMI)

        objective = Objective(model, loss)
        objective.compile(make_optimizer(TrainingSettings(optimizer="sgd", learning_rate=0.01), 100), jit_compile=False)
        return lambda: float(objective.train_on_batch(batch))

    return _compared("a softmax-MMI training step", step(speaker), step(ReplicatedSpeaker(speaker)), times=2.5)


class _Photo:
    """Both networks start from the CNN's features."""

    def __init__(self, speaker: Speaker) -> None:
        self._random = random = np.random.default_rng(0)
        self._grounder = MmiGrounder(speaker, WORDS, SEARCH)
        self._replicated = replicated = ReplicatedSpeaker(speaker)
        self._features = features = random.standard_normal((1 + BOXES, SIZES.features), np.float32)
        boxes, size = 200 * random.random((BOXES, 4), np.float32), np.array([640, 480], np.float32)
        self._encode = lambda: self._grounder.encode(features[0], features[1:], boxes, size)
        self._see_replicated = tf.function(
            lambda features: replicated.encode(features[:1], features[None, 1:], locate_in_photo(boxes, size)[None])
        )

    def ranking(self) -> Line:
        """No two sentences begin alike, which would favour ours."""
        lengths = self._random.poisson(MEAN_WORDS, SENTENCES)
        texts = tf.constant([" ".join(self._random.choice(WORDS, length)) for length in lengths])
        tokens = self._grounder.lexicon.encode(texts)

        @tf.function
        def replicated(features: Any, tokens: Any) -> Any:
            return self._replicated.log_probs(tf.tile(self._see_replicated(features), [SENTENCES, 1, 1]), tokens)

        return _compared(
            f"ranking {SENTENCES} sentences against {BOXES} boxes",
            lambda: self._grounder.log_likelihoods(self._encode(), texts)[0].numpy(),
            lambda: replicated(self._features, tokens).numpy(),
            times=3,
        )

    def describing(self) -> Line:
        return _compared(
            f"describing {BOXES} boxes, beam {SEARCH.beam_width}",
            lambda: self._grounder.speak(self._encode())[1].numpy(),
            lambda: [self._replicated.search(box, SEARCH, RULE) for box in self._see_replicated(self._features)[0]],
            times=5,
        )


def _end_after(speaker: Speaker, words: int) -> None:
    """Random weights never end a sentence, so the first unit is made to count words and call for END."""
    weights = {name: variable.numpy() for name, variable in speaker.named_weights().items()}
    gates, rise, urge = slice(None, None, speaker.settings.hidden_size), 0.05, 2_000
    weights["embeddings"] *= 300  # The last word then decides the next, so that a sentence doesn't go round in circles.
    for name in ("photo_kernel", "region_kernel", "word_kernel", "recurrent_kernel"):
        weights[name][:, gates] = 0
    weights["gate_bias"][gates] = 20, 20, np.arctanh(rise), 20
    weights["next_word_kernel"][0, END] = urge
    weights["next_word_bias"][END] = -urge * np.tanh(rise * (words + 0.5))
    for name, variable in speaker.named_weights().items():
        variable.assign(weights[name])
