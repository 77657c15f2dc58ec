"""Fits `Weights`: the probe for classes on `train`, and the rest on `val`."""

import math
import random
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice, product
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from deixis.data.boxes import iou
from deixis.data.dataset import ABSENT_SOURCE, HIT_IOU, MADE_UP_SOURCES, Box, Photo
from deixis.data.language.class_names import UNNAMED
from deixis.data.language.words import plain_words
from deixis.data.phrases.falsehoods import falsehoods, recoloured
from deixis.data.phrases.structures import Structure, noun_of, plainly, structures
from deixis.data.stored.records import Record
from deixis.models.encoders.cached import CachedEncoder
from deixis.models.graph_functions import unoptimised
from deixis.models.refexp.grounding.cached import CachedGrounder, CachedReader
from deixis.models.refexp.grounding.fusion import fused_scores, match_terms
from deixis.models.refexp.grounding.grounder import Weighed
from deixis.models.refexp.grounding.nouns import SHARPNESS, probe_features
from deixis.models.refexp.grounding.regression import Choice, fit_probe, fit_weights, yes_or_no
from deixis.models.refexp.grounding.settings import FitSettings
from deixis.models.refexp.grounding.view import Candidates
from deixis.models.refexp.grounding.weights import MATCH_TERMS, Weights, gated
from deixis.models.refexp.language.english import everyday_nouns
from deixis.models.refexp.language.lexicon import LEAST_FOR_OTHERS
from deixis.models.refexp.language.meanings import Meanings
from deixis.models.refexp.language.reading import Reading
from deixis.models.refexp.listeners.appearance import appearance_of
from deixis.models.refexp.listeners.whitening import Whitening

FEWEST_BOXES = 5
"""Of a class that the probe learns."""
MOST_PHOTOS = {"train": 4_000, "val": 200}
"""More would take longer and change these few weights little."""
PROBE_PENALTY = 0.5
ABSENT_NOUNS = 2
PHRASE_WORTH = 0.13
"""As evidence for the weights of boxes. One photo's phrases are far from independent."""
HIDDEN_SHARE = 0.4
"""Of the photos, whose phrases are also asked as if no noun were a class. They stand for things that `val` lacks."""
LEAST_GAIN = 0.02
"""In precision, for the listeners to have a say on a trained detector's own classes. They cost a pass of SigLIP, and
their gain is measured on the phrases that they were fitted to."""
NEGATIVES = {"absent": 0.25, "recoloured": 0.25, "misplaced": 0.15, "falsified": 0.35}
"""Their shares of the phrases that fit nothing."""


def fit_class_probe(
    records: Iterable[Record],
    whitening: Whitening,
    encoder: CachedEncoder,
    stock_classes: Sequence[str],
    earlier: Weights | None,
) -> Weights:
    """With `earlier`'s other weights, or else the usual ones."""
    labels: list[str] = []
    features: list[np.ndarray] = []
    for record in islice(records, MOST_PHOTOS["train"]):
        (boxes, _, stored), size = record.candidates(False), [record.photo.width, record.photo.height]
        appearance = appearance_of(
            whitening, stored, np.array(boxes, np.float32).reshape(-1, 4), np.array(size, np.float32)
        )
        features.extend(probe_features(whitening, appearance).numpy())
        labels.extend(map(noun_of, record.photo.regions))

    old = dict(zip(earlier.probed, earlier.class_probe.T, strict=True)) if earlier else {}
    probed = sorted({*old, *(label for label, count in Counter(labels).items() if label and count >= FEWEST_BOXES)})
    classes, things = list(dict.fromkeys([*stock_classes, *probed])) or [UNNAMED], everyday_nouns()["things"]
    is_class = np.any(Meanings(classes).of(tf.constant(things), LEAST_FOR_OTHERS), axis=(0, 2)) | np.isin(
        things, classes
    )
    names = list(dict.fromkeys([*classes, *np.array(things)[~is_class].tolist()]))
    known = dict(zip(earlier.names, earlier.name_vectors, strict=True)) if earlier else {}
    known |= zip(new := [name for name in names if name not in known], encoder.embed_texts(new), strict=True)

    # A new class starts from its zero-shot logit.
    probe = np.zeros((whitening.width + 3, len(probed)))
    for column, name in enumerate(probed):
        zero_shot = SHARPNESS * whitening.width**0.5 * (known[name] - whitening.word_mean.numpy())
        probe[:, column] = old.get(name, np.pad(zero_shot, (0, 3)))
    targets = np.array(labels)[:, None] == np.array(probed, str)
    if (rows := targets.any(axis=1)).any():
        probe = fit_probe(np.array(features)[rows], targets[rows], probe, PROBE_PENALTY)
    fitted = Weights(probed, probe, names, np.array([known[name] for name in names]), any(labels), match=None)
    return replace(fitted, kinds=earlier.kinds, boxes=earlier.boxes, match=earlier.match) if earlier else fitted


