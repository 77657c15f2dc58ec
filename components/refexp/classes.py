"""The stages that learn the user's classes: a plan, features, the detector, whose boxes to use, and its records."""

import bisect
import dataclasses
import shutil
from collections.abc import Iterable
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from deixis.components.artifacts import Appendix, Examples, Records, TrainedModel
from deixis.components.examples import announce, check_losses, save_examples
from deixis.components.stage import Context, Stage
from deixis.components.training import TrainingStage
from deixis.core.errors import DeixisError
from deixis.core.progress import progress, say
from deixis.data.class_names import ClassName, class_names, names_with, with_labels
from deixis.data.dataset import SPLITS, Photo
from deixis.evaluation.metrics.classes import with_made_phrases
from deixis.evaluation.metrics.detection import score_detections
from deixis.evaluation.tables import Table
from deixis.models.detectors.dense.choice import CHOICE_FILE, CONFIDENT, Choice
from deixis.models.detectors.dense.memory import MEMORY_FILE
from deixis.models.detectors.dense.settings import (
    MOST_HELD_OUT_CROPS,
    MOST_TRAIN_CROPS,
    TRIAL_CROPS,
    DenseSettings,
    Plan,
    plan,
)
from deixis.models.detectors.dense.views import PLAIN, BoxedPhoto
from deixis.models.detectors.settings import DetectorSettings
from deixis.models.encoders.settings import ImageTextSettings
from deixis.models.refexp.grounding.parts import Part, learn_parts, read_parts, write_parts
from deixis.models.refexp.grounding.weights import ENCODER_HEAD_FILES
from deixis.models.refexp.listeners.settings import LISTENER_FILES

if TYPE_CHECKING:
    from deixis.models.detectors.dense.cached import CachedClassDetector
    from deixis.models.detectors.dense.examples import Example
    from deixis.models.detectors.detector import Detections

EFFORTS = tuple(round(2 ** (step / 4), 3) for step in range(-16, 17))
FIXED_GFLOPS, GFLOPS_A_SCORED_PHOTO = 9_000, 15
"""What loading, scoring, exporting and the gates take, as so much arithmetic."""
LISTENER_GFLOPS, LISTENER_GFLOPS_A_PHOTO, LISTENER_GFLOPS_A_SCORED_PHOTO = 20_000, 70, 100
"""The same for the pragmatic heads. Scoring adds the text tower and the open detector."""
CROP_GFLOPS, MOST_CROPS_A_SCORED_PHOTO = 35, 32
"""A pass of SigLIP, and how many a photo can take: half for its true boxes, and half for its detections."""
PHOTOS_PER_SHARD = 8
"""Fewer than usual, since each takes a second or more."""
MOST_COMPARED = 40
"""Photos of `val` that both detectors are tried on."""
LEAST_AP50_GAIN = 0.01
"""What a closer look must add. It can name true boxes better and still do nothing for the detector's looser ones."""


class Planned(Examples):
    """Photos whose every box has a class. Summary: also the detector's `classes` in order, `grid` and `effort`."""

    def boxed(self, photo: Photo) -> BoxedPhoto:
        """Without any box of a class that `train` lacks."""
        return _boxed([photo], self.summary["classes"])[0]

    def plan(self, settings: DenseSettings) -> Plan:
        """Its views are in the order of the `train` photos."""
        summary = self.summary
        scored = summary["counts"]["val"]["photos"] + summary["counts"]["test"]["photos"]
        settings = settings.model_copy(update={"grid": summary["grid"]})
        return plan(_boxed(self.photos("train"), summary["classes"]), scored, settings, summary["effort"])


class ChosenDetector(TrainedModel, Appendix):
    """A detector with its `Choice`.

    Summary: the `ap50` on `val` of each way to detect, the one `chosen`, and what was decided about a `closer_look`.
    """

    def tables(self) -> list[Table]:
        rows = [
            [name, f"{100 * ap:.1f}", "used" * (name == self.summary["chosen"])]
            for name, ap in self.summary["ap50"].items()
        ]
        note = "All are labelled with the trained classes."
        if decision := self.summary.get("closer_look"):
            note += f" The model takes {decision}."
        return [Table("Whose boxes", ["detector", "AP50 on val", ""], rows, note)]


