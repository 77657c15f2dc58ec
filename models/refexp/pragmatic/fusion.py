"""Score fusion: the few weights that combine the heads and calibrate them, and fitting those on `val`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

L2_PENALTY = 4.0
"""How hard a weight is drawn to its default, in phrases' worth of evidence. It matters only for a tiny `val`."""

Choice = tuple[np.ndarray, np.ndarray]
"""One phrase: terms [N, K] for each of its options, and which of them are right, bool [N]."""


@dataclass(frozen=True)
class FusionWeights:
    boxes: Sequence[float] = (0.8, 0.1, 0.3, 0.0)
    """A box's logit, from the listeners, the speaker, the whole phrase's similarity, and log detector confidence."""
    crops: Sequence[float] = (1.0, 0.3, 0.1)
    """Among cropped boxes: from the log score so far, and the crop's similarity to the phrase and to its focus."""
    match: Sequence[float] | None = (0.0, 1.0, 0.0)
    """From 1, the listeners' log-odds, and the best whole-phrase similarity. None if nothing absent was learnt."""
    clarity: float = 1.0
    checks: float = 1.0
    """These sharpen or soften the listeners that choose phrases, and the one that checks them."""


def fit_weights(
    choices: Sequence[Choice], default: Sequence[float], importance: Sequence[float] | None = None
) -> list[float]:
    """The likeliest weights of a softmax over each phrase's options. Likelihood also calibrates them."""
    from scipy.optimize import minimize
    from scipy.special import logsumexp

    counted = np.ones(len(choices)) if importance is None else np.array(importance)
    usable = [index for index, (_, is_right) in enumerate(choices) if is_right.any() and not is_right.all()]
    if not usable:
        return list(default)
    most = max(len(choices[index][1]) for index in usable)
    terms = np.zeros((len(usable), most, len(default)))
    offered, right = np.full((2, len(usable), most), -np.inf)
    for row, index in enumerate(usable):
        own, is_right = choices[index]
        terms[row, : len(own)], offered[row, : len(own)], right[row, np.flatnonzero(is_right)] = own, 0, 0

    def loss(weights: np.ndarray) -> float:
        logits = terms @ weights
        nll = logsumexp(logits + offered, axis=1) - logsumexp(logits + right, axis=1)
        return float(counted[usable] @ nll + L2_PENALTY * np.sum(np.square(weights - default)))

    return [round(float(weight), 5) for weight in minimize(loss, np.array(default), method="L-BFGS-B").x]


def fit_match(present: np.ndarray, absent: np.ndarray, absent_share: float) -> list[float]:
    """From each phrase's terms [P, 3] and [A, 3], as if `absent_share` of the phrases were absent ones."""
    default = FusionWeights().match
    assert default is not None
    choices: list[Choice] = []
    importance: list[float] = []
    for group, is_there, share in ((present, True, 1 - absent_share), (absent, False, absent_share)):
        choices += [(np.stack([terms, 0 * terms]), np.array([is_there, not is_there])) for terms in group]
        importance += [share * (len(present) + len(absent)) / max(len(group), 1)] * len(group)
    return fit_weights(choices, default, importance) if len(absent) else list(default)