def fit_kinds(records: Iterable[Record], model: CachedGrounder, weights: Weights) -> Weights:
    """Each class is asked for in all four ways: as a class and as an open noun, without and with the open detector."""
    grounder, finder = model.grounder, model.grounder.finder
    assert finder is not None
    classes = [" ".join(plain_words(name.label)) for name in grounder.model.classes]
    choices: list[list[Choice]] = [[] for _ in weights.kinds]
    for reader, among_detected in _photos(records, model):
        regions, chance = reader.photo.regions, random.Random(reader.photo.digest)
        present = sorted(set(map(noun_of, regions)))
        if not present or {"", UNNAMED} & {*present}:
            continue  # A box without a class may be any.
        absent = [name for name in classes if name not in present]
        nouns = present + chance.sample(absent, min(len(absent), ABSENT_NOUNS))
        columns, texts = np.float32(np.array(nouns)[:, None] == np.array(classes)), tf.constant(nouns)
        for own, is_sought in product((columns, 0 * columns), sorted({False, grounder.added_per_phrase > 0})):
            candidates = reader.candidates[among_detected]
            scene = grounder.scene(reader, _thinned(candidates, chance) if is_sought and among_detected else candidates)
            found = finder.find(reader, scene, texts, own, reader.embed_texts(texts), tf.fill([len(nouns)], is_sought))
            is_on = iou([region.box for region in regions], found.scene.boxes.numpy()) >= HIT_IOU
            is_named = (np.array(nouns)[:, None] == list(map(noun_of, regions))) @ is_on
            terms, kinds, is_for = _arrays(found.terms, found.columns, found.is_for)
            for kind, some, is_true in zip(kinds[is_for], terms[is_for], is_named[is_for], strict=True):
                choices[kind].append(yes_or_no(some, is_true))
    return replace(weights, kinds=list(map(fit_weights, choices, weights.kinds)))


class _Question(NamedTuple):
    text: str
    targets: Sequence[Box]
    kind: str
    """`people's`, `made`, `set`, or one of `NEGATIVES`."""


class _Asked(NamedTuple):
    readings: Reading
    weighed: Weighed
    is_right: np.ndarray
    kinds: list[str]
    trusting: Weighed | None
    """The same, with a trained detector left to answer what it can."""


def fit_fusion(records: Iterable[Record], model: CachedGrounder, weights: Weights, fit: FitSettings) -> Weights:
    """The weights of boxes, and then those of `match`. `weights` are the model's own."""
    asked = list(_ask(records, model, fit.made_phrases))
    choices: list[Choice] = []
    for _, weighed, is_right, kinds, _ in asked:
        arrays = _arrays(weighed.terms.boxes, weighed.terms.gates, weighed.evidence.is_offered)
        for terms, gates, is_offered, right, kind in zip(*arrays, is_right, kinds, strict=True):
            if kind in ("people's", "made"):
                products = gates[:, None] * terms[is_offered, None]
                choices.append((products.reshape(len(products), -1), right[is_offered]))
    weights = replace(weights, boxes=fit_weights(choices, weights.boxes, [PHRASE_WORTH] * len(choices)))

    examples: dict[str, list[np.ndarray]] = {kind: [] for kind in ("present", *NEGATIVES)}
    gains: list[int] = []
    for readings, (_, evidence, _, _, _, terms), is_right, kinds, trusting in asked:
        scores = fused_scores(readings, evidence, terms, weights.boxes)
        if trusting:
            fused, alone = (is_right[range(len(kinds)), np.argmax(each, axis=1)] for each in (scores, trusting.scores))
            gains.extend((fused.astype(int) - alone)[~trusting.evidence.is_fused.numpy() & is_right.any(axis=1)])
        every = match_terms(evidence, terms, scores).numpy()
        for cues, is_found, kind in zip(every, map(np.any, is_right), kinds, strict=True):
            if kind in NEGATIVES or is_found:
                examples[kind if kind in NEGATIVES else "present"].append(cues)
    weights = replace(weights, trusts_detector=bool(sum(gains) <= LEAST_GAIN * len(gains)))
    if not (examples["absent"] and examples["present"]):
        return weights
    shares = {"present": 1 - fit.absent_share} | {kind: fit.absent_share * share for kind, share in NEGATIVES.items()}
    total = sum(map(len, examples.values()))
    choices = [yes_or_no(cues, kind == "present") for kind, some in examples.items() for cues in some]
    importance = [shares[kind] * total / len(some) for kind, some in examples.items() for _ in some]
    return replace(weights, match=fit_weights(choices, weights.match or gated(MATCH_TERMS), importance))


