"""Prints `WEIGHT, BIAS` of `grounding/looks.py`: `python -m deploy.fit_looks DATA...`, for data with people's phrases.

A look is true of the box that it was said of. It counts as false of the other boxes of that class that people called
by the same noun, and never by the look's words. Some of those do have it, so the printed figures are pessimistic.
"""

import argparse
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from deixis.data.dataset import Photo, Region
from deixis.data.reading.sources import read_grounding
from deixis.data.splitting.splits import Splitting
from deixis.models.encoders.cached import CachedEncoder
from deixis.models.encoders.settings import ImageTextSettings
from deixis.models.refexp.grounding.looks import foils_of, look_margins
from deixis.models.refexp.language.english import COLOUR_WORDS
from deixis.models.refexp.language.labels import RELATIONS, ROLES
from deixis.models.refexp.language.parser import Parser
from deixis.models.refexp.language.program import SUBJECT

DENIED_SHARE = 1 / 7
"""Of the true looks, those that may get a chance under one half."""
LONGEST = 4
"""In words. A longer text mostly says more than one look."""
IDLE, NOUN, ATTRIBUTE = map(ROLES.index, ("idle", "noun", "attribute"))


class Look(NamedTuple):
    text: str
    noun: str
    words: frozenset[str]
    """Those of the text that are not the noun's, nor idle."""


def traced_parser() -> Callable[[str], list[np.ndarray]]:
    parser = Parser()

    @tf.function(input_signature=[tf.TensorSpec([], tf.string)], autograph=False)
    def parse(text: Any) -> list[Any]:
        words, tagged, program, *_ = parser.parse(parser.words(text))
        links = [program.relations, program.parents, program.are_links_negated]
        return [words, tagged.roles, tagged.phrases, tagged.is_negated, *links]

    return lambda text: [part.numpy() for part in parse(text)]


def words_in(text: str) -> set[str]:
    return set(re.findall(r"[a-z']+", text.lower()))


def looks_in(parsed: list[np.ndarray]) -> Iterator[Look]:
    """The subject with its attributes, and with each thing that it has or holds. A negated sentence gives none."""
    words, roles, phrases, is_negated, relations, parents, are_links_negated = parsed
    words, is_noun = np.array([word.decode() for word in words]), (phrases == SUBJECT) & (roles == NOUN)
    if is_negated.any() or are_links_negated.any() or not is_noun.any():
        return
    is_part = np.isin(relations, [RELATIONS.index("has"), RELATIONS.index("holds")]) & (parents == SUBJECT)
    parts = [(phrases == part) & np.isin(roles, [NOUN, ATTRIBUTE]) for part in np.flatnonzero(is_part)]
    is_link = (roles == IDLE) & ~np.isin(words, ["a", "an", "the"])
    for is_look in filter(np.any, [(phrases == SUBJECT) & (roles == ATTRIBUTE), *parts]):
        first, *_, last = np.flatnonzero(is_look | is_noun)
        kept = words[first : last + 1][(is_look | is_noun | is_link)[first : last + 1]]
        if len(kept) <= LONGEST:
            yield Look(" ".join(kept), " ".join(words[is_noun]), frozenset(words[is_look]))


def described(photos: Sequence[Photo]) -> Iterator[tuple[Photo, Region, list[Look]]]:
    """The boxes of which a sentence without a colour says a look."""
    parse = traced_parser()
    for photo in photos:
        for region in photo.regions:
            texts = [each.text for each in region.sentences if words_in(each.text).isdisjoint(COLOUR_WORDS)]
            if looks := [look for text in filter(words_in, texts) for look in looks_in(parse(text))]:
                yield photo, region, list(dict.fromkeys(looks))


def logistic_regression(margins: np.ndarray, are_true: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The slope and the intercept, by Newton's method."""
    features, fitted = np.stack([margins, np.ones_like(margins)]), np.zeros(2)
    for _ in range(20):
        chances = 1 / (1 + np.exp(-fitted @ features))
        hessian = (features * weights * chances * (1 - chances)) @ features.T
        fitted += np.linalg.solve(hessian, features @ (weights * (are_true - chances)))
    return fitted


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="+")
    photos = [photo for data in parser.parse_args().data for photo in read_grounding([data], Splitting()).photos]
    boxes = list(described([photo for photo in photos if photo.split != "test"]))
    owners, looks = zip(*((index, look) for index, (*_, some) in enumerate(boxes) for look in some), strict=True)
    classes = np.array([region.category for _, region, _ in boxes])
    said = [words_in(" ".join(each.text for each in region.sentences)) for _, region, _ in boxes]
    is_true = np.eye(len(boxes), dtype=bool)[list(owners)]
    is_false = np.array([[look.noun.split()[-1] in each and not look.words & each for each in said] for look in looks])
    is_false &= (classes[list(owners), None] == classes) & ~is_true
    # A look's false boxes together count as much as its true one.
    weights = (is_true + is_false / np.maximum(is_false.sum(1, keepdims=True), 1)) * is_false.any(1, keepdims=True)

    encoder = CachedEncoder(ImageTextSettings())
    crops = np.concatenate([encoder.crops(photo, np.array([region.box], np.float32)) for photo, region, _ in boxes])
    foil_texts = foils_of(tf.constant([look.noun for look in looks])).numpy().T
    foils = np.stack([encoder.embed_texts([text.decode() for text in texts]) for texts in foil_texts], axis=1)
    margins = look_margins(crops, encoder.embed_texts([look.text for look in looks]), foils).numpy()

    splits = np.array([boxes[owner][0].split for owner in owners])[:, None]
    is_train, is_val = ((splits == split) & (weights > 0) for split in ("train", "val"))
    weight, _ = logistic_regression(margins[is_train], is_true[is_train], weights[is_train])
    bias = -weight * np.quantile(margins[is_train & is_true], DENIED_SHARE)
    print(f"WEIGHT, BIAS = {weight:.1f}, {bias:.2f}")
    for split, is_in in (("train", is_train), ("val", is_val)):
        true, false = (weight * margins[is_in & each] + bias for each in (is_true, is_false))
        beaten = 1 - np.searchsorted(np.sort(true), false) / len(true)
        area, denied = np.average([beaten, false < 0], axis=1, weights=weights[is_in & is_false])
        print(
            f"{split}: AUC {area:.3f}; denies {np.mean(true < 0):.1%} of {len(true)} true looks, {denied:.1%} of false"
        )


if __name__ == "__main__":
    main()
