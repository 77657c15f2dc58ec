"""The speaker as Mao et al. describe it: a stock LSTM, run anew for each region, on word and visual vector joined."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from deixis.models.layers import previous_tokens, sentence_log_probs
from deixis.models.refexp.mmi.speaker import Speaker
from deixis.models.settings import SearchSettings
from deixis.models.stutter import Rule
from deixis.models.token_ids import END, START, UNKNOWN


class ReplicatedSpeaker(keras.Model):
    """It takes a copy of `speaker`'s weights, so the two must give the same answers."""

    def __init__(self, speaker: Speaker) -> None:
        super().__init__()
        self.last_layer, self.embedding, self.next_word = map(
            _copy, (speaker.last_layer, speaker.embedding, speaker.next_word)
        )
        kernel = np.concatenate(
            [each.kernel for each in (speaker.word_gates, speaker.photo_gates, speaker.region_gates)]
        )
        self.lstm = keras.layers.LSTM(speaker.settings.hidden_size, return_sequences=True)
        self.lstm.build((None, None, len(kernel)))
        self.lstm.set_weights([kernel, speaker.lstm.cell.recurrent_kernel.numpy(), speaker.lstm.cell.bias.numpy()])
        self.built = True
        self._step = tf.function(self._next_log_probs, reduce_retracing=True)

    def call(self, batch: dict[str, Any], training: bool = False) -> Any:
        return self.log_probs(self.encode(batch["photo"], batch["regions"], batch["locations"]), batch["tokens"])

    def encode(self, photo: Any, regions: Any, locations: Any) -> Any:
        """The visual vectors [B, R, 2005]."""
        regions = self.last_layer(regions)
        photo = ops.broadcast_to(self.last_layer(photo)[:, None], regions.shape)
        return ops.concatenate([photo, regions, locations], axis=-1)

    def log_probs(self, visual: Any, tokens: Any) -> Any:
        """Visual vectors [B, R, 2005] and tokens [B, L] to log p(S|R,I) [B, R]."""
        sentences, regions, size = visual.shape
        tokens = ops.repeat(tokens, regions, axis=0)
        visual = ops.tile(ops.reshape(visual, (-1, 1, size)), (1, tokens.shape[1], 1))
        hidden = self.lstm(ops.concatenate([self.embedding(previous_tokens(tokens)), visual], axis=-1))
        return ops.reshape(sentence_log_probs(tokens, self.next_word(hidden)), (sentences, regions))

    def search(self, visual: Any, settings: SearchSettings, rule: Rule) -> float:
        """The log-probability of the best sentence for one box. Each step is one traced call for all live beams."""
        width, max_words = settings.beam_width, settings.max_words
        blank = np.zeros(self.lstm.units, np.float32)
        beams = [(0.0, [START], blank, blank)]
        for words in range(max_words + 1):
            if not (live := [beam for beam in beams if beam[1][-1] != END]):
                break
            scores, said, *state = map(np.array, zip(*live, strict=True))
            log_probs, hidden, memory = (part.numpy() for part in self._step(visual, np.int32(said), *state, rule))
            allowed = np.arange(UNKNOWN + 1, log_probs.shape[1] if words < max_words else 0)
            allowed = np.append(allowed, END) if words else allowed
            beams = [beam for beam in beams if beam[1][-1] == END]
            for row, score in enumerate(scores):
                best = allowed[np.argsort(-log_probs[row, allowed])[:width]]
                beams += [(score + log_probs[row, each], [*said[row], each], hidden[row], memory[row]) for each in best]
            beams = sorted(beams, key=lambda beam: -beam[0])[:width]
        return beams[0][0]

    def _next_log_probs(self, visual: Any, said: Any, hidden: Any, memory: Any, rule: Rule) -> tuple[Any, Any, Any]:
        last = said[:, -1]
        inputs = tf.concat([self.embedding(last), tf.tile(visual[None], [tf.size(last), 1])], axis=1)
        output, (hidden, memory) = self.lstm.cell(inputs, [hidden, memory])
        return tf.where(rule(said), -np.inf, tf.nn.log_softmax(self.next_word(output))), hidden, memory


def _copy(layer: keras.layers.Layer) -> keras.layers.Layer:
    copy = type(layer).from_config(layer.get_config())
    copy.build((None, layer.weights[0].shape[0]))
    copy.set_weights(layer.get_weights())
    return copy
