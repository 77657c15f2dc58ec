"""Running the trained heads on one photo's scene, for any number of phrases and boxes, in bounded memory."""

from typing import Any

import tensorflow as tf

from deixis.formats.chunks import in_chunks
from deixis.models.pragmatic.lens import Lens
from deixis.models.pragmatic.listener import Hearing, Listener
from deixis.models.pragmatic.scenes import HEARD_AS_THEY_ARE, phrase_inputs, scene_spec
from deixis.models.pragmatic.speaker import ContextSpeaker, aspects_of, places_of
from deixis.models.token_ids import END, PAD

PAIRS_AT_ONCE = 1_024
"""Of phrase and box."""
TOKENS = tf.TensorSpec([None, None], tf.int32)


def traced_listener(listener: Listener, lens: Lens) -> Any:
    """From a scene, tokens [T, L] and their SigLIP vectors [T, L, D] to a `Hearing` whose axes begin [T, E]."""
    members = listener.settings.members
    specs = Hearing(*(tf.TensorSpec([None, members, *rest]) for rest in ([None], [], [None])))

    def hear(scene: dict[str, Any], tokens: Any, vectors: Any) -> Hearing:
        photo = {name: scene[name][None] for name in ("boxes", *HEARD_AS_THEY_ARE)}

        def some(rows: slice) -> Any:
            hearing = listener(photo | phrase_inputs(lens, scene, tokens[rows], vectors[rows]))
            return tf.nest.map_structure(lambda part: tf.transpose(part, [1, 0, 2][: len(part.shape)]), hearing)

        return in_chunks(some, tf.shape(tokens)[0], PAIRS_AT_ONCE // tf.shape(scene["boxes"])[0], specs)

    return tf.function(hear, [scene_spec(lens), TOKENS, tf.TensorSpec([None, None, lens.width])], autograph=False)


def speaker_view(speaker: ContextSpeaker, scene: dict[str, Any]) -> Any:
    """What the speaker needs of each box, [N, ...]."""
    aspects = aspects_of(scene["views"], scene["boxes"], scene["likeness"])
    places = places_of(scene["boxes"], scene["aspect"], scene["likeness"])
    return speaker.see(aspects[None], scene["colours"][None], places[None])[0]


def speaker_log_probs(speaker: ContextSpeaker, scene: dict[str, Any], tokens: Any) -> Any:
    """log p(S|R,I) [T, N] for words [T, L], which are followed by PAD and have no END."""
    visual = speaker_view(speaker, scene)
    lengths = tf.math.count_nonzero(tokens != PAD, axis=1, dtype=tf.int32)
    ended = tf.pad(tokens, [[0, 0], [0, 1]]) + END * tf.one_hot(lengths, tf.shape(tokens)[1] + 1, dtype=tf.int32)
    return in_chunks(
        lambda rows: speaker.log_probs(visual[None], ended[rows]),
        tf.shape(tokens)[0],
        PAIRS_AT_ONCE // tf.shape(visual)[0],
        tf.TensorSpec([None, None]),
    )


def pooled(log_probs: Any) -> Any:
    """Several members' [T, E, N] as one opinion, [T, N]."""
    return tf.nn.log_softmax(tf.reduce_mean(log_probs, axis=1))
