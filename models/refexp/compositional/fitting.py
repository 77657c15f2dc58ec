"""Fits a `Composition`: its probes on `train`, and its few weights on `val`."""

import random
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from deixis.data.boxes import iou
from deixis.data.dataset import ABSENT_SOURCE, HIT_IOU, MADE_UP_SOURCES, Box, Photo
from deixis.data.falsehoods import falsehoods, recoloured
from deixis.data.records import Record
from deixis.data.structures import Structure, noun_of, plainly, structures
from deixis.data.words import plain_words
from deixis.models.refexp.compositional.evidence import Evidence
from deixis.models.refexp.compositional.grounder import match_terms, scores_of
from deixis.models.refexp.compositional.nouns import NounTable
from deixis.models.refexp.compositional.probes import class_features, class_prior, colour_features, fit_probe
from deixis.models.refexp.compositional.readers import CompositionalReaders, StoredView
from deixis.models.refexp.compositional.reading import PhraseReader
from deixis.models.refexp.compositional.weights import Composition
from deixis.models.refexp.language.english import COLOUR_WORDS, COLOURS, everyday_nouns
from deixis.models.refexp.language.program import SUBJECT
from deixis.models.refexp.pragmatic.fusion import Choice, fit_weights, yes_or_no
from deixis.models.refexp.pragmatic.readers import Candidates, PragmaticReaders

FEWEST_BOXES = 5
"""Of a class that the probe learns."""
MOST_PHOTOS = {"train": 4_000, "val": 200}
"""More would take longer and change these few weights little."""
CLASS_PENALTY, COLOUR_PENALTY = 0.5, 50.0
ABSENT_NOUNS = 2
PHRASE_WORTH = 0.13
"""As evidence for the weights of boxes. One photo's phrases are far from independent."""
HIDDEN_SHARE = 0.4
"""Of the photos, whose phrases are also asked as if no noun were a class. They stand for things that `val` lacks."""
NEGATIVES = {"absent": 0.25, "recoloured": 0.25, "misplaced": 0.15, "falsified": 0.35}
"""Their shares of the phrases that fit nothing."""

Records = Callable[[str, str], Iterable[Record]]
"""From a split and a label for the progress bar."""


def fit_probes(
    records: Records, learnt: PragmaticReaders, detector_classes: Sequence[str], earlier: Composition | None
) -> Composition:
    """With `earlier`'s other weights, or else the usual ones."""
    whitening, embed = learnt.locator.heads.whitening, learnt.encoder.embed_texts
    colour_vectors = earlier.colour_vectors if earlier else embed(list(COLOURS))
    reader = PhraseReader(NounTable(detector_classes), learnt.locator.lexicon)
    colours_of = tf.function(colour_features, reduce_retracing=True, autograph=False)
    labels: list[str] = []
    looks, colours, said = [], [], []
    for record in islice(records("train", "learning classes and colours"), MOST_PHOTOS["train"]):
        scene, regions = Candidates(learnt, record, False).scene, record.photo.regions
        looks.extend(class_features(whitening, scene).numpy())
        labels.extend(noun_of(region) for region in regions)
        if told := [(row, text) for row, text in _by_people(record.photo) if COLOUR_WORDS.keys() & plain_words(text)]:
            readings = reader.read([text for _, text in told])
            parts, shares = readings.part.numpy(), readings.colours[:, 0, SUBJECT].numpy()
            by_part = {n: colours_of(whitening, scene, colour_vectors, tf.constant(n)).numpy() for n in set(parts)}
            colours += [by_part[n][row] for (row, _), n, share in zip(told, parts, shares, strict=True) if share.any()]
            said += [share for share in shares if share.any()]

    old = dict(zip((earlier.classes[i] for i in earlier.probed), earlier.class_probe.T, strict=True)) if earlier else {}
    probed = sorted({*old, *(label for label, count in Counter(labels).items() if label and count >= FEWEST_BOXES)})
    classes = list(dict.fromkeys([*detector_classes, *probed]))
    things = list(dict.fromkeys(everyday_nouns()["things"]))
    is_class = NounTable(classes).nouns(things).classes.numpy().any(axis=1)
    names = [*classes, *(name for name, is_taken in zip(things, is_class, strict=True) if not is_taken)]
    known = dict(zip(earlier.names, earlier.name_vectors, strict=True)) if earlier else {}
    known |= dict(zip(new := [name for name in names if name not in known], embed(new), strict=True))

    class_probe = class_prior(whitening, np.reshape([known[name] for name in probed], (-1, whitening.width)))
    for column, name in enumerate(probed):
        class_probe[:, column] = old.get(name, class_probe[:, column])
    targets = np.array(labels)[:, None] == np.array(probed, str)
    if (rows := targets.any(axis=1)).any():
        class_probe = fit_probe(np.array(looks)[rows], targets[rows], class_probe, CLASS_PENALTY)
    size = colours_of(whitening, scene, colour_vectors, tf.constant(0)).shape[1]
    colour_probe = earlier.colour_probe if earlier else np.zeros((size, len(COLOURS)))
    if said:
        # How common a colour is stays out of the weights: a rare one is no less true of its box.
        offsets = np.log(np.sum(said, axis=0) + 1)
        colour_probe = fit_probe(np.array(colours), np.array(said), colour_probe, COLOUR_PENALTY, offsets)
    others = {"kinds": earlier.kinds, "boxes": earlier.boxes, "match": earlier.match} if earlier else {"match": None}
    return Composition(
        *(classes, len(detector_classes), [classes.index(name) for name in probed], names),
        *(np.array([known[name] for name in names]), colour_vectors, class_probe, colour_probe),
        names_boxes=any(labels),
        **others,
    )


