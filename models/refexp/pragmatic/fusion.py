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

    usable = [index for index, (_, is_right) in enumerate(choices) if is_right.any() and not is_right.all()]
    if not usable:
        return list(default)
    counted = np.ones(len(usable)) if importance is None else np.array(importance)[usable]
    terms, is_right = (np.concatenate([choices[index][part] for index in usable]) for part in (0, 1))
    sizes = np.array([len(choices[index][1]) for index in usable])
    starts, terms = np.cumsum(sizes) - sizes, terms.astype(float)

    def normalised(logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each phrase's log of the sum of exponentials, and each option's share of that."""
        highest = np.maximum.reduceat(logits, starts)
        powers = np.exp(logits - np.repeat(highest, sizes))
        sums = np.add.reduceat(powers, starts)
        return highest + np.log(sums), powers / np.repeat(sums, sizes)

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logits, drift = terms @ weights, weights - default
        (offered, shares), (right, right_shares) = normalised(logits), normalised(np.where(is_right, logits, -np.inf))
        gradient = (np.repeat(counted, sizes) * (shares - right_shares)) @ terms + 2 * L2_PENALTY * drift
        return float(counted @ (offered - right) + L2_PENALTY * drift @ drift), gradient

    return [round(float(weight), 5) for weight in minimize(loss, np.array(default), jac=True, method="L-BFGS-B").x]


def yes_or_no(terms: np.ndarray, is_yes: bool) -> Choice:
    """A logistic regression's example, from its terms [K]."""
    return np.stack([terms, 0 * terms]), np.array([is_yes, not is_yes])


def fit_match(present: np.ndarray, absent: np.ndarray, absent_share: float) -> list[float]:
    """From each phrase's terms [P, 3] and [A, 3], as if `absent_share` of the phrases were absent ones."""
    default = FusionWeights().match
    assert default is not None
    choices: list[Choice] = []
    importance: list[float] = []
    for group, is_there, share in ((present, True, 1 - absent_share), (absent, False, absent_share)):
        choices += [yes_or_no(terms, is_there) for terms in group]
        importance += [share * (len(present) + len(absent)) / max(len(group), 1)] * len(group)
    return fit_weights(choices, default, importance) if len(absent) else list(default)
