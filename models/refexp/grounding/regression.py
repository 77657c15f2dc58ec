"""The regressions that fit a model's few weights, each drawn towards where it starts."""

from collections.abc import Sequence

import numpy as np

L2_PENALTY = 4.0
"""How hard a weight is drawn to its default, in phrases' worth of evidence. It matters only for a tiny `val`."""

Choice = tuple[np.ndarray, np.ndarray]
"""One phrase: terms [N, K] for each of its options, and which of them are right, bool [N]."""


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


def fit_probe(features: np.ndarray, targets: np.ndarray, prior: np.ndarray, penalty: float) -> np.ndarray:
    """Softmax regression to `targets` [N, C], drawn towards `prior` [F, C]."""
    from scipy.optimize import minimize
    from scipy.special import log_softmax

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        drift = flat.reshape(prior.shape)
        log_probs = log_softmax(features @ (prior + drift).astype(np.float32), axis=1)
        gradient = features.T @ (np.exp(log_probs) - targets).astype(np.float32) + 2 * penalty * drift
        return -np.sum(targets * log_probs, dtype=float) + penalty * np.sum(drift**2), gradient.ravel()

    fitted = minimize(loss, np.zeros(prior.size), jac=True, method="L-BFGS-B", options={"maxiter": 100})
    return prior + fitted.x.reshape(prior.shape)
