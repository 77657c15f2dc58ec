"""How a model reads whole sentences: `python -m benchmarks.sentences people|structure|altered|false DATA`.

`people` asks the data's own sentences. `structure` asks what follows from its boxes, in wording that the parser never
met. `altered` changes people's phrases, and `false` makes true phrases false by one word or clause. The last three use
true boxes.
"""

import argparse
import functools
import random
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from benchmarks.heads import Heads, add_arguments, photos_of
from deixis.core.startup import silence_libraries
from deixis.data.boxes import iou
from deixis.data.dataset import HIT_IOU, Photo
from deixis.data.language.class_names import COCO_CATEGORIES, class_names
from deixis.data.language.words import nouns_of, plain_words, plural_of
from deixis.data.phrases.falsehoods import falsehoods, recoloured
from deixis.data.phrases.structures import Structure, is_visible, noun_of, structures
from deixis.evaluation.metrics.estimates import as_percent, auroc, estimate
from deixis.evaluation.tables import Table
from deixis.serving.runtime.queries import is_understood

KINDS = {
    "a lone object's name": "name",
    "leftmost, topmost...": "leftmost|rightmost|topmost|lowest",
    "largest, smallest": "largest|smallest",
    "ordinals, middle": "nth_.*|middle",
    "left of, right of": "left_of|right_of",
    "above, below": "above|below",
    "on": "on",
    "in front of, behind": "in_front_of|behind",
    "closest to, farthest from": "closest_to|farthest_from",
    "between": "between",
    "negation": "not_.*",
    "plurals: exactly the set": "all.*|two_.*",
}
CLASSES = list(COCO_CATEGORIES.values())
ORDINALS = {2: "second", 3: "third", 4: "fourth"}
PROBES_PER_PHOTO = 2
Outcomes = dict[str, list[tuple[Any, float]]]


class TrueClassReader:
    """Is told each true box's class, so that only the reading of a phrase can be at fault."""

    def __init__(self, photo: Photo) -> None:
        self._photo = photo

    def ask(self, texts: Sequence[str], among_detected: bool) -> tuple[list[Any], dict[str, np.ndarray]]:
        photo, model = self._photo, _known_classes()
        boxes, classes = zip(*((each.box, np.equal(CLASSES, each.category)) for each in photo.regions), strict=True)
        return list(boxes), model.locate((photo.width, photo.height), model.candidates(boxes, classes), texts)


@functools.cache
def _known_classes() -> Any:
    from benchmarks.known_classes import KnownClasses

    return KnownClasses(class_names(CLASSES))


def people(photo: Photo, reader: Any, outcomes: Outcomes) -> None:
    said = [(sentence, region.box) for region in photo.regions for sentence in region.sentences]
    for among_detected, boxes_are in enumerate(("true boxes", "the photo alone") if said else ()):
        boxes, outputs = reader.ask([sentence.text for sentence, _ in said], bool(among_detected))
        for row, (sentence, box) in enumerate(said):
            scores, name = outputs["scores"][row], f"{sentence.source}, {boxes_are}"
            is_right = scores.any() and iou(boxes[scores.argmax()], box)[0, 0] >= HIT_IOU
            outcomes[name].append((photo.id, is_right))
            is_read = is_understood(outputs, row)
            outcomes[f"{name}: not understood"].append((photo.id, not is_read))
            outcomes[f'{name}: "not here"'].append((photo.id, is_read and outputs["match"][row] < 0.5))
            outcomes[f'{name}: "which one?"'].append((photo.id, outputs["rivals"][row].any()))


def structure(photo: Photo, reader: Any, outcomes: Outcomes) -> None:
    """One question of each kind that the photo allows, an ambiguous one, and one with a false relation."""
    chance, wordings = random.Random(photo.digest), _WORDINGS
    by_kind: dict[str, list[Structure]] = defaultdict(list)
    for each in structures(photo):
        kind = next(kind for kind, keys in KINDS.items() if re.fullmatch(keys, each.key))
        is_ambiguous = each.key == "name" and len(each.targets) > 1
        by_kind["ambiguous" if is_ambiguous else kind if each.targets else "false"].append(each)
    asked = {kind: chance.choice(some) for kind, some in by_kind.items()}
    texts = [
        chance.choice(wordings[each.key]).format_map(
            {"a": each.noun, "as": plural_of(each.noun), "nth": ORDINALS.get(each.rank)}
            | dict(zip("bc", each.landmarks, strict=False))
        )
        for each in asked.values()
    ]
    outputs = reader.ask(texts, False)[1] if texts else {}
    for row, (kind, each) in enumerate(asked.items()):
        meant = np.array([region in each.targets for region in photo.regions])
        is_asked, is_refused = outputs["rivals"][row].any(), outputs["match"][row] < 0.5
        is_exact = ((outputs["fits"][row] >= 0.5) == meant).all()
        if kind == "ambiguous":
            found = {'ambiguous: "which one?"': is_asked and not is_refused, "ambiguous: with just those": is_exact}
        elif kind == "false":
            found = {'a false relation: "not here"': is_refused}
        elif kind.startswith("plurals"):
            found = {kind: is_exact}
        else:
            found = {kind: meant[outputs["scores"][row].argmax()]}
            found |= {'clear: "which one?"': is_asked and not is_refused, 'clear: "not here"': is_refused}
        for name, outcome in found.items():
            outcomes[name].append((photo.id, outcome))
            if all(is_visible(one, photo) for one in photo.regions if noun_of(one) == each.noun):
                outcomes[name + _PLAIN].append((photo.id, outcome))


