"""Scoring the boxes that a model or a result file gives for phrases, sets and classes."""

import dataclasses
from collections import Counter
from collections.abc import Sequence

from more_itertools import map_reduce

from deixis.api.asking import pinned_model, require_detector
from deixis.api.scoring import Evaluation, Scope, entries_table, for_each_photo
from deixis.core.errors import DeixisError
from deixis.core.storage import location
from deixis.data.dataset import Id, Photo
from deixis.data.formats import grefcoco
from deixis.data.formats.coco import read_detections
from deixis.data.formats.gref import Comprehension, Generation, read_results
from deixis.data.language.class_names import class_names, names_with, with_labels
from deixis.data.reading.assembly import assemble
from deixis.data.reading.sources import read_grounding
from deixis.evaluation.metrics.answers import (
    Answer,
    answers_from,
    describe_photo,
    generated_questions,
    generated_texts,
    human_questions,
    locate_all,
    write_answers,
)
from deixis.evaluation.metrics.average_precision import Matched
from deixis.evaluation.metrics.classes import DETECTION, named_rightly, photos_known, plain_table, with_made_phrases
from deixis.evaluation.metrics.comparison import Redrawn, redrawn_share
from deixis.evaluation.metrics.detection import detection_tables, score_detections
from deixis.evaluation.metrics.grounding import precision_table, score_answers, text_table
from deixis.evaluation.metrics.sets import SetAnswer, chosen_boxes, f1_of, score_sets, set_questions, set_table
from deixis.evaluation.tables import Table
from deixis.models.detectors.dense.choice import CONFIDENT
from deixis.models.detectors.dense.trained_on import TrainedOn
from deixis.serving.export.held_out import trained_on
from deixis.serving.runtime.predictor import Predictor, is_remote
from deixis.serving.runtime.queries import ExportedReader


def _located(answers: Sequence[Answer], photos: Sequence[Photo]) -> dict[str, Redrawn]:
    """Precision@1 for each data set, as in `precision_table`."""

    def name(answer: Answer) -> str:
        return f"{answer.sentence.source}, among {'detected' if answer.among_detected else 'true'} boxes"

    counted = (each for each in answers if each.among_detected or len(each.photo.regions) > 1)
    groups = map_reduce(counted, name, lambda each: (each.photo.id, each.is_right()))
    return {f"Precision@1: {key}": redrawn_share(some, [photo.id for photo in photos]) for key, some in groups.items()}


def evaluate_grounding(scope: Scope, boxes: str, generate: bool, k: int) -> Evaluation:
    """`boxes` is `true`, `detected`, `dataset` or the path of COCO results."""
    photos = scope.photos(scope.read_boxes, "refexp")
    with scope.new_to(photos) as unaware:
        if scope.results or any(map(human_questions, photos)):
            return _evaluate_sentences(unaware, photos, boxes, generate, k)
        folder = scope.folder("refexp")
        return _evaluate_classes(unaware, photos, trained_on(folder) if folder else None)


def _evaluate_sentences(scope: Scope, photos: list[Photo], boxes: str, generate: bool, k: int) -> Evaluation:
    if not generate and not any(region.sentences for photo in photos for region in photo.regions):
        raise DeixisError(f"{scope.data[0]} has no phrases in its {photos[0].split} split to be located.")
    results = read_results(scope.results) if scope.results else None
    counts: dict[str, int] = {}
    understood: Counter[bool] = Counter()
    if results is None:
        answers, understood = _ask_model(scope, _with_candidates(photos, boxes), boxes, generate)
        if scope.write:
            write_answers(scope.write, answers)
    elif generations := [entry for entry in results if isinstance(entry, Generation)]:
        texts, counts = generated_texts(generations, photos)
        answers, understood = _ask_model(scope, _with_candidates(photos, boxes), boxes, True, texts)
    else:
        entries = [entry for entry in results if isinstance(entry, Comprehension)]
        answers, counts = answers_from(entries, photos, among_detected=boxes != "true")
    scores = score_answers(answers, k=k, meteor=True, baselines=results is None)
    if results and not scope.model and isinstance(results[0], Generation):
        scores = {
            name: {"text": group["text"]} for name, group in scores.items() if "text" in group
        }  # There was no listener.
    split = photos[0].split
    tables = [precision_table(f"Locating on {split}", scores, within) for within in sorted({1, k})]
    tables.append(text_table(f"Generated against given sentences on {split}", scores))
    scored = Evaluation(
        {"split": split, "scores": scores, **counts}, [*tables, entries_table(counts)], _located(answers, photos)
    )
    return _with_understanding(scored, understood, "They are scored by the best box for the words that were read.")


def evaluate_sets(scope: Scope, boxes: str) -> Evaluation:
    """A phrase means every box of its photo that has it."""
    files = grefcoco.find(scope.data)
    read = (lambda _, splitting: assemble(list(map(grefcoco.read, files)), splitting)) if files else scope.read_boxes
    photos = [photo for photo in _with_candidates(scope.photos(read, "refexp"), boxes) if set_questions(photo)]
    if not photos:
        raise DeixisError(f"{scope.data[0]} has no phrases in that split to be located.")
    with scope.new_to(photos) as unaware:
        return _score_sets(pinned_model(unaware.model, "refexp", "locate"), photos, boxes)


