import numpy as np
import pytest
from scipy.special import expit

from deixis.models.caption.constrained.tagger import Labelled, Tagger, fit_tagger, shift_to_fit, window_similarities
from deixis.models.few_shot.background import l2_normalize

WIDTH, CONCEPTS = 48, 6


def world(photos, seed):
    """Two windows a photo. Concept 0's text is useless, 1 shows only in the second window, and 5 is pure noise."""
    looks, random = (
        l2_normalize(np.random.default_rng(0).standard_normal((CONCEPTS + 1, WIDTH))),
        np.random.default_rng(seed),
    )
    labels = random.random((photos, CONCEPTS)) < 0.2
    strengths = np.array([[3, 0, 2, 2, 2, 0], [0, 5, 0, 0, 0, 0]])
    windows = l2_normalize((labels[:, None] * strengths) @ looks[:-1] + random.standard_normal((photos, 2, WIDTH)))
    features, texts = windows.reshape(photos, -1).astype("f"), looks[[-1, 1, 2, 3, 4, 5]].astype("f")
    return (
        features,
        texts,
        Labelled(*map(np.array, window_similarities(features, texts)), labels, np.ones(photos, bool)),
    )


def surprise(logits, labels):
    return np.logaddexp(0, np.where(labels, -logits, logits)).mean(axis=0)


def test_the_tagger_is_calibrated_and_its_training_tags_are_no_better_than_new_photos_get():
    (_, texts, train), (features, _, test) = world(600, seed=1), world(4_000, seed=2)
    fit = fit_tagger(train, texts, ridge=0.1, earlier=np.zeros((600, 0)))
    logits = Tagger(texts, fit.kernel, fit.window_weight, fit.bias)(features).numpy()

    guessing = surprise(np.log(0.25), test.labels)
    assert (surprise(logits, test.labels)[:2] < 0.6 * guessing[:2]).all()
    np.testing.assert_allclose(surprise(fit.left_out, train.labels), surprise(logits, test.labels), atol=0.05)
    bins = (expit(logits) * 4).astype(int).clip(max=3)
    assert max(abs(expit(logits)[bins == k].mean() - test.labels[bins == k].mean()) for k in range(4)) < 0.08


def test_a_folders_photo_is_no_evidence_against_other_concepts():
    (_, texts, train), (_, _, test) = world(600, seed=1), world(2_000, seed=2)
    in_folder = train.labels[:, 0] & (np.arange(600) % 4 > 0)
    labels = train.labels & ~(in_folder[:, None] & (np.arange(CONCEPTS) > 0))
    fit = fit_tagger(Labelled(train.vectors, train.best_windows, labels, ~in_folder), texts, 0.1, np.zeros((600, 0)))
    expected = expit(test.logits(fit.kernel, fit.window_weight, fit.bias))[test.labels[:, 0]].mean(axis=0)
    np.testing.assert_allclose(expected[1:], test.labels[test.labels[:, 0]].mean(axis=0)[1:], atol=0.05)


def test_the_shift_makes_the_chances_add_up_to_the_labels():
    logits, labels = np.linspace(-6, 0, 2_000), np.arange(2_000) % 2 == 0
    assert expit(logits + shift_to_fit(logits, labels)).mean() == pytest.approx(0.5, abs=0.005)
