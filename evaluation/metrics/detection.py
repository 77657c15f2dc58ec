"""From a detector's boxes to figures: COCO's average precision, coverage, confusions and the worst misses."""

import io
from collections import Counter
from collections.abc import Sequence
from contextlib import redirect_stdout
from operator import itemgetter
from typing import Any

import numpy as np
from more_itertools import map_reduce
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from deixis.core.limits import MAX_BOXES
from deixis.data.boxes import iou
from deixis.data.dataset import HIT_IOU, Detection, Photo, Region
from deixis.evaluation.metrics.estimates import estimate, interval, redraws, with_interval
from deixis.evaluation.tables import Table

MISSED, NOTHING = "(missed)", "(nothing there)"
MOST_CONFUSED = 20
"""Classes in a confusion matrix."""

Pair = tuple[Region | None, Detection | None]


def score_detections(photos: Sequence[Photo], confident: float, named: Sequence[bool] = ()) -> dict[str, Any]:
    """Figures from 0 to 1 for the photos' `detections` against their true boxes, of which there must be one.

    Average precision takes every detection. The rest take those whose confidence is `confident` or more.
    `named` says, for true boxes, whether each one's description had the right class.
    Under `intervals` is each figure's 95% interval, for other photos of the same kind.
    """
    by_photo = [paired(photo, confident) for photo in photos]
    pairs = [pair for some in by_photo for pair in some]
    confusion = Counter(
        (true.category if true else NOTHING, found.category if found else MISSED) for true, found in pairs
    )
    objects = Counter(true.category for true, _ in pairs if true)
    classes = sorted(objects)
    precisions, redrawn = _precisions(photos, classes)

    def averages(some: slice) -> dict[str, Any]:
        figures = {"ap50": float(precisions[0, some].mean()), "ap": float(precisions[:, some].mean())}
        again = {"ap50": redrawn[:, 0, some].mean(1), "ap": redrawn[:, :, some].mean((1, 2))}
        return figures | {"intervals": {name: interval(figures[name], again[name]) for name in figures}}

    placed = [(number, *pair) for number, some in enumerate(by_photo) for pair in some]
    shares = {
        "coverage": estimate((photo, bool(found)) for photo, true, found in placed if true),
        "precision": estimate((photo, _is_right(true, found)) for photo, true, found in placed if found),
        "naming": estimate(enumerate(named)),
    }
    figures = averages(slice(None))
    for name, share in shares.items():
        figures[name] = share["value"] if share else None
        figures["intervals"][name] = [share["low"], share["high"]] if share else None
    return figures | {
        "classes": {name: {"boxes": objects[name], **averages(slice(i, i + 1))} for i, name in enumerate(classes)},
        "confusion": [[*names, count] for names, count in sorted(confusion.items())],
    }


def paired(photo: Photo, confident: float) -> list[Pair]:
    """Each true box with the confident detection on it, of whatever class, and then the detections on nothing."""
    found = sorted(
        (each for each in photo.detections if each.confidence >= confident), key=lambda each: -each.confidence
    )
    overlaps = iou([each.box for each in found], [region.box for region in photo.regions])
    taken: dict[int, Detection] = {}
    false: list[Pair] = []
    for detection, row in zip(found, overlaps, strict=True):
        row[list(taken)] = 0
        if row.max(initial=0) >= HIT_IOU:
            taken[int(row.argmax())] = detection
        else:
            false.append((None, detection))
    return [*((region, taken.get(index)) for index, region in enumerate(photo.regions)), *false]


def worst_misses(photos: Sequence[Photo], confident: float, count: int) -> list[dict[str, Any]]:
    """Up to `count` photos with the most mistakes, each with its boxes' looks, and its mistakes in words."""
    worst = []
    for photo in photos:
        boxes: list[tuple[str, Any]] = []
        mistakes: dict[str, Counter[str]] = {"missed": Counter(), "misnamed": Counter(), "false": Counter()}
        for true, found in paired(photo, confident):
            if found:
                boxes.append(("right" if _is_right(true, found) else "wrong", found.box))
            if true and not _is_right(true, found):
                boxes.append(("truth", true.box))
                mistakes["misnamed" if found else "missed"][
                    f"{true.category} as {found.category}" if found else true.category
                ] += 1
            elif found and not true:
                mistakes["false"][found.category] += 1
        lines = [
            (kind, ", ".join(f"{n} {name}" for name, n in some.items())) for kind, some in mistakes.items() if some
        ]
        if total := sum(some.total() for some in mistakes.values()):
            worst.append({"photo": photo.path, "boxes": boxes, "lines": lines, "mistakes": total})
    return sorted(worst, key=itemgetter("mistakes"), reverse=True)[:count]