def _score_sets(model: Predictor, photos: list[Photo], boxes: str) -> Evaluation:
    if boxes == "detected":
        require_detector(model)
    understood: Counter[bool] = Counter()

    def answer(photo: Photo) -> list[SetAnswer]:
        questions, reader = set_questions(photo), ExportedReader(model, photo, own_detector=boxes == "detected")
        asked = reader.ask([each.text for each in questions], among_detected=boxes != "true")
        chosen = (chosen_boxes(outputs, row, own) for own, outputs in asked for row in range(len(outputs["scores"])))
        answers = [SetAnswer(photo.id, *pair) for pair in zip(questions, chosen, strict=True)]
        understood.update(reader.understood)
        return answers

    answers = [each for _, some in for_each_photo(photos, answer) for each in some]
    scores, split = score_sets(answers), photos[0].split
    exact = ((each.photo, f1_of(each.chosen, each.question.targets) == 1) for each in answers)
    headlines = {"Pr@(F1=1)": redrawn_share(exact, [photo.id for photo in photos])}
    scored = Evaluation({"split": split, "scores": scores}, [set_table(split, scores)], headlines)
    return _with_understanding(scored, understood, "They choose no box, which is right for a phrase that means none.")


def _with_understanding(scored: Evaluation, understood: Counter[bool], note: str) -> Evaluation:
    """Adds how many phrases were not understood, if the model can tell. The `note` says how those were scored."""
    if not understood:
        return scored
    asked, refused = understood.total(), understood[False]
    row = [f"{refused:,}", f"{asked:,}", f"{refused / asked:.1%}"]
    table = Table("Phrases that were not understood", ["count", "of", "share"], [row], note)
    figures = scored.figures | {"not_understood": {"count": refused, "of": asked}}
    return dataclasses.replace(scored, figures=figures, tables=[*scored.tables, table])


def _evaluate_classes(scope: Scope, photos: list[Photo], record: TrainedOn | None) -> Evaluation:
    """For boxes without sentences: the model's detector, and phrases made from the boxes, as `deixis train` scores."""
    split = photos[0].split
    if not any(photo.regions for photo in photos):
        raise DeixisError(f"{scope.data[0]} has no box in its {split} split. Choose another with --split.")
    known = scope.card("refexp").get("classes", {})
    photos = [with_labels(photo, list(known)) for photo in photos]
    names = names_with(class_names(list(known), known), (each.category for photo in photos for each in photo.regions))
    model = pinned_model(scope.model, "refexp", "locate")
    detects = "detect" in model.signatures()

    def ask(photo: Photo) -> tuple[Photo, list[Answer], list[bool]]:
        reader, questions = ExportedReader(model, photo), human_questions(photo)
        answers = [each for among in sorted({False, detects}) for each in locate_all(questions, reader, among)]
        # A server doesn't say what its model calls each class.
        named = [] if is_remote(str(scope.model)) else named_rightly(photo, reader, names)
        return dataclasses.replace(photo, detections=reader.detect() if detects else ()), answers, named

    asked = [outcome for _, outcome in for_each_photo([with_made_phrases(photo, names) for photo in photos], ask)]
    scores = score_answers(answers := [each for _, some, _ in asked for each in some])
    tables, headlines = [precision_table(f"Locating on {split}", scores)], _located(answers, photos)
    if detects:
        named = [each for _, _, some in asked for each in some]
        scores[DETECTION] = score_detections([photo for photo, _, _ in asked], CONFIDENT, named)
        scores[DETECTION] |= {"photos": photos_known(photos, record)} if record else {}
        tables += detection_tables(split, scores[DETECTION])
        matched = Matched([photo for photo, _, _ in asked])
        means = dict(zip(("AP50", "AP50:95"), matched.average_precisions().values(), strict=True))
        headlines = (
            means | {f"AP50: {name}": matched.average_precisions(name)["ap50"] for name in matched.classes} | headlines
        )
    return Evaluation({"split": split, "scores": scores}, [plain_table(split, scores), *tables], headlines)


def descriptions(scope: Scope) -> tuple[list[Photo], dict[Id, str]]:
    """The split's photos, and the result file's or else the model's sentence for each described region."""
    photos = scope.photos(read_grounding, "refexp")
    if scope.results:
        entries = [entry for entry in read_results(scope.results) if isinstance(entry, Generation)]
        return photos, generated_texts(entries, photos)[0]
    model = pinned_model(scope.model, "refexp", "locate")
    described = for_each_photo(photos, lambda photo: describe_photo(photo, ExportedReader(model, photo)))
    return photos, {region: text for _, texts in described for region, text in texts.items()}


def _with_candidates(photos: list[Photo], boxes: str) -> list[Photo]:
    if boxes == "dataset" and not any(photo.detections for photo in photos):
        raise DeixisError("The data comes with no candidate boxes. Use --boxes true or --boxes detected.")
    if boxes in ("true", "detected", "dataset"):
        return photos
    if not location(boxes).is_file():
        raise DeixisError(f"--boxes {boxes} is not a file. Give true, detected, dataset or a COCO results file.")
    detections = read_detections(location(boxes), photos)
    return [dataclasses.replace(photo, detections=detections.get(photo.id, ())) for photo in photos]


def _ask_model(
    scope: Scope, photos: list[Photo], boxes: str, generate: bool, given: dict[Id, str] | None = None
) -> tuple[list[Answer], Counter[bool]]:
    """The answers, and the phrases counted by whether they were understood.

    With `given` sentences the model only listens, and without a model nobody does.
    """
    understood: Counter[bool] = Counter()
    model = pinned_model(scope.model, "refexp", "locate") if scope.model else None
    if model and boxes == "detected":
        require_detector(model)

    def answer(photo: Photo) -> list[Answer]:
        reader = ExportedReader(model, photo, own_detector=boxes == "detected") if model else None
        if given is not None:
            questions = generated_questions(photo, given)
        elif generate and reader:
            questions = generated_questions(photo, describe_photo(photo, reader))
        else:
            questions = human_questions(photo)
        if reader is None:
            return questions
        answers = locate_all(questions, reader, among_detected=boxes != "true")
        understood.update(reader.understood)
        return answers

    return [each for _, answers in for_each_photo(photos, answer) for each in answers], understood
