"""The stage that decides how a detector of the user's classes is trained, and says how long that will take."""

import bisect
from collections.abc import Callable
from functools import partial
from itertools import chain, islice
from typing import Literal

from deixis.components.artifacts import Examples, TrainedModel
from deixis.components.examples import save_examples
from deixis.components.refexp.duration import Workload
from deixis.components.stage import Context, Stage
from deixis.core.errors import DeixisError
from deixis.core.progress import say
from deixis.data.dataset import Photo
from deixis.data.language.class_names import ClassName, with_labels
from deixis.models.detectors.dense.choice import CHOICE_FILE, Choice
from deixis.models.detectors.dense.memory import MEMORY_FILE
from deixis.models.detectors.dense.planning import Photos, Plan, plan
from deixis.models.detectors.dense.settings import DINOV2_BASE, DenseSettings
from deixis.models.detectors.dense.views import BoxedPhoto, View

LearnsHeldOut = Literal["drawn", "all", "none"]
EFFORTS = tuple(round(2 ** (step / 4), 3) for step in range(-20, 17))
MINUTES_ON_A_GPU = 15
MINUTES_TO_GROW = 45
"""Whoever gives less is setting a limit, and would not thank us for a model that answers more slowly."""


class Planned(Examples):
    """Photos whose every box has a class, and the unlabelled ones that can be afforded.

    Summary: also the detector's `classes` in order, `backbone`, `grid`, `effort`, `learns_held_out`, and whether it
    `has_trials` of the stock detector and of a closer look.
    """

    def is_learnt_late(self, photo: Photo) -> bool:
        return _is_learnt_late(photo, self.summary["learns_held_out"])

    def settled(self, settings: DenseSettings) -> DenseSettings:
        """The recipe's settings, with what they left to the planner."""
        return settings.grown_to(self.summary["backbone"]).model_copy(update={"grid": self.summary["grid"]})

    def plan(self, settings: DenseSettings) -> Plan:
        summary = self.summary
        given = _photos(self, summary["classes"], summary["learns_held_out"])
        return plan(given, self.settled(settings), summary["effort"])

    def views(self, work: Plan) -> dict[str, tuple[View, ...]]:
        """Of each photo that is learnt from, by its path."""
        photos = chain(self.photos("train"), filter(self.is_learnt_late, self.photos()))
        return {photo.path: views for photo, views in zip(photos, work.views, strict=True)}