def _ask(records: Iterable[Record], model: CachedGrounder, made: int) -> Iterator[_Asked]:
    grounder = model.grounder
    classes = [name.singular for name in grounder.model.classes]
    for reader, among_detected in _photos(records, model):
        if not (questions := _questions(reader.photo, classes, made)):
            continue
        candidates, chance = reader.candidates[among_detected], random.Random(reader.photo.digest)
        readings = unoptimised()(grounder.reader.read)([each.text for each in questions])
        ways = [(candidates, readings)]
        if chance.random() < HIDDEN_SHARE:
            nouns = readings.nouns._replace(classes=readings.nouns.classes & (readings.nouns.texts == "")[..., None])
            fewer = _thinned(candidates, chance) if among_detected and grounder.added_per_phrase else candidates
            ways.append((fewer, readings._replace(nouns=nouns)))
        for some, read in ways:
            with unoptimised():
                weighed = grounder.weigh(reader, some, read, among_detected, trusts_detector=False)
                is_compared = grounder.model.is_trained and read is readings
                trusting = grounder.weigh(reader, some, read, among_detected, True) if is_compared else None
            boxes = weighed.scene.boxes.numpy()
            is_right = np.array([(iou(each.targets, boxes) >= HIT_IOU).any(axis=0) for each in questions])
            is_right &= weighed.evidence.is_offered.numpy()
            yield _Asked(read, weighed, is_right, [each.kind for each in questions], trusting)


def _questions(photo: Photo, classes: Sequence[str], made: int) -> list[_Question]:
    chance, given = random.Random(photo.digest), _by_people(photo)
    questions = [_Question(text, [photo.regions[row].box], "people's") for row, text in given]
    questions += [_Question(each.text, [], "absent") for each in photo.captions if each.source == ABSENT_SOURCE][:made]
    questions += [_Question(wrong, [], "recoloured") for _, wrong in recoloured([text for _, text in given], chance)]
    for each in _varied(list(structures(photo)), made, chance):
        kind = "misplaced" if not each.targets else "set" if each.is_set else "made"
        questions.append(_Question(plainly(each), [region.box for region in each.targets], kind))
    questions += [_Question(each.false, [], "falsified") for each in falsehoods(photo, classes, chance)][: made // 2]
    return [each for each in questions if plain_words(each.text)]


def _varied(found: list[Structure], count: int, chance: random.Random) -> list[Structure]:
    """One of each key before a second of any."""
    chance.shuffle(found)
    seen: Counter[tuple[str, bool]] = Counter()
    turns = []
    for each in found:
        turns.append(seen[each.key, bool(each.targets)] + 0.5 * chance.random() * (not each.targets))
        seen[each.key, bool(each.targets)] += 1
    return [found[index] for index in np.argsort(turns, kind="stable")[:count]]


def _by_people(photo: Photo) -> list[tuple[int, str]]:
    said = ((row, each) for row, region in enumerate(photo.regions) for each in region.sentences)
    return [(row, each.text) for row, each in said if each.source not in MADE_UP_SOURCES]


def _photos(records: Iterable[Record], model: CachedGrounder) -> Iterator[tuple[CachedReader, bool]]:
    """Each photo among its true boxes, and then among its detected ones, if it has any."""
    for reader in map(model, islice(records, MOST_PHOTOS["val"])):
        yield from ((reader, each) for each in (False, True) if len(reader.candidates[each].boxes))


def _thinned(detected: Candidates, chance: random.Random) -> Candidates:
    """A third of them, as if the rest were of things that the detector doesn't know."""
    rows = chance.sample(range(len(detected.boxes)), math.ceil(len(detected.boxes) / 3))
    return Candidates(*(part[rows] for part in detected))


def _arrays(*tensors: Any) -> list[np.ndarray]:
    return [tensor.numpy() for tensor in tensors]
