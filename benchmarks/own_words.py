"""How a model of the user's own classes understands people: `python -m benchmarks.own_words people|parts ...`.

`people` asks a table's sentences among its true boxes, with one of its columns as their true classes, so it needs no
training. `parts` asks a trained model who has a part and who lacks it, and then asks phrases that are false.
"""

import argparse
import csv
import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from scipy.optimize import linear_sum_assignment

import deixis
from deixis.core.progress import progress
from deixis.core.startup import silence_libraries
from deixis.data.boxes import iou
from deixis.data.class_names import class_names
from deixis.data.dataset import HIT_IOU, Box, Photo
from deixis.data.falsehoods import Falsehood, falsehoods
from deixis.data.sources import read_grounding
from deixis.data.splits import Splitting
from deixis.data.structures import noun_of
from deixis.evaluation.tables import Table

WORDINGS = {
    "with": [
        *("people with a helmet", "workers wearing hard hats", "everyone who has a helmet on"),
        *("Who is wearing a hardhat?", "all the men in helmets", "how many workers have their helmet on"),
    ],
    "without": [
        *("people without a helmet", "people with no helmet", "people not wearing a helmet"),
        *("the workers who aren't wearing hard hats", "Who has no helmet on?", "Is anyone missing a hard hat?"),
    ],
}
OWNER, PART, INSTEAD = "person", "helmet", "head"


def people(arguments: argparse.Namespace) -> Table:
    from deixis.models.refexp.symbolic.locator import ClassLocator, verdicts

    with arguments.data.open(encoding="utf-8") as table:
        rows = list(csv.DictReader(table))
    labels, counts = sorted({row[arguments.column] for row in rows}), Counter[str]()
    locator = ClassLocator(class_names(labels))
    for image in dict.fromkeys(row["image"] for row in rows if row["split"] == arguments.split):
        own = [(tuple(float(row[name]) for name in Box._fields), row) for row in rows if row["image"] == image]
        classes = {box: labels.index(row[arguments.column]) for box, row in own}
        asked = [(list(classes).index(box), row["text"]) for box, row in own if row["text"]]
        boxes, class_probs = np.float32(list(classes)), np.eye(len(labels), dtype=np.float32)[list(classes.values())]
        size = np.float32(Image.open(arguments.data.with_name(image)).size)
        ranked = locator.rank(size, boxes, class_probs.max(axis=1), class_probs, [text for _, text in asked], None)
        outputs = {name: part.numpy() for name, part in verdicts(ranked, None, boxes, 0.7).items()}
        is_right = outputs["scores"].argmax(axis=1) == [target for target, _ in asked]
        is_answered = outputs["match"] >= 0.5
        found = {
            "sentences": len(asked),
            "the best box is right": is_right.sum(),
            "and it is given as the answer": (is_right & is_answered).sum(),
            "not understood": (~outputs["is_understood"]).sum(),
            "not here": (outputs["is_understood"] & ~is_answered).sum(),
            "which one?": (is_answered & outputs["rivals"].any(axis=1)).sum(),
        }
        counts.update(found)
    total = counts.pop("sentences")
    return Table(f"{total} sentences", ["", "%"], [[name, f"{100 * n / total:.1f}"] for name, n in counts.items()])


def wearers(photo: Photo) -> dict[str, list[Box]]:
    """Each owner gets the one part or bare head that is nearest to the middle of its top edge, if that is near."""
    owners = [region.box for region in photo.regions if region.category == OWNER]
    tops = [region for region in photo.regions if region.category in (PART, INSTEAD)]
    offsets = [
        abs(top.box.x + top.box.width / 2 - box.x - box.width / 2) / box.width + 3 * abs(top.box.y - box.y) / box.height
        for box in owners
        for top in tops
    ]
    costs = np.reshape(offsets, (len(owners), len(tops))).clip(max=1)
    pairs = zip(*linear_sum_assignment(costs), strict=True)
    wearing = [owners[row] for row, column in pairs if costs[row, column] < 1 and tops[column].category == PART]
    return {"with": wearing, "without": [box for box in owners if box not in wearing]}


def _false_phrases(photo: Photo, classes: Sequence[str]) -> Iterator[Falsehood]:
    yield from falsehoods(photo, classes, random.Random(photo.digest))
    truth = wearers(photo)
    for true, false in (("with", "without"), ("without", "with")):
        if truth[true] and not truth[false]:
            kind = "negation" if false == "without" else "part"
            yield Falsehood(kind, *(f"the leftmost {OWNER} {link} a {PART}" for link in (true, false)))


def parts(arguments: argparse.Namespace) -> Table:
    photos = read_grounding([arguments.data], Splitting()).photos
    classes = sorted({noun_of(region) for photo in photos for region in photo.regions})
    texts = {text: side for side, some in WORDINGS.items() for text in some}
    counts: dict[tuple[str, bool], Any] = defaultdict(lambda: np.zeros(2))
    for photo in progress("asking", [each for each in photos if each.split == arguments.split], unit="photo"):
        truth, pairs = wearers(photo), list(_false_phrases(photo, classes))
        for is_given in (True, False):
            boxes = [region.box for region in photo.regions] if is_given else None
            asked = [*texts, *(text for each in pairs for text in (each.true, each.false))]
            found = {each.phrase: each for each in deixis.locate(photo.path, asked, boxes, model=arguments.model)}
            for text, side in texts.items():
                is_on = iou(truth[side], found[text].boxes) >= HIT_IOU
                hits = is_on[linear_sum_assignment(is_on, maximize=True)].sum()
                counts[f"F1: {text}", is_given] += 2 * hits, len(truth[side]) + len(found[text].boxes)
            for each in pairs:
                for name in ("any", each.kind):
                    counts[f"false, and found: {name}", is_given] += found[each.false].verdict == "found", 1
                counts["their true twins, and answered", is_given] += found[each.true].box is not None, 1
    names = sorted({name for name, _ in counts})
    rows = [[name, *(f"{100 * np.divide(*counts[name, each]):.1f}" for each in (True, False))] for name in names]
    return Table(f"Parts on {arguments.split}", ["%", "true boxes", "the photo alone"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=("people", "parts"))
    parser.add_argument("data", type=Path)
    parser.add_argument("--split", default="test")
    parser.add_argument("--column", default="colour", help="for `people`")
    parser.add_argument("--model", help="for `parts`: a run of `deixis train` on the data")
    arguments = parser.parse_args()
    silence_libraries()
    print((people if arguments.part == "people" else parts)(arguments))


if __name__ == "__main__":
    main()
