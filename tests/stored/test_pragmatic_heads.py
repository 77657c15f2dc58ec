"""Heads as format 1 wrote them, trained on drawn scenes with a tiny SigLIP. Every release must open them."""

from pathlib import Path

import numpy as np
import tensorflow as tf

from deixis.models.lexicon import Lexicon
from deixis.models.refexp.listeners.appearance import appearance_of
from deixis.models.refexp.listeners.inference import pooled, speaker_log_probs, traced_listener
from deixis.models.refexp.listeners.storage import load_listener, load_speaker, load_whitening

FOLDER = Path(__file__).parent / "v1" / "pragmatic"


def test_the_heads_give_the_evidence_that_they_gave():
    whitening = load_whitening(FOLDER)
    features = np.float32(0.1 * np.sin(np.arange(2 * whitening.feature_size))).reshape(2, -1)
    boxes = np.float32([[10, 20, 50, 50], [200, 40, 80, 80]])
    appearance = appearance_of(whitening, features, boxes, np.float32([320, 224]))
    tokens = Lexicon(whitening.words).encode(tf.constant(["the red ball on the left"]))[:, :-1]
    listen = traced_listener(load_listener(FOLDER, whitening), whitening)
    listened = pooled(listen(appearance, tokens, whitening.token_vectors(tokens)).log_probs)
    spoken = speaker_log_probs(load_speaker(FOLDER, whitening), appearance, tokens)
    np.testing.assert_allclose([listened[0], spoken[0]], [[-0.1205, -2.1757], [-17.2363, -20.8012]], 1e-3, 1e-3)
