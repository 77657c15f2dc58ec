"""From a detector's boxes to figures: COCO's average precision, coverage, confusions and the worst misses."""

from collections import Counter
from collections.abc import Sequence
from operator import itemgetter
from typing import Any

from deixis.core.limits import MAX_BOXES
from deixis.data.boxes import iou
from deixis.data.dataset import HIT_IOU, DetectedBox, Photo, Region
from deixis.evaluation.metrics.average_precision import Matched
from deixis.evaluation.metrics.estimates import estimate, interval, with_interval
from deixis.evaluation.metrics.thresholds import as_share
from deixis.evaluation.tables import Table

MISSED, NOTHING = "(missed)", "(nothing there)"
MOST_CONFUSED = 20
"""Classes in a confusion matrix."""

Pair = tuple[Region | None, DetectedBox | None]


def score_detections(photos: Sequence[Photo], confident: float, named: Sequence[bool] = ()) -> dict[str, Any]:
    """Figures from 0 to 1 for the photos' `detections` against their true boxes, of which there must be one.

    Average precision takes every detection. The rest take those whose confidence is `confident` or more.
    `named` says, for true boxes, whether each one's description had the right class.
    Under `intervals` is each figure's 95% interval, for other photos of the same kind.
    """
    pairs = [(number, *pair) for number, photo in enumerate(photos) for pair in paired(photo, confident)]
    confusion = Counter(
        (true.category if true else NOTHING, found.category if found else MISSED) for _, true, found in pairs
    )
    matched = Matched(photos)

    def averages(name: str | None) -> dict[str, Any]:
        figures = matched.average_precisions(name)
        intervals = {key: interval(*figure) for key, figure in figures.items()}
        return {key: figure.value for key, figure in figures.items()} | {"intervals": intervals}

    def of_class(name: str) -> dict[str, Any]:
        curve = matched.curve(name)
        at = min(curve.points, key=lambda point: abs(point.threshold - confident))
        counts = {"found": curve.found, "right": curve.right}
        return {"boxes": curve.boxes, **averages(name), "precision": at.precision, "recall": at.recall, "curve": counts}

    shares = {
        "coverage": estimate((photo, bool(found)) for photo, true, found in pairs if true),
        "precision": estimate((photo, _is_right(true, found)) for photo, true, found in pairs if found),
        "naming": estimate(enumerate(named)),
    }
    figures = averages(None)
    for name, share in shares.items():
        figures[name] = share["value"] if share else None
        figures["intervals"][name] = [share["low"], share["high"]] if share else None
    return figures | {
        "classes": {name: of_class(name) for name in matched.classes},
        "confusion": [[*names, count] for names, count in sorted(confusion.items())],
    }


def paired(photo: Photo, confident: float) -> list[Pair]:
    """Each true box with the confident detection on it, of whatever class, and then the detections on nothing."""
    found = sorted(
        (each for each in photo.detections if each.confidence >= confident), key=lambda each: -each.confidence
    )
    overlaps = iou([each.box for each in found], [region.box for region in photo.regions])
    taken: dict[int, DetectedBox] = {}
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
    classes: dict[str, Any] = figures["classes"]
    everything: Any = figures | {"boxes": sum(each["boxes"] for each in classes.values())}
    rows = [
        [name, f"{each['boxes']:,}", *(with_interval(each[ap], *each["intervals"][ap]) for ap in ("ap50", "ap"))]
        + [as_share(each.get(share)) if "curve" in each else "–" for share in ("precision", "recall")]
        for name, each in [*classes.items(), ("all classes", everything)]
    ]
    note = f"Average precision in %, by pycocotools with up to {MAX_BOXES:,} boxes a photo. Each class counts equally."
    note += " In brackets is the 95% interval. Precision and recall are those of the confident boxes."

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
        Table(f"Detecting on {split}", ["class", "true boxes", "AP50", "AP50:95", "precision", "recall"], rows, note),
        Table(f"Confusions on {split}", ["true class", *map(str, range(1, len(shown) + 1)), MISSED], matrix, legend),
    ]


def _is_right(true: Region | None, found: DetectedBox | None) -> bool:
    return bool(true and found and true.category == found.category)
