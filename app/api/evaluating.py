"""Scoring a model or a result file on a data set, for `deixis evaluate` and `deixis rate`."""

import dataclasses
import html
import json
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal, TypeVar

from more_itertools import map_reduce

from deixis.api.asking import folder_of, model_with, pinned_model, require_detector
from deixis.api.captioning import caption_one
from deixis.components.examples import DataSettings, announce, check_losses
from deixis.core.errors import DeixisError
from deixis.core.progress import progress
from deixis.core.storage import location, one_or_many
from deixis.data.dataset import Dataset, Id, Photo, Problem, Split
from deixis.data.formats import grefcoco
from deixis.data.formats.coco import read_caption_results, read_detections, write_caption_results
from deixis.data.formats.gref import Comprehension, Generation, read_results
from deixis.data.language.class_names import class_names, names_with, with_labels
from deixis.data.language.words import new_concept, words_meant
from deixis.data.reading.assembly import assemble
from deixis.data.reading.sources import read_captions, read_data, read_grounding
from deixis.data.splitting.splits import Splitting
from deixis.evaluation.metrics.answers import (
    Answer,
    answers_from,
    count_entries,
    describe_photo,
    generated_questions,
    generated_texts,
    human_questions,
    locate_all,
    write_answers,
)
from deixis.evaluation.metrics.average_precision import Matched
from deixis.evaluation.metrics.captions import caption_table, f1_table, score_captions
from deixis.evaluation.metrics.classes import DETECTION, named_rightly, photos_known, plain_table, with_made_phrases
from deixis.evaluation.metrics.comparison import Redrawn, comparison_table, differences, redrawn_share
from deixis.evaluation.metrics.detection import detection_tables, score_detections
from deixis.evaluation.metrics.grounding import precision_table, score_answers, text_table
from deixis.evaluation.metrics.sets import SetAnswer, chosen_boxes, f1_of, score_sets, set_questions, set_table
from deixis.evaluation.tables import Table
from deixis.models.detectors.dense.choice import CONFIDENT
from deixis.models.detectors.dense.trained_on import TrainedOn
from deixis.serving.export.card import read_card
from deixis.serving.export.held_out import new_to, trained_on
from deixis.serving.runtime.predictor import Predictor, is_remote
from deixis.serving.runtime.queries import ExportedReader
from deixis.serving.runtime.status import Code, ServingError

T = TypeVar("T")


@dataclass(frozen=True)
class Scope:
    """What is scored, and on which data."""

    data: Sequence[Path]
    split: Split | None
    model: str | None
    results: Path | None
    write: Path | None = None
    splitter: str | None = None
    """The model whose training says how the data is read and split, if it is not `model`."""

    def _splitting_card(self, task: str) -> dict[str, Any]:
        return dataclasses.replace(self, model=self.splitter or self.model).card(task)

    def folder(self, task: str) -> Path | None:
        return folder_of(self.model, task)

    def card(self, task: str) -> dict[str, Any]:
        return read_card(folder) if (folder := self.folder(task)) else {}

    def photos(self, read: Callable[[Sequence[Path], Splitting], Dataset], task: str) -> list[Photo]:
        """The chosen split's. Where the data gives none, it is drawn as it was when the model was trained."""
        settings = DataSettings(**self._splitting_card(task).get("recipe", {}).get("data", {}))
        dataset = read(self.data, settings.splitting)
        announce(dataset.problems)
        check_losses(len(dataset.photos), dataset.problems, settings.max_lost_share)
        split = self.split or ("test" if any(photo.split == "test" for photo in dataset.photos) else "val")
        if photos := [photo for photo in dataset.photos if photo.split == split]:
            return photos
        raise DeixisError(f"{self.data[0]} has no {split} split. Choose another with --split.")

    def read_boxes(self, paths: Sequence[Path], splitting: Splitting) -> Dataset:
        """As the model's training read them: to a trained detector, an unlabelled photo is not one of nothing."""
        data = read_data(paths, "boxes", lower_case=True, for_detector="classes" in self._splitting_card("refexp"))
        return assemble(data.annotations, splitting)

    @contextmanager
    def new_to(self, photos: Sequence[Photo]) -> Iterator["Scope"]:
        """With the model as it was before it learnt from any of `photos` that were held out for its scores."""
        if folder := self.folder("refexp"):
            with new_to(folder, photos) as model:
                yield dataclasses.replace(self, model=str(model))
        else:
            yield self


@dataclass(frozen=True)
class Evaluation:
    """Scores on one split. As text, and in Jupyter, it is the tables that `deixis evaluate` prints."""

    figures: dict[str, Any]
    tables: Sequence[Table]
    _headlines: Mapping[str, Redrawn] = dataclasses.field(default_factory=dict, repr=False, compare=False)

    def to_dict(self) -> dict[str, Any]:
        """As `--json` prints it."""
        return dict(json.loads(json.dumps(self.figures)))

    def __str__(self) -> str:
        headline, *others = self.tables
        return "\n\n".join(map(str, [headline if headline.rows else headline.note, *(t for t in others if t.rows)]))

    def _repr_markdown_(self) -> str:
        return html.escape(str(self), quote=False)  # Class names are the user's text.