def fit_kinds(records: Records, readers: CompositionalReaders) -> Composition:
    """Each class is asked for in all four ways: as a class and as any noun, without and with the open detector."""
    grounder, weights = readers.grounder, readers.grounder.weights
    choices: list[list[Choice]] = [[] for _ in weights.kinds]
    for record, view in _views(records, readers, "weighing nouns"):
        regions = record.photo.regions
        present = sorted({noun_of(region) for region in regions})
        if "" in present or not present:
            continue  # A box without a class may be any.
        absent = [name for name in weights.classes if name not in present]
        nouns = present + random.Random(record.photo.digest).sample(absent, min(len(absent), ABSENT_NOUNS))
        columns = np.float32(np.array(nouns)[:, None] == np.array(weights.classes, str))
        vectors = readers.learnt.encoder.embed_texts(nouns)
        for classes in (columns, 0 * columns):
            for is_sought in sorted({False, grounder.finder.per_noun > 0}):
                seen = view.thinned(random.Random(record.photo.digest)) if is_sought else view
                found = grounder.finder.find(
                    seen, tf.constant(nouns), classes, vectors, tf.fill([len(nouns)], is_sought)
                )
                is_on = iou([region.box for region in regions], found.boxes.numpy()) >= HIT_IOU
                is_named = (np.array(nouns)[:, None] == [noun_of(region) for region in regions]) @ is_on
                for regime, terms, is_for, truths in zip(
                    *_arrays(found.regimes, found.terms, found.is_for), is_named, strict=True
                ):
                    choices[regime] += map(yes_or_no, terms[is_for], truths[is_for])
    return replace(weights, kinds=list(map(fit_weights, choices, weights.kinds)))


class _Question(NamedTuple):
    text: str
    targets: Sequence[Box]
    kind: str
    """`people's`, `made`, `set`, or one of `NEGATIVES`."""


class _Asked(NamedTuple):
    evidence: Evidence
    is_right: np.ndarray
    kinds: list[str]


def fit_fusion(records: Records, readers: CompositionalReaders, made: int, absent_share: float) -> Composition:
    """The weights of boxes, and then those of `match`."""
    weights, asked = readers.grounder.weights, list(_ask(records, readers, made))
    choices: list[Choice] = []
    for evidence, is_right, kinds in asked:
        for terms, gates, is_offered, right, kind in zip(
            *_arrays(evidence.terms, evidence.gates, evidence.is_offered), is_right, kinds, strict=True
        ):
            if kind in ("people's", "made"):
                gated = gates[:, None] * terms[is_offered, None]
                choices.append((gated.reshape(len(gated), -1), right[is_offered]))
    boxes = fit_weights(choices, weights.boxes, [PHRASE_WORTH] * len(choices))

    examples: dict[str, list[np.ndarray]] = {kind: [] for kind in ("present", *NEGATIVES)}
    for evidence, is_right, kinds in asked:
        every = match_terms(evidence, scores_of(evidence, boxes)).numpy()
        for terms, is_found, kind in zip(every, map(np.any, is_right), kinds, strict=True):
            if kind in NEGATIVES or is_found:
                examples[kind if kind in NEGATIVES else "present"].append(terms)
    if not (examples["absent"] and examples["present"]):
        return replace(weights, boxes=boxes)
    shares = {"present": 1 - absent_share} | {kind: absent_share * share for kind, share in NEGATIVES.items()}
    total = sum(map(len, examples.values()))
    choices = [yes_or_no(terms, kind == "present") for kind, some in examples.items() for terms in some]
    importance = [shares[kind] * total / len(some) for kind, some in examples.items() for _ in some]
    return replace(weights, boxes=boxes, match=fit_weights(choices, weights.match or Composition.match, importance))  # type: ignore[arg-type]


def _ask(records: Records, readers: CompositionalReaders, made: int) -> Iterator[_Asked]:
    grounder = readers.grounder
    questions: list[_Question] = []
    last = None
    for record, view in _views(records, readers, "weighing phrases"):
        if record is not last:
            last, questions = record, _questions(record.photo, grounder.weights.classes, made)
            readings = grounder.reader.read([each.text for each in questions]) if questions else None
        if readings is None:
            continue
        ways, chance = [(view, readings)], random.Random(record.photo.digest)
        if chance.random() < HIDDEN_SHARE:
            hidden = readings._replace(nouns=readings.nouns._replace(classes=0 * readings.nouns.classes))
            ways.append((view.thinned(chance) if grounder.finder.per_noun else view, hidden))
        for seen, read in ways:
            found, evidence = grounder.witness.evidence(seen, read, view.are_detected)
            boxes = found.boxes.numpy()
            is_right = np.array([(iou(each.targets, boxes) >= HIT_IOU).any(axis=0) for each in questions])
            yield _Asked(evidence, is_right & evidence.is_offered.numpy(), [each.kind for each in questions])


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


def _views(records: Records, readers: CompositionalReaders, label: str) -> Iterator[tuple[Record, StoredView]]:
    for record in islice(records("val", label), MOST_PHOTOS["val"]):
        yield from ((record, view) for view in readers(record).views if len(view.boxes))


def _arrays(*tensors: Any) -> list[np.ndarray]:
    return [tensor.numpy() for tensor in tensors]
