"""The objectives of Mao et al., for each example of a batch."""

from typing import Any

from keras import ops

from deixis.models.refexp.settings import LossSettings
from deixis.models.token_ids import PAD


def speaker_loss(log_probs: Any, is_real: Any, tokens: Any, settings: LossSettings) -> Any:
    """Losses [B], from log p(S|R,I) [B, R] with the target in column 0 and negatives after it.

    `is_real` [B, R] is false where a photo had too few negatives to fill a row.
    """
    if settings.average_tokens:
        log_probs = log_probs / ops.sum(ops.cast(tokens != PAD, log_probs.dtype), axis=1, keepdims=True)
    target = log_probs[:, 0]
    if settings.name == "ml":  # Equation 2.
        return -target
    if settings.name == "softmax":  # Equations 3 and 4.
        return ops.logsumexp(ops.where(is_real, log_probs, -1e9), axis=1) - target
    shortfall = ops.relu(settings.margin - target + log_probs[:, 1])  # Equation 6.
    return -target + settings.weight * ops.where(is_real[:, 1], shortfall, 0.0)
