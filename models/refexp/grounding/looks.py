"""Whether a box has a look such as "striped" or "crouching", from SigLIP alone. `deploy.fit_looks` fits it."""

from typing import Any

import tensorflow as tf

LOOK_WEIGHT, NOUN_WEIGHT, BIAS = 46.0, -21.2, -1.12
SMALLEST_SIDE = 12
"""In pixels."""


def look_log_odds(crops: Any, looks: Any, nouns: Any) -> Any:
    """[K, N]: that each box has each look, given that it is such a noun.

    All are unit vectors: `crops` [N, D], `looks` [K, D] of texts such as "striped fish", and `nouns` [K, D] of "fish".
    """
    return tf.matmul(LOOK_WEIGHT * looks + NOUN_WEIGHT * nouns, crops, transpose_b=True) + BIAS