class DetectorPlanner(Stage[Planned]):
    """Photos with boxes, to the same with the classes to learn, and with the effort that fits in `minutes`."""

    produces = Planned
    gpus = "one"

    examples: Stage[Examples]
    earlier: Stage[TrainedModel] | None
    settings: DenseSettings
    minutes: float | None
    learns_held_out: LearnsHeldOut
    asked_photos: int
    with_listeners: bool
    with_looks: bool
    with_stock: bool

    def run(self, context: Context, output: Planned) -> None:
        from deixis.models.training.devices import training_devices
        from deixis.models.training.speed import Speed, about

        examples = context.get(self.examples)
        old = [name.label for name in earlier_names(context, self.earlier)]

        def save(unlabelled: int | None) -> None:
            labelled = (with_labels(photo, old) for photo in examples.photos())
            save_examples(output, chain(labelled, islice(examples.unlabelled(), unlabelled)), examples.problems)

        save(unlabelled=None)
        classes = self._classes(context, old, output)
        given, settings = _photos(output, classes, self.learns_held_out), self._settings(context, bool(old))
        workload = Workload(
            output.counts,
            len(classes),
            self.with_listeners,
            self.with_looks,
            self.with_stock,
            self.asked_photos,
            Speed.measure(),
        )

        def seconds(settings: DenseSettings, effort: float, has_trials: bool) -> float:
            return workload.seconds(plan(given, settings, effort), has_trials)

        effort, has_trials = 1.0, True
        if minutes := self.minutes or (MINUTES_ON_A_GPU if training_devices() else None):
            has_trials = not self.minutes or seconds(settings, 0.25, has_trials=True) <= 60 * minutes
            may_grow = settings.may_grow and not old and (not self.minutes or minutes >= MINUTES_TO_GROW)
            if may_grow and seconds(larger := settings.grown_to(DINOV2_BASE), 1, has_trials) <= 60 * minutes:
                settings = larger
            effort = _affordable(minutes, partial(seconds, settings, has_trials=has_trials))
            effort = effort if self.minutes else max(effort, 1)
        work = plan(given, settings, effort)
        save(work.unlabelled)
        facts = {"grid": work.grid, "effort": effort, "learns_held_out": self.learns_held_out, "has_trials": has_trials}
        output.write_summary(**output.summary, classes=classes, backbone=settings.weights, **facts)

        size = f"{len(classes)} classes; photos as about {work.grid}×{work.grid} cells"
        say(f"  {size}; {sum(map(len, work.views)):,} views; {work.steps:,} steps")
        if settings.weights != self.settings.weights:
            say(f"  Its backbone is {settings.weights}, which sees more and answers more slowly.")
        if self.settings.grid and (finer := _own_grid(given, settings)) > 1.5 * work.grid:
            say(f"  Small objects will be missed at that scale. For these, deixis would choose detector.grid={finer}.")
        if work.unlabelled < given.unlabelled:
            say(f"  It uses {work.unlabelled:,} of the unlabelled photos, and with more --minutes it would use more.")
        total = seconds(settings, effort, has_trials)
        say(f"  This should take {about(total)} on this machine, or less if features are cached.")
        if has_trials and (extra := workload.closer_look_seconds):
            say(f"  If crops turn out to name the classes better, they add {about(extra)}.")
        if self.minutes and total > 66 * self.minutes:
            say(f"  That is more than --minutes {self.minutes:g}, since exporting and checking take so long.")

    def _classes(self, context: Context, old: list[str], examples: Examples) -> list[str]:
        boxed = {region.category for photo in examples.photos("train") for region in photo.regions}
        if self.earlier and not old:
            say("  --init-from names a model without a trained detector, so this one starts afresh")
        elif self.earlier and not (context.get(self.earlier).path / MEMORY_FILE).exists():
            _check_without_memory([label for label in old if label not in boxed])
        return old + sorted(boxed - {*old})

    def _settings(self, context: Context, continues: bool) -> DenseSettings:
        """What an earlier detector knows, it knows through its own backbone and at its own scale."""
        if not (self.earlier and continues):
            return self.settings
        from deixis.models.detectors.dense.detector import DenseDetector

        old = DenseDetector.load(context.get(self.earlier).path).settings
        return self.settings.grown_to(old.weights).model_copy(update={"grid": self.settings.grid or old.grid})


def _own_grid(given: Photos, settings: DenseSettings) -> int:
    return plan(given, settings.model_copy(update={"grid": None})).grid


def _affordable(minutes: float, seconds: Callable[[float], float]) -> float:
    """The greatest effort that fits, from the `seconds` that each takes."""
    # Saving a further tenth of what can't be shortened isn't worth the accuracy that it costs.
    allowed = max(60 * minutes, 1.1 * seconds(EFFORTS[0]))
    return EFFORTS[bisect.bisect(EFFORTS, allowed, key=seconds) - 1]


def earlier_names(context: Context, earlier: Stage[TrainedModel] | None) -> tuple[ClassName, ...]:
    """Empty unless there is an earlier model, and it has a trained detector."""
    has_classes = earlier and (context.get(earlier).path / CHOICE_FILE).exists()
    return Choice.read(context.get(earlier).path).names if earlier and has_classes else ()


def _is_learnt_late(photo: Photo, which: LearnsHeldOut) -> bool:
    return photo.split != "train" and (which == "all" or (which == "drawn" and photo.is_drawn))


def _photos(examples: Examples, classes: list[str], which: LearnsHeldOut) -> Photos:
    train = [BoxedPhoto.of(photo, classes) for photo in examples.photos("train")]
    late = [BoxedPhoto.of(photo, classes) for photo in examples.photos() if _is_learnt_late(photo, which)]
    scored = examples.counts["val"]["photos"] + examples.counts["test"]["photos"]
    return Photos(train, late, scored - len(late), sum(1 for _ in examples.unlabelled()))


def _check_without_memory(unboxed: list[str]) -> None:
    """An earlier detector without its rehearsal crops keeps only the classes that the new photos show."""
    lack = "The crops that keep the earlier model's classes alive stay in its run, and were not found from --init-from"
    if unboxed:
        raise DeixisError(
            f"{lack}. No new training photo has a box of {', '.join(unboxed)}, which would be forgotten. "
            "Give --init-from the run's folder, or add photos of those classes, such as the old ones."
        )
    say(f"  {lack}.\n  Its weights are the start, and each of its classes is learnt further from the new photos alone.")