def altered(photo: Photo, reader: Any, outcomes: Outcomes) -> None:
    chance = random.Random(photo.digest)
    phrases = [(region, plain_words(each.text)) for region in photo.regions for each in region.sentences]
    chance.shuffle(phrases)

    def answers(pairs: Iterable[tuple[str, str]]) -> Iterator[tuple[tuple[str, str], list[Any], Any]]:
        for pair in list(dict.fromkeys(pairs))[:PROBES_PER_PHOTO]:
            outputs = reader.ask(pair, False)[1]
            yield pair, [photo.regions[index] for index in outputs["scores"].argmax(axis=1)], outputs

    for _, _, outputs in answers(recoloured([" ".join(words) for _, words in phrases], chance)):
        outcomes[_MATCHES].append(tuple(outputs["match"]))
        for row, name in enumerate(("the right colour", "a wrong colour")):
            is_read = is_understood(outputs, row)
            outcomes[f'{name}: "not here"'].append((photo.id, is_read and outputs["match"][row] < 0.5))
            outcomes[f"{name}: not understood"].append((photo.id, not is_read))
    sided = [" ".join(words) for _, words in phrases if sum(word in ("left", "right") for word in words) == 1]
    mirrored = ((re.sub(r"\b(left|right)\b", "left", t), re.sub(r"\b(left|right)\b", "right", t)) for t in sided)
    for _, (left, right), _ in answers(mirrored):
        moves = left.box.x + left.box.width / 2 < right.box.x + right.box.width / 2
        outcomes['"left" for "right" moves the answer leftwards'].append((photo.id, moves))
    for _, (before, after), _ in answers(_exchanged(photo, phrases)):
        outcomes["swapping the nouns of people's phrases moves the answer"].append((photo.id, before is not after))
    categories = [region.category for region in photo.regions]
    lone = combinations([name for name in categories if categories.count(name) == 1], 2)
    both_ways = ((f"the {a} that is close to the {b}", f"the {b} that is close to the {a}") for a, b in lone)
    for pair, chosen, _ in answers(both_ways):
        is_right = all(text.startswith(f"the {each.category} that") for text, each in zip(pair, chosen, strict=True))
        outcomes['"the A that is close to the B" and its reverse are both right'].append((photo.id, is_right))


def false(photo: Photo, reader: Any, outcomes: Outcomes) -> None:
    for each in falsehoods(photo, CLASSES, random.Random(photo.digest)):
        outputs = reader.ask([each.true, each.false], False)[1]
        is_answered = outputs["match"] >= 0.5
        for kind in ("any", each.kind):
            outcomes[f"{kind}: false, and found"].append((photo.id, is_answered[1] and not outputs["rivals"][1].any()))
            outcomes[f"{kind}: true, and answered"].append((photo.id, is_answered[0]))


def _exchanged(photo: Photo, phrases: Sequence[tuple[Any, list[str]]]) -> Iterator[tuple[str, str]]:
    """People's phrases that name the target's kind and then another in the photo, and the same with the two swapped."""
    present = nouns_of(region.category for region in photo.regions)
    for region, words in phrases:
        own, nouns = nouns_of([region.category]), [word for word in words if word in present]
        if len(nouns) == 2 and nouns[0] in own and nouns[1] not in own:
            swap = dict(zip(nouns, reversed(nouns), strict=True))
            yield " ".join(words), " ".join(swap.get(word, word) for word in words)


_WORDINGS = yaml.safe_load(Path(__file__).with_name("held_out_wordings.yaml").read_text("utf-8"))
_PLAIN, _MATCHES = " (plain to see)", "matches"
PARTS = {each.__name__: each for each in (people, structure, altered, false)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=PARTS)
    add_arguments(parser)
    parser.add_argument("--fast", action="store_true", help="without crops, as refexp-fast")
    parser.add_argument("--true-classes", action="store_true", help="as a model of COCO's classes that is never wrong")
    arguments = parser.parse_args()
    silence_libraries()
    readers = Heads(arguments.model, **({"crops": None} if arguments.fast else {}))
    outcomes: Outcomes = defaultdict(list)
    for photo in photos_of(arguments, readers.method.detector if arguments.part == "people" else None):
        reader = TrueClassReader(photo) if arguments.true_classes else readers.of_photo(photo)
        PARTS[arguments.part](photo, reader, outcomes)

    if matches := outcomes.pop(_MATCHES, None):
        print(f"`match` against a wrong colour: AUROC {auroc(*np.transpose(matches)):.3f}, {len(matches)} pairs.\n")
    order = [*KINDS, *sorted(outcomes)]
    rows = [
        [name, *(part for some in (outcomes[name], outcomes[name + _PLAIN]) for part in _figure(some))]
        for name in dict.fromkeys(order)
        if outcomes[name] and not name.endswith(_PLAIN)
    ]
    header = ["", "%", "phrases", "% where all of the kind are plain to see", "phrases"]
    print(Table(f"{arguments.part} on {arguments.split}", header, rows).without_blank_columns())


def _figure(outcomes: list[tuple[Any, float]]) -> tuple[str, str]:
    return as_percent(estimate(outcomes)), str(len(outcomes) or "–")


if __name__ == "__main__":
    main()