class DetectorPlanner(Stage[Planned]):
    """Photos with boxes, to the same with the classes to learn, and with the effort that fits in `minutes`."""

    produces = Planned
    gpus = "one"

    examples: Stage[Examples]
    earlier: Stage[TrainedModel] | None
    settings: DenseSettings
    minutes: float | None
    with_listeners: bool
    with_closer_look: bool = False

    def run(self, context: Context, output: Planned) -> None:
        from deixis.models.training.speed import about, gflops_a_second

        examples = context.get(self.examples)
        old = [name.label for name in _earlier_names(context, self.earlier)]
        if self.earlier and not old:
            say("  --init-from names a model without a trained detector, so this one starts afresh")
        save_examples(output, (with_labels(photo, old) for photo in examples.photos()), examples.problems)
        boxed = {region.category for photo in output.photos("train") for region in photo.regions}
        if self.earlier and old and not (context.get(self.earlier).path / MEMORY_FILE).exists():
            _check_without_memory([label for label in old if label not in boxed])
        classes = old + sorted(boxed - {*old})
        photos, counts = _boxed(output.photos("train"), classes), output.counts
        scored, speed = counts["val"]["photos"] + counts["test"]["photos"], gflops_a_second()
        fixed = FIXED_GFLOPS + scored * GFLOPS_A_SCORED_PHOTO
        if self.with_listeners:
            fixed += LISTENER_GFLOPS + (len(photos) + scored) * LISTENER_GFLOPS_A_PHOTO
            fixed += scored * LISTENER_GFLOPS_A_SCORED_PHOTO
        may_look = self.with_closer_look and len(classes) > 1
        fixed += may_look * TRIAL_CROPS * CROP_GFLOPS

        settings = self.settings
        if self.earlier and old and not settings.grid:  # What the earlier detector knows, it knows at its own scale.
            from deixis.models.detectors.dense.detector import DenseDetector

            grid = DenseDetector.load(context.get(self.earlier).path).settings.grid
            settings = settings.model_copy(update={"grid": grid})

        def seconds(effort: float) -> float:
            work = plan(photos, scored, settings, effort)
            return (fixed + work.feature_gflops + work.training_gflops) / speed

        effort = 1.0
        if self.minutes:
            # Training for less than half of what the rest takes would cost much accuracy and save little time.
            allowed = max(60 * self.minutes, 1.5 * fixed / speed)
            effort = EFFORTS[max(bisect.bisect(EFFORTS, allowed, key=seconds) - 1, 0)]
        work = plan(photos, scored, settings, effort)
        output.write_summary(**output.summary, classes=classes, grid=work.grid, effort=effort)
        say(
            f"  {len(classes)} classes; photos as about {work.grid}×{work.grid} cells; "
            f"{sum(map(len, work.views)):,} views; {work.steps:,} steps\n"
            f"  This should take {about(seconds(effort))} on this machine, or less if features are cached."
        )
        if may_look:
            crops = min(counts["train"]["boxes"], MOST_TRAIN_CROPS) + min(counts["val"]["boxes"], MOST_HELD_OUT_CROPS)
            crops += min(2 * (counts["val"]["boxes"] + counts["test"]["boxes"]), MOST_CROPS_A_SCORED_PHOTO * scored)
            say(f"  If crops turn out to name the classes better, they add {about(crops * CROP_GFLOPS / speed)}.")
        if self.minutes and seconds(effort) > 66 * self.minutes:
            say(f"  That is more than --minutes {self.minutes:g}, but less would leave too little for training.")


class ViewGen(Stage[Examples]):
    """Planned photos, to those that can be decoded, with each view's int8 features [rows, columns, D] in the cache."""

    produces = Examples
    gpus = "one"

    planned: Stage[Planned]
    settings: DenseSettings
    max_lost_share: float

    def run(self, context: Context, output: Examples) -> None:
        from deixis.beam_jobs.proposals import EncodeViews
        from deixis.beam_jobs.shards import cut_into_shards, read_shard, run_job

        context.watch(self.settings.own_weights)
        planned = context.get(self.planned)
        work = planned.plan(self.settings)
        views: dict[str, list[Any]] = {}
        for photo, its_views in zip(planned.photos("train"), work.views, strict=True):
            views.setdefault(photo.digest, []).extend(its_views)
        shards = cut_into_shards(planned.photos(), context.scratch, "photos", PHOTOS_PER_SHARD)
        targets = {shard: shard.with_suffix(".encoded") for shard in shards}
        corrupt = run_job(EncodeViews(self.settings, work.grid, views), targets, context.scratch, context.beam_options)
        announce(corrupt)
        save_examples(
            output, (photo for kept in targets.values() for photo in read_shard(kept)), planned.problems + corrupt
        )
        check_losses(sum(count["photos"] for count in output.counts.values()), output.problems, self.max_lost_share)


