"""Whether a box has a look such as "striped" or "crouching", from SigLIP alone. `deploy.fit_looks` fits it."""

from typing import Any

import tensorflow as tf

WEIGHT, BIAS = 48.4, 0.43
"""Of a logistic regression on people's phrases. The bias is then raised until only one true look in eight is denied."""
SMALLEST_SIDE = 12
"""In pixels. A box with a shorter side is judged hardly better than by chance."""


def foils_of(nouns: Any) -> Any:
    """From string [K] to string [K, F]: texts that say as much as a look does, and name none.

    A bare noun is a poor contrast, since a small or dim crop is closer to nearly any longer text.
    """
    return tf.stack(["normal " + nouns, nouns + " with something"], axis=1)


def look_log_odds(crops: Any, looks: Any, foils: Any) -> Any:
    """[K, N]: that each box has each look, given that it is such a noun.

    All are unit vectors: `crops` [N, D], `looks` [K, D] of texts such as "striped fish", and `foils` [K, F, D] of the
    texts that `foils_of` makes of "fish".
    """
    return WEIGHT * tf.matmul(looks - tf.reduce_mean(foils, axis=1), crops, transpose_b=True) + BIAS