def detection_tables(split: str, figures: dict[str, Any]) -> list[Table]:
    """Average precision by class, and the confusion matrix, from what `score_detections` gave."""
    classes = figures["classes"]
    everything = figures | {"boxes": sum(each["boxes"] for each in classes.values())}
    rows = [
        [name, f"{each['boxes']:,}", *(with_interval(each[ap], *each["intervals"][ap]) for ap in ("ap50", "ap"))]
        for name, each in [*classes.items(), ("all classes", everything)]
    ]
    note = f"Average precision in %, by pycocotools with up to {MAX_BOXES:,} boxes a photo. Each class counts equally."
    note += " In brackets is the 95% interval."

    counts = Counter({(true, found): count for true, found, count in figures["confusion"]})
    uses: Counter[str] = Counter()
    for names, count in counts.items():
        uses.update(dict.fromkeys(set(names) - {MISSED, NOTHING}, count))
    shown = sorted(name for name, _ in uses.most_common(MOST_CONFUSED))
    numbered = [(f"{number}. {name}", name) for number, name in enumerate(shown, 1)] + [(NOTHING, NOTHING)]
    matrix = [[title, *(str(counts[true, found] or "") for found in (*shown, MISSED))] for title, true in numbered]
    legend = "A row is a true class, and a column the label of the confident box on it."
    legend += f" These are the {MOST_CONFUSED} commonest classes." * (len(uses) > MOST_CONFUSED)
    return [
        Table(f"Detecting on {split}", ["class", "true boxes", "AP50", "AP50:95"], rows, note),
        Table(f"Confusions on {split}", ["true class", *map(str, range(1, len(shown) + 1)), MISSED], matrix, legend),
    ]


def _is_right(true: Region | None, found: Detection | None) -> bool:
    return bool(true and found and true.category == found.category)


def _precisions(photos: Sequence[Photo], classes: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Each class's average precision at each IoU from 0.5 to 0.95, [10, C], and the same in R `redraws`, [R, 10, C]."""
    ids = {name: number for number, name in enumerate(classes)}

    def indexed(boxes: list[list[Any]]) -> COCO:
        listed = [(image, each) for image, some in enumerate(boxes) for each in some if each.category in ids]
        coco = COCO()
        coco.dataset = {
            "images": [{"id": image} for image in range(len(boxes))],
            "categories": [{"id": number} for number in ids.values()],
            "annotations": [
                {"id": number, "image_id": image, "category_id": ids[each.category], "bbox": list(each.box)}
                | {"area": each.box.width * each.box.height, "iscrowd": 0, "score": getattr(each, "confidence", 1)}
                for number, (image, each) in enumerate(listed, 1)
            ],
        }
        coco.createIndex()
        return coco

    with redirect_stdout(io.StringIO()):
        truth, found = (indexed([getattr(photo, kind) for photo in photos]) for kind in ("regions", "detections"))
        scorer = COCOeval(truth, found, "bbox")
        scorer.params.maxDets, scorer.params.areaRng = [MAX_BOXES], scorer.params.areaRng[:1]
        scorer.evaluate()
        scorer.accumulate()
    matches, drawn = map_reduce(filter(None, scorer.evalImgs), itemgetter("category_id")), redraws(len(photos))
    # Each class gets its own draws of the prior, or those of many small classes would all pull one way.
    redrawn = [_redrawn(matches[i], drawn[0], np.roll(drawn[1], i), np.roll(drawn[2], i)) for i in ids.values()]
    return scorer.eval["precision"][:, :, :, 0, 0].mean(axis=1), np.stack(redrawn, axis=2)


def _redrawn(
    matches: list[dict[str, Any]], weights: np.ndarray, success: np.ndarray, failure: np.ndarray
) -> np.ndarray:
    """One class's average precision [R, 10], from pycocotools' `matches` for each photo and from `redraws`."""
    order = np.argsort(-np.concatenate([each["dtScores"] for each in matches]), kind="stable")
    photos = np.repeat([each["image_id"] for each in matches], [len(each["dtIds"]) for each in matches])[order]
    objects = sum(weights[:, each["image_id"]] * len(each["gtIds"]) for each in matches) + success + failure
    # The prior's success is a right box that outranks all others, and its failure an object that is never found.
    ranked = np.column_stack([success, weights[:, photos]])
    listed, averages = ranked.cumsum(1), []
    for row in np.hstack([each["dtMatches"] for each in matches])[:, order]:
        right = np.flatnonzero(np.append(True, row > 0))
        precision = ranked[:, right].cumsum(1) / listed[:, right]
        averages.append(
            (np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1] * ranked[:, right]).sum(1) / objects
        )
    return np.stack(averages, axis=1)