class DetectorTrainer(TrainingStage):
    """The views' features and boxes, to a dense head and a region classifier, with confidences calibrated on `val`."""

    planned: Stage[Planned]
    encoded: Stage[Examples]
    earlier: Stage[TrainedModel] | None
    settings: DenseSettings

    def train(self, context: Context, output: TrainedModel) -> None:
        from deixis.models.detectors.dense.cached import CachedViews
        from deixis.models.detectors.dense.examples import Example
        from deixis.models.detectors.dense.training import train_detector

        context.watch(self.settings.own_weights)
        planned, encoded = context.get(self.planned), context.get(self.encoded)
        work, usable = planned.plan(self.settings), {photo.path for photo in encoded.photos()}
        cache = CachedViews(self.settings, work.grid)

        def examples(photo: Photo, views: Iterable[Any]) -> list["Example"]:
            boxed = planned.boxed(photo)
            return [
                Example.of(boxed, view, partial(lambda view: cache.features(photo, view)[0], view)) for view in views
            ]

        photos = zip(planned.photos("train"), work.views, strict=True)
        _, history = train_detector(
            planned.summary["classes"],
            [each for photo, views in photos if photo.path in usable for each in examples(photo, views)],
            [each for photo in encoded.photos("val") for each in examples(photo, [PLAIN])],
            work,
            self.settings,
            folder=output.path,
            checkpoints=context.scratch,
            logs=context.logs,
            earlier=context.get(self.earlier).path if self.earlier and _earlier_names(context, self.earlier) else None,
        )
        output.write_summary(history=history, best_epoch=len(history))


class DetectorChooser(Stage[ChosenDetector]):
    """The trained detector, to the same with its classes' names and parts, and with what does better on `val`.

    That may be the stock detector's boxes, and a closer look at the crops of boxes whose class is in doubt.
    """

    produces = ChosenDetector
    gpus = "one"

    trained: Stage[TrainedModel]
    planned: Stage[Planned]
    encoded: Stage[Examples]
    earlier: Stage[TrainedModel] | None
    settings: DenseSettings
    stock: DetectorSettings | None
    names: dict[str, tuple[str, ...]]
    closer_look: ImageTextSettings | None = None
    borrowed: tuple[Path, ...] = ()
    """Files of the default models, which the model keeps beside its own."""
    inherits: bool = False
    """Whether the earlier model's taught words and listeners suit this one."""

    def run(self, context: Context, output: ChosenDetector) -> None:
        from deixis.models.detectors.dense.cached import CachedClassDetector

        context.watch(*(each.own_weights for each in (self.stock, self.closer_look) if each))
        output.gather(context.get(self.trained))
        self._take_over(context, output)
        names = self._names(context)
        earlier = context.get(self.earlier).path if self.earlier and _earlier_names(context, self.earlier) else None
        write_parts(self._parts(context, names), output.path)
        photos = list(islice((p for p in context.get(self.encoded).photos("val") if p.regions), MOST_COMPARED))
        choices = {"trained": Choice(names)} | ({"stock": Choice(names, self.stock)} if self.stock else {})
        detectors = {name: CachedClassDetector(self.settings, output.path, each) for name, each in choices.items()}
        found = {name: _detections(detector, photos, name) for name, detector in detectors.items()}
        ap50 = {name: _ap50(photos, each) for name, each in found.items()}
        chosen = max(ap50, key=ap50.__getitem__)
        say(f"  AP50 on val: {', '.join(f'{100 * ap:.1f} with the {name} detector' for name, ap in ap50.items())}")
        say(f"  the {chosen} detector's boxes are used")
        choice, decision = choices[chosen], None
        if self.closer_look:
            from deixis.models.detectors.dense.crop_probe import PROBE_FILE
            from deixis.models.detectors.dense.crop_training import ProbeTrainer

            trainer = ProbeTrainer(self.closer_look, [name.label for name in names], self.settings.seed, earlier)
            train, val = ([p for p in context.get(self.encoded).photos(split) if p.regions] for split in SPLITS[:2])
            probe, reason, is_inherited = trainer.trial(train, val, detectors[chosen].classify)
            if probe:
                trainer.calibrate(probe, photos, found[chosen])
                probe.save(output.path)
                closer, name = dataclasses.replace(choice, closer_look=self.closer_look), f"{chosen}, with crops"
                detector = CachedClassDetector(self.settings, output.path, closer)
                ap50[name] = _ap50(photos, _detections(detector, photos, "closer"))
                reason += f"; crops take AP50 from {100 * ap50[chosen]:.1f} to {100 * ap50[name]:.1f}"
                if is_inherited or ap50[name] >= ap50[chosen] + LEAST_AP50_GAIN:
                    trainer.remember(output.path)
                    choice, chosen = closer, name
                else:
                    (output.path / PROBE_FILE).unlink()
            decision = f"{'a' if choice.closer_look else 'no'} closer look at crops: {reason}"
            say(f"  {decision}")
        elif earlier and Choice.read(earlier).closer_look:
            say("  The earlier model named its classes better from crops. With `looks: false` this one can't.")
        choice.write(output.path)
        output.write_summary(ap50=ap50, chosen=chosen, closer_look=decision)

    def _take_over(self, context: Context, output: ChosenDetector) -> None:
        context.watch(*self.borrowed)
        for file in self.borrowed:
            shutil.copyfile(file, output.path / file.name)
        if self.inherits and self.earlier:
            earlier = context.get(self.earlier)
            has_listeners = (earlier.path / LISTENER_FILES[0]).exists()
            for pattern in ("taught_*", *((*ENCODER_HEAD_FILES, *LISTENER_FILES) if has_listeners else ())):
                output.gather(earlier, pattern=pattern)

    def _parts(self, context: Context, names: tuple[ClassName, ...]) -> list[Part]:
        """An earlier model's classes keep their numbers, so its parts stand where the new photos don't show them."""
        learnt = learn_parts(context.get(self.planned).photos("train"), [name.label for name in names])
        earlier = read_parts(context.get(self.earlier).path) if self.earlier else []
        return list({(each.owner, each.part): each for each in (*earlier, *learnt)}.values())

    def _names(self, context: Context) -> tuple[ClassName, ...]:
        labels = context.get(self.planned).summary["classes"]
        old = {name.label: name for name in _earlier_names(context, self.earlier) if name.label not in self.names}
        return tuple(old.get(name.label, name) for name in class_names(labels, self.names))


