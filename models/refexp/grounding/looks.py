"""Whether a box has a look such as "striped" or "crouching", from SigLIP alone. `deploy.fit_looks` fits it."""

from typing import Any

import tensorflow as tf

WEIGHT, BIAS = 49.3, 0.44
"""Of a logistic regression on people's phrases. The bias is then raised until only one true look in seven is denied."""
SMALLEST_SIDE = 12
"""In pixels. A box with a shorter side is judged hardly better than by chance."""
POSES = ("standing", "sitting", "walking")
POSE_LEAD = 0.04
"""A look counts fully as a pose if its text is this much closer to one of `POSES` than to any neutral foil."""
POSE_PENALTY = 0.06
"""Times a pose's cosine distance from `POSES`: a rare pose needs more evidence. Nine true poses in ten still pass."""


def foils_of(nouns: Any) -> Any:
    """From string [K] to string [K, F]: two neutral texts that name no look, and then the noun in each of `POSES`.

    A bare noun is a poor contrast, since a small or dim crop is closer to nearly any longer text.
    """
    return tf.stack(["normal " + nouns, nouns + " with something", *(nouns + f" {pose}" for pose in POSES)], axis=1)


def look_margins(crops: Any, looks: Any, foils: Any) -> Any:
    """[K, N]: how much closer each box is to each look than to its foils. A pose is contrasted with the usual poses.

    All are unit vectors: `crops` [N, D], `looks` [K, D] of texts such as "striped fish", and `foils` [K, F, D] of the
    texts that `foils_of` makes of "fish".
    """
    neutral, poses = foils[:, : -len(POSES)], foils[:, -len(POSES) :]
    to_neutral, to_poses = (tf.reduce_sum(looks[:, None] * each, axis=2) for each in (neutral, poses))
    lead = tf.reduce_max(to_poses, axis=1, keepdims=True) - tf.reduce_max(to_neutral, axis=1, keepdims=True)
    pose_share = tf.clip_by_value(lead / POSE_LEAD, 0.0, 1.0)
    contrast = (1 - pose_share) * tf.reduce_mean(neutral, axis=1) + pose_share * tf.reduce_mean(poses, axis=1)
    penalty = pose_share * POSE_PENALTY * (1 - tf.reduce_mean(to_poses, axis=1, keepdims=True))
    return tf.matmul(looks - contrast, crops, transpose_b=True) - penalty


def look_log_odds(crops: Any, looks: Any, foils: Any) -> Any:
    """[K, N]: that each box has each look, given that it is such a noun. The arguments are those of `look_margins`."""
    return WEIGHT * look_margins(crops, looks, foils) + BIAS
