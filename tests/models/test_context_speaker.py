import numpy as np
import pytest
import tensorflow as tf

from deixis.models.refexp.listeners.appearance import appearance_of
from deixis.models.refexp.listeners.inference import speaker_log_probs
from deixis.models.refexp.listeners.settings import ContextSpeakerSettings
from deixis.models.refexp.listeners.speaker import ContextSpeaker
from deixis.models.refexp.listeners.whitening import Whitening


@pytest.mark.parametrize("boxes", [1, 3])
def test_phrases_score_together_as_alone_and_no_product_broadcasts(boxes):
    """With one box, broadcasting corrupts memory, but only on some processors. So the graph is checked too."""
    random = np.random.default_rng(0)
    whitening = Whitening([f"word{number}" for number in range(60)], random.standard_normal((60, 64), np.float32), [])
    features = random.standard_normal((80, whitening.feature_size), np.float32)
    whitening.fit([features])
    speaker = ContextSpeaker(ContextSpeakerSettings(width=8), whitening)
    speaker.trust.kernel.assign(random.standard_normal(speaker.trust.kernel.shape))
    places = tf.constant(10 + 40 * random.random((boxes, 4), np.float32))
    scene = appearance_of(whitening, tf.constant(features[:boxes]), places, tf.constant([100.0, 100.0]))
    tokens = tf.constant(random.integers(4, 64, (13, 3), np.int32))

    visual = tf.TensorSpec([1, boxes, 4 * 8 + 3 * speaker.tokens])
    graph = tf.function(speaker.log_probs, autograph=False).get_concrete_function(visual, tokens).graph
    products = [op for op in graph.get_operations() if op.type.startswith("BatchMatMul")]
    assert [[tuple(each.shape[:-2]) for each in op.inputs] for op in products] == [[(13, boxes)] * 2]

    alone = np.concatenate([speaker_log_probs(speaker, scene, row[None]) for row in tokens])
    np.testing.assert_allclose(speaker_log_probs(speaker, scene, tokens), alone, rtol=1e-4)