class BoxClassifier(Stage[Records]):
    """Photos of `val` and `test`, to records of detections, made phrases and each box's class probabilities [C]."""

    produces = Records
    gpus = "one"

    examples: Stage[Examples]
    detector: Stage[ChosenDetector]
    settings: DenseSettings

    def run(self, context: Context, output: Records) -> None:
        from deixis.beam_jobs.proposals import ClassifyBoxes
        from deixis.beam_jobs.shards import cut_into_shards, run_job

        examples, folder = context.get(self.examples), context.get(self.detector).path
        known = Choice.read(folder).names
        names = names_with(known, (region.category for photo in examples.photos() for region in photo.regions))
        shards = [
            shard
            for split in ("val", "test")
            for shard in cut_into_shards(
                (with_made_phrases(p, names) for p in examples.photos(split)), context.scratch, split
            )
        ]
        targets = {shard: output.path / f"{shard.stem}.tfrecord" for shard in shards}
        run_job(ClassifyBoxes(self.settings, folder), targets, context.scratch, context.beam_options)
        output.write_summary(**examples.summary, feature_size=len(known))


def _detections(detector: "CachedClassDetector", photos: list[Photo], name: str) -> list["Detections"]:
    return [detector.detect(photo) for photo in progress(f"{name} detector", photos, unit="photo")]


def _ap50(photos: list[Photo], found: list["Detections"]) -> float:
    from deixis.models.detectors.detector import as_records

    pairs = zip(photos, found, strict=True)
    detected = [dataclasses.replace(photo, detections=as_records(each)) for photo, each in pairs]
    return float(score_detections(detected, CONFIDENT)["ap50"])


def _check_without_memory(unboxed: list[str]) -> None:
    """An earlier detector without its rehearsal crops keeps only the classes that the new photos show."""
    lack = "The crops that keep the earlier model's classes alive stay in its run, and were not found from --init-from"
    if unboxed:
        raise DeixisError(
            f"{lack}. No new training photo has a box of {', '.join(unboxed)}, which would be forgotten. "
            "Give --init-from the run's folder, or add photos of those classes, such as the old ones."
        )
    say(f"  {lack}.\n  Its weights are the start, and each of its classes is learnt further from the new photos alone.")


def _boxed(photos: Iterable[Photo], classes: list[str]) -> list[BoxedPhoto]:
    ids = {label: number for number, label in enumerate(classes)}
    return [
        BoxedPhoto(
            (photo.height, photo.width),
            np.array([each.box for each in photo.regions if each.category in ids], np.float32).reshape(-1, 4),
            np.array([ids[each.category] for each in photo.regions if each.category in ids], np.int32),
        )
        for photo in photos
    ]


def _earlier_names(context: Context, earlier: Stage[TrainedModel] | None) -> tuple[ClassName, ...]:
    has_classes = earlier and (context.get(earlier).path / CHOICE_FILE).exists()
    return Choice.read(context.get(earlier).path).names if earlier and has_classes else ()
