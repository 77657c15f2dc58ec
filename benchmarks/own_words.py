"""How a model of the user's own classes understands people: `python -m benchmarks.own_words PART DATA`.

`people` asks a table's sentences among its true boxes. Without a model, it is told their classes and needs no training.
`parts` asks a trained model who has a part and who lacks it, and then asks phrases that are false. `told-apart` has it
describe those who alone have or lack one. `pictures` draws some of its descriptions, to be judged by eye.
"""

import argparse
import csv
import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageOps
from scipy.optimize import linear_sum_assignment

import deixis
from deixis.api.asking import model_for
from deixis.core.progress import progress
from deixis.core.startup import silence_libraries
from deixis.data.boxes import iou
from deixis.data.dataset import HIT_IOU, Box, Photo
from deixis.data.language.class_names import class_names
from deixis.data.phrases.falsehoods import Falsehood, falsehoods
from deixis.data.phrases.structures import noun_of
from deixis.data.reading.sources import read_grounding
from deixis.data.splitting.splits import Splitting
from deixis.evaluation.tables import Table
from deixis.serving.runtime.queries import ExportedReader, PhotoQueries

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
PICTURES = 100


def people(arguments: argparse.Namespace) -> Table:
    with arguments.data.open(encoding="utf-8") as table:
        rows = list(csv.DictReader(table))
    counts = Counter[str]()
    ask = _asking(arguments.model) if arguments.model else _told(rows, arguments.column, arguments.one_class)
    for image in dict.fromkeys(row["image"] for row in rows if row["split"] == arguments.split):
        own = [(tuple(float(row[name]) for name in Box._fields), row) for row in rows if row["image"] == image]
        boxes = dict(own)
        asked = [(list(boxes).index(box), row["text"]) for box, row in own if row["text"]]
        outputs = ask(arguments.data.with_name(image), boxes, [text for _, text in asked])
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


def _asking(model: str) -> Any:
    predictor = model_for(model, "refexp", "locate")
    return lambda path, boxes, texts: PhotoQueries(predictor, path.read_bytes()).locate(texts, list(boxes))


def _told(rows: Sequence[dict[str, str]], column: str, one_class: str | None) -> Any:
    from benchmarks.known_classes import KnownClasses

    labels = sorted({one_class or row[column] for row in rows})
    model = KnownClasses(class_names(labels))

    def ask(path: Path, boxes: dict[Any, dict[str, str]], texts: Sequence[str]) -> Any:
        classes = [np.equal(labels, one_class or row[column]) for row in boxes.values()]
        return model.locate(np.array(Image.open(path).convert("RGB")), model.candidates(list(boxes), classes), texts)

    return ask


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


def told_apart(arguments: argparse.Namespace) -> Table:
    """Of photos with several owners, those who are the only one with the part, or the only one without."""
    counts: dict[tuple[str, bool], Any] = defaultdict(lambda: np.zeros(2))
    for photo in progress("describing", _photos(arguments), unit="photo"):
        truth = wearers(photo)
        lone = {side: boxes[0] for side, boxes in truth.items() if len(boxes) == 1 and all(truth.values())}
        for is_given in (True, False) if lone else ():
            boxes = [region.box for region in photo.regions] if is_given else None
            said = deixis.describe(photo.path, boxes, model=arguments.model)
            for side, box in lone.items():
                texts = [each.text for each in said if iou(box, each.box)[0, 0] >= HIT_IOU]
                is_so = any(re.fullmatch(rf"the {OWNER} {side} an? (\w+ )?{PART}", text) for text in texts)
                for name in (side, "either"):
                    counts[name, is_given] += is_so, 1
    rows = [
        [name, *("{:.0f} of {:.0f}".format(*counts[name, each]) for each in (True, False))]
        for name in (*WORDINGS, "either")
    ]
    return Table(f"Described so, on {arguments.split}", ["", "true boxes", "the photo alone"], rows)


def pictures(arguments: argparse.Namespace) -> Table:
    """A seeded draw of the true boxes, each described among its photo's and drawn alone on it."""
    photos = _photos(arguments)
    every = [(photo, index) for photo in photos for index in range(len(photo.regions))]
    drawn = sorted(random.Random(0).sample(every, min(PICTURES, len(every))), key=lambda each: each[0].path)
    model, rows = model_for(arguments.model, "refexp", "describe"), []
    arguments.out.mkdir(parents=True, exist_ok=True)
    for number, (photo, index) in enumerate(progress("describing", drawn, unit="box")):
        [text], (x, y, width, height) = ExportedReader(model, photo).describe([index]), photo.regions[index].box
        picture = ImageOps.exif_transpose(Image.open(photo.path)).convert("RGB")
        ImageDraw.Draw(picture).rectangle(
            (x, y, x + width, y + height), outline="lime", width=max(picture.size) // 300 + 1
        )
        picture.save(arguments.out / f"{number:03}.jpg")
        rows.append([f"{number:03}.jpg", text])
    return Table(f"Descriptions in {arguments.out}", ["picture", "text"], rows)


def _photos(arguments: argparse.Namespace) -> list[Photo]:
    return [each for each in read_grounding([arguments.data], Splitting()).photos if each.split == arguments.split]


PARTS = {"people": people, "parts": parts, "told-apart": told_apart, "pictures": pictures}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=PARTS)
    parser.add_argument("data", type=Path)
    parser.add_argument("--split", default="test")
    parser.add_argument("--model", help="a run of `deixis train` on the data, or `default`")
    parser.add_argument("--column", default="colour", help="for `people`: the one that has the classes")
    parser.add_argument("--one-class", help="for `people`: every box's class instead")
    parser.add_argument("--out", type=Path, default=Path("pictures"), help="for `pictures`")
    arguments = parser.parse_args()
    silence_libraries()
    print(PARTS[arguments.part](arguments))


if __name__ == "__main__":
    main()
