"""The listeners and their inputs, against plain references."""

import numpy as np
from scipy.special import softmax

from deixis.models.refexp.grounding.regression import fit_weights
from deixis.models.refexp.listeners.appearance import colour_shares
from deixis.models.refexp.listeners.geometry import mirrored, relations
from deixis.models.refexp.listeners.listener import Listener
from deixis.models.refexp.listeners.settings import COLOUR_SIZE, ListenerSettings

ROW = np.float32([[0.05, 0.4, 0.2, 0.2], [0.4, 0.4, 0.2, 0.2], [0.75, 0.4, 0.2, 0.2]])


def test_summed_relations_count_the_boxes_on_each_side_and_those_alike():
    affinity = np.float32([[1, -1, 1], [-1, 1, -1], [1, -1, 1]])
    counts = np.sum(relations(ROW, affinity), axis=1)
    np.testing.assert_allclose(counts[:, [0, 2, 13]].T, [[0, 1, 2], [2, 1, 0], [0, 0, 1]], atol=1e-3)
    np.testing.assert_allclose(np.sum(relations(mirrored(ROW), affinity), axis=1)[:, 0], counts[:, 2], atol=1e-3)


def listener_batch(random, words, boxes):
    shapes = {"codes": (words, 48), "similarities": (words, boxes, 5), "looks": (boxes, 48)}
    shapes |= {"colours": (boxes, COLOUR_SIZE), "affinity": (boxes, boxes)}
    batch = {name: np.float32(random.standard_normal((1, *shape))) for name, shape in shapes.items()}
    places = np.float32(random.uniform(0.05, 0.5, (1, boxes, 4)))
    return batch | {"tokens": random.integers(3, 9, (1, words), np.int32), "boxes": places, "aspect": np.float32([1.5])}


def test_an_untrained_listener_goes_by_the_frozen_similarity():
    batch = listener_batch(np.random.default_rng(0), words=1, boxes=6)
    log_probs = Listener(ListenerSettings(members=2, width=8), 9)(batch).log_probs
    assert np.argsort(log_probs[:, 0]).tolist() == [np.argsort(batch["similarities"][0, 0, :, 0]).tolist()] * 2


def test_a_listener_ignores_padding_and_the_order_of_the_boxes():
    random = np.random.default_rng(0)
    listener = Listener(ListenerSettings(members=2, width=8), 9)
    listener.set_weights([0.2 * random.standard_normal(weight.shape) for weight in listener.weights])
    padded = listener_batch(random, words=5, boxes=6)
    padded["tokens"][:, 3:], padded["boxes"][:, 4:] = 0, 0
    order = [2, 0, 3, 1]
    plain = padded | {name: padded[name][:, order] for name in ("boxes", "looks", "colours")}
    plain |= {name: padded[name][:, :3] for name in ("tokens", "codes")}
    plain |= {
        "similarities": padded["similarities"][:, :3, order],
        "affinity": padded["affinity"][:, order][..., order],
    }
    with_padding, without = listener(padded), listener(plain)
    np.testing.assert_allclose(with_padding.log_probs.numpy()[..., order], without.log_probs, atol=1e-4)
    np.testing.assert_allclose(with_padding.presence, without.presence, atol=1e-4)


def test_colours_are_counted_inside_each_box():
    photo = np.zeros((60, 120, 3), np.uint8)
    photo[:, :60] = (255, 0, 0)
    photo[:, 60:] = 255
    parts = np.float32([[0, 0, 0.4, 1], [0.6, 0, 0.4, 1], [0.25, 0, 0.5, 1]])
    shares = np.square(colour_shares(photo, parts).numpy()[:, :24])
    bright_red, white = 1, 23
    np.testing.assert_allclose(shares[:, [bright_red, white]], [[1, 0], [0, 1], [0.5, 0.5]], atol=0.03)


def test_fitting_recovers_the_weights_that_made_the_choices():
    random, true = np.random.default_rng(0), np.array([1.5, -0.5])
    choices = []
    for count in random.integers(2, 6, 1500):
        terms = random.standard_normal((count, 2))
        choices.append((terms, np.arange(count) == random.choice(count, p=softmax(terms @ true))))
    np.testing.assert_allclose(fit_weights(choices, [0, 0]), true, atol=0.12)
    assert fit_weights([(np.ones((1, 2)), np.array([True]))], [1, 2]) == [1, 2]