def evaluate(
    data: str | Path | Sequence[str | Path],
    *,
    model: str | Path | Sequence[str | Path] | None = None,
    split: Split | None = None,
    results: str | Path | None = None,
    boxes: str | Path = "true",
    sentences: Literal["human", "generated"] = "human",
    k: int = 2,
    sets: bool = False,
    captions: bool = False,
    words: str | Sequence[str] = (),
    write: str | Path | None = None,
) -> Evaluation:
    """Scores a model, or anyone's file of `results`, on `data`. The arguments are those of `deixis evaluate`.

    Several models are set side by side, on the first one's split.
    """
    models = list(dict.fromkeys(map(str, one_or_many(model or []))))
    if len(models) > 1 and (write or results or captions or words):
        raise DeixisError("Several models are compared on boxes and phrases: drop --results, --write and --captions.")
    if write and results:
        raise DeixisError("--write saves a model's own answers, so it can't go with --results.")
    if k < 1:
        raise DeixisError(f"-k can't be {k}. Give a whole number from 1 up.")
    if sentences not in ("human", "generated"):
        raise DeixisError(f"--sentences can't be {sentences!r}. Give human or generated.")
    if not (paths := tuple(map(location, one_or_many(data)))):
        raise DeixisError("There is nothing to score on. Name a folder, an annotation file or a zip.")
    read, written = (location(each) if each else None for each in (results, write))
    scope = Scope(paths, split, models[0] if models else None if results else "default", read, written)
    if captions or words:
        return evaluate_captions(scope, [words] if isinstance(words, str) else words)
    if sets or grefcoco.find(paths):
        if results or write or sentences != "human":
            raise DeixisError("Sets are scored on a model's own answers: drop --results, --write and --sentences.")
        scored = partial(evaluate_sets, boxes=str(boxes))
    else:
        scored = partial(evaluate_grounding, boxes=str(boxes), generate=sentences == "generated", k=k)
    if len(models) < 2:
        return scored(scope)
    for each in models:  # Before the first is scored, which takes a while.
        model_with("locate", each)
    return _compared({each: scored(dataclasses.replace(scope, model=each, splitter=models[0])) for each in models})


def _compared(models: Mapping[str, Evaluation]) -> Evaluation:
    first, *_ = models.values()
    headlines, split = {name: each._headlines for name, each in models.items()}, first.figures["split"]
    figures = {
        "split": split,
        "models": {name: each.figures for name, each in models.items()},
        "differences": {name: differences(first._headlines, headlines[name]) for name in list(models)[1:]},
    }
    warnings = [
        f"\nThe scores of {name} flatter: it had learnt from {known:,} of these photos."
        for name, each in models.items()
        if (known := each.figures["scores"].get(DETECTION, {}).get("photos", {}).get("before_scoring"))
    ]
    table = comparison_table(split, headlines)
    return Evaluation(figures, [dataclasses.replace(table, note=table.note + "".join(warnings))])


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


def for_each_photo(photos: Sequence[Photo], ask: Callable[[Photo], T]) -> list[tuple[Photo, T]]:
    """A photo that the model can't decode is set aside and counted, as it is in a run."""
    answered, problems = [], []
    for photo in progress("asking the model", photos, unit="photo"):
        try:
            answered.append((photo, ask(photo)))
        except ServingError as error:
            if error.code != Code.INVALID_ARGUMENT:
                raise
            problems.append(Problem("corrupt photos", photo.path, str(error), loses_photo=True))
    announce(problems)
    check_losses(len(answered), problems, DataSettings().max_lost_share)
    return answered


def entries_table(counts: dict[str, int]) -> Table:
    rows = [[name.replace("_", " "), f"{count:,}"] for name, count in counts.items()]
    return Table("The result file", ["", "count"], rows, "Missing entries count as misses.")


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


def evaluate_captions(scope: Scope, words: Sequence[str]) -> Evaluation:
    photos = scope.photos(read_captions, "caption")
    counts: dict[str, int] = {}
    if scope.results:
        given = {str(photo): text for photo, text in read_caption_results(scope.results).items()}
        captions = {photo.id: given[str(photo.id)] for photo in photos if str(photo.id) in given}
        counts = count_entries({str(photo.id) for photo in photos}, set(given))
    else:
        model = pinned_model(scope.model, "caption", "caption")
        answered = for_each_photo(photos, lambda photo: caption_one(model, location(photo.path)).text)
        photos, captions = [photo for photo, _ in answered], {photo.id: text for photo, text in answered}
    if scope.write:
        write_caption_results(scope.write, captions)
    concepts = [new_concept(word.lower()) for word in words_meant(words)]
    scores, split = score_captions(captions, photos, concepts, meteor=True), photos[0].split
    tables = [caption_table(f"Captions on {split}", {"all": scores}), f1_table("Words", {"F1": scores})]
    return Evaluation({"split": split, "scores": scores, **counts}, [*tables, entries_table(counts)])
