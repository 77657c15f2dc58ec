"""From answers about boxes to figures (Mao et al., section 8.1)."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from deixis.evaluation.metrics.answers import Answer
from deixis.evaluation.metrics.estimates import Estimate, as_percent, calibration_error, estimate
from deixis.evaluation.metrics.text import METRIC_NAMES, score_texts
from deixis.evaluation.tables import Table


def precision(answers: Iterable[Answer], within: int = 1) -> Estimate | None:
    return estimate((answer.photo.id, answer.is_right(within)) for answer in answers)


def is_a_test(answer: Answer) -> bool:
    """Choosing among one true box tests nothing."""
    return answer.among_detected or len(answer.photo.regions) > 1


def headline_score(answers: Iterable[Answer]) -> float | None:
    """Precision@1 of people's sentences among true boxes, all data sets together. Epochs and gates go by it."""
    outcomes = [a.is_right() for a in answers if is_a_test(a) and not (a.is_generated or a.among_detected)]
    return sum(outcomes) / len(outcomes) if outcomes else None


def coverage(answers: Iterable[Answer]) -> float | None:
    """The share of the objects that were asked about among detected boxes which any of those fits."""
    covered = {(a.photo.id, a.region.id): bool(a.hits.any()) for a in answers if a.among_detected}
    return sum(covered.values()) / len(covered) if covered else None


def score_answers(
    answers: Iterable[Answer], *, k: int = 2, meteor: bool = False, baselines: bool = True
) -> dict[str, Any]:
    """Figures by data set, and by its subsets, such as `refcoco testA`.

    `baselines` needs every candidate box to be ranked, which a result file doesn't promise.
    """
    groups: dict[str, list[Answer]] = defaultdict(list)
    for answer in answers:
        groups[answer.sentence.source].append(answer)
        if answer.sentence.subset:
            groups[f"{answer.sentence.source} {answer.sentence.subset}"].append(answer)
    return {name: _score_group(group, k, meteor, baselines) for name, group in sorted(groups.items())}


def _score_group(answers: Sequence[Answer], k: int, meteor: bool, baselines: bool) -> dict[str, Any]:
    scores: dict[str, Any] = {}
    for name, among_detected in (("true_boxes", False), ("detected_boxes", True)):
        if chosen := [a for a in answers if a.among_detected == among_detected and is_a_test(a)]:
            scores[name] = _precisions(chosen, k) | (_baselines(chosen) if baselines else {})
    scores["sentences_without_rivals"] = sum(not is_a_test(a) and not a.is_generated for a in answers)
    generated = {(a.photo.id, a.region.id): a for a in answers if a.is_generated}
    if any(answer.sentence.text for answer in generated.values()):
        scores["text"] = score_generated(list(generated.values()), meteor)
    return scores


def score_generated(answers: Sequence[Answer], meteor: bool) -> dict[str, Any]:
    """Compares each generated sentence with people's for the same object in the same data set."""
    references = {
        index: [human.text for human in answer.region.sentences if human.source == answer.sentence.source]
        for index, answer in enumerate(answers)
    }
    scores = score_texts(dict(enumerate(answer.sentence.text for answer in answers)), references, meteor=meteor)
    return {**scores.values, "notes": scores.notes}


def _precisions(answers: Sequence[Answer], k: int) -> dict[str, Any]:
    scores: dict[str, Any] = {}
    for name, is_generated in (("human", False), ("generated", True)):
        if chosen := [answer for answer in answers if answer.is_generated == is_generated]:
            scores[name] = {f"precision_at_{within}": precision(chosen, within) for within in (1, k)}
    if sure := [(a.confidence, a.is_right()) for a in answers if a.confidence is not None and not a.is_generated]:
        scores["calibration_error"] = calibration_error(sure)
    return scores


def _baselines(answers: Sequence[Answer]) -> dict[str, Any]:
    asked = [answer for answer in answers if not answer.is_generated] or answers
    objects = {(answer.photo.id, answer.region.id): answer for answer in asked}.values()
    return {
        "chance": estimate((a.photo.id, a.hits.mean() if a.ranked else 0) for a in asked),
        "largest_box": estimate((a.photo.id, _largest_is_right(a)) for a in asked),
        "coverage": estimate((a.photo.id, bool(a.hits.any())) for a in objects),
    }


def _largest_is_right(answer: Answer) -> bool:
    areas = [box.width * box.height for box in answer.ranked]
    return bool(areas) and bool(answer.hits[areas.index(max(areas))])


def precision_table(title: str, scores: dict[str, Any], within: int = 1) -> Table:
    rows = []
    for name, group in scores.items():
        for key, label in (("true_boxes", "true"), ("detected_boxes", "detected")):
            if figures := group.get(key):
                found = [figures.get(kind, {}).get(f"precision_at_{within}") for kind in ("human", "generated")]
                baselines = [figures.get(kind) for kind in ("chance", "largest_box", "coverage")]
                means = [f"{100 * figure['value']:.1f}" if figure and within == 1 else "–" for figure in baselines]
                error = figures.get("calibration_error") if within == 1 else None
                rows.append([name, label, *map(as_percent, found), *means, "–" if error is None else f"{error:.3f}"])
    header = [
        "data set",
        "boxes",
        "given sentences",
        "generated",
        "chance",
        "largest box",
        "covered",
        "calibration error",
    ]
    notes = [f"Precision@{within} in % at IoU 0.5, with 95% intervals resampled by photo."]
    notes += [
        f"{name}: {count} sentences are left out of the true boxes' figures, as their photos have one box; "
        "detected boxes can test them."
        for name, group in scores.items()
        if (count := group.get("sentences_without_rivals"))
    ]
    return Table(title, header, rows, " ".join(notes)).without_blank_columns()


def text_table(title: str, scores: dict[str, Any]) -> Table:
    texts = {name: group["text"] for name, group in scores.items() if "text" in group}
    shown = [key for key in METRIC_NAMES if any(key in figures for figures in texts.values())]
    rows = [[name, *(f"{figures[key]:.3f}" for key in shown)] for name, figures in texts.items()]
    notes = dict.fromkeys(note for figures in texts.values() for note in figures["notes"])
    return Table(title, ["data set", *(METRIC_NAMES[key] for key in shown)], rows, " ".join(notes))
