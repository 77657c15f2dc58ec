"""The stages that learn the user's classes: features, the detector, whose boxes to use, and its records."""

import dataclasses
import shutil
from collections.abc import Callable, Collection, Iterable
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from deixis.components.artifacts import Appendix, Examples, Records, TrainedModel
from deixis.components.examples import announce, check_losses, save_examples
from deixis.components.refexp.duration import FIRST_COMPARED, MOST_COMPARED
from deixis.components.refexp.planner import Planned, earlier_names
from deixis.components.stage import Context, Stage
from deixis.components.training import TrainingStage
from deixis.core.progress import progress, say
from deixis.core.storage import absolute
from deixis.data.dataset import SPLITS, Photo
from deixis.data.language.class_names import ClassName, class_names, names_with
from deixis.evaluation.metrics.classes import with_made_phrases
from deixis.evaluation.metrics.detection import score_detections
from deixis.evaluation.tables import Table
from deixis.models.detectors.dense.choice import CONFIDENT, HELD_OUT_FILE, WEIGHTS_FILE, Choice
from deixis.models.detectors.dense.settings import DenseSettings
from deixis.models.detectors.dense.trained_on import TrainedOn, marks_of
from deixis.models.detectors.dense.views import PLAIN, BoxedPhoto
from deixis.models.detectors.settings import DetectorSettings
from deixis.models.encoders.settings import ImageTextSettings
from deixis.models.refexp.grounding.parts import Part, learn_parts, read_parts, write_parts
from deixis.models.refexp.grounding.weights import ENCODER_HEAD_FILES
from deixis.models.refexp.listeners.settings import LISTENER_FILES

if TYPE_CHECKING:
    from deixis.models.detectors.detector import Detections

Detect = Callable[[Photo], "Detections"]
PHOTOS_PER_SHARD = 8
"""Fewer than usual, since each takes a second or more."""
LEAST_AP50_GAIN = 0.01
"""What a closer look must add. It can name true boxes better and still do nothing for the detector's looser ones."""
_DECIDING_AP50_LEAD = 0.15
"""If the trained detector leads by more on the first photos, the stock one is not tried on the rest."""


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
        grid, by_path = planned.summary["grid"], planned.views(planned.plan(self.settings))
        views: dict[str, list[Any]] = {}
        for photo in planned.photos():
            views.setdefault(photo.digest, []).extend(by_path.get(photo.path, [PLAIN]))
        shards = cut_into_shards(
            chain(planned.photos(), planned.unlabelled()), context.scratch, "photos", PHOTOS_PER_SHARD
        )
        targets = {shard: shard.with_suffix(".encoded") for shard in shards}
        job = EncodeViews(planned.settled(self.settings), grid, views)
        corrupt = run_job(job, targets, context.scratch, context.beam_options)
        announce(corrupt)
        # No label is lost with an unlabelled photo.
        spare = {photo.path for photo in planned.unlabelled()}
        corrupt = [dataclasses.replace(each, loses_photo=each.where not in spare) for each in corrupt]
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
        from deixis.models.detectors.dense.training import Material, train_detector

        context.watch(self.settings.own_weights)
        planned, encoded = context.get(self.planned), context.get(self.encoded)
        classes, settings = planned.summary["classes"], planned.settled(self.settings)
        work = planned.plan(settings)
        views, cache = planned.views(work), CachedViews(settings, work.grid)

        def examples(photos: Iterable[Photo], only_plain: bool = False) -> list[Example]:
            return [
                Example.of(BoxedPhoto.of(photo, classes), view, partial(cache.features_of, photo, view))
                for photo in photos
                for view in ([PLAIN] if only_plain else views[photo.path])
            ]

        held_out = [photo for photo in encoded.photos() if planned.is_learnt_late(photo)]
        material = Material(
            train=examples(encoded.photos("train")),
            val=examples(encoded.photos("val"), only_plain=True),
            unlabelled=examples(encoded.unlabelled(), only_plain=True),
            held_out=examples(held_out),
        )
        earlier, known = self._start(context, encoded)
        places = {"folder": output.path, "checkpoints": context.scratch, "logs": context.logs}
        _, history = train_detector(classes, material, work, settings, earlier=earlier, **places)
        known |= marks_of(photo.digest for photo in encoded.photos("train"))
        TrainedOn(known, marks_of(photo.digest for photo in held_out)).write(output.path)
        output.write_summary(history=history, best_epoch=len(history))

    def _start(self, context: Context, encoded: Examples) -> tuple[Path | None, frozenset[str]]:
        """The earlier detector's weights, and the photos that they know. They should know none that is to be scored."""
        if not (self.earlier and earlier_names(context, self.earlier)):
            return None, frozenset()
        earlier = TrainedOn.read(folder := context.get(self.earlier).path)
        scored = marks_of(photo.digest for photo in encoded.photos() if photo.split != "train")
        # Without its record, any of them may be one that it held out.
        if (folder / HELD_OUT_FILE).exists() and (earlier.after_scoring & scored or earlier == TrainedOn()):
            return folder / HELD_OUT_FILE, earlier.before_scoring
        return folder / WEIGHTS_FILE, earlier.before_scoring | earlier.after_scoring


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

    def outlasts_move(self, arrivals: Collection[str]) -> bool:
        """The choice names any weights of the user's own by their path."""
        return not any(str(absolute(each.weights)) in arrivals for each in (self.stock, self.closer_look) if each)

    def run(self, context: Context, output: ChosenDetector) -> None:
        from deixis.models.detectors.dense.cached import CachedClassDetector

        context.watch(*(each.own_weights for each in (self.stock, self.closer_look) if each))
        output.gather(context.get(self.trained))
        self._take_over(context, output)
        names = self._names(context)
        earlier = context.get(self.earlier).path if self.earlier and earlier_names(context, self.earlier) else None
        write_parts(self._parts(context, names), output.path)
        photos = list(islice((p for p in context.get(self.encoded).photos("val") if p.regions), MOST_COMPARED))
        has_time = context.get(self.planned).summary["has_trials"]
        choices = {"trained": Choice(names)} | ({"stock": Choice(names, self.stock)} if self.stock and has_time else {})
        detectors = {name: CachedClassDetector(self.settings, output.path, each) for name, each in choices.items()}
        found = compared({name: detector.detect for name, detector in detectors.items()}, photos)
        ap50 = {name: _ap50(photos, each) for name, each in found.items()}
        chosen = max(ap50, key=ap50.__getitem__)
        say(f"  AP50 on val: {', '.join(f'{100 * ap:.1f} with the {name} detector' for name, ap in ap50.items())}")
        say(f"  the {chosen} detector's boxes are used")
        choice, decision = choices[chosen], None
        if self.closer_look and (has_time or (earlier and Choice.read(earlier).closer_look)):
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
                ap50[name] = _ap50(photos, _detections(detector.detect, photos, "closer"))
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
        old = {name.label: name for name in earlier_names(context, self.earlier) if name.label not in self.names}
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


def compared(detectors: dict[str, Detect], photos: list[Photo]) -> dict[str, list["Detections"]]:
    """What the `trained` detector finds in `photos`, and the `stock` one too unless it soon falls far behind."""
    found = {"trained": _detections(detectors["trained"], photos, "trained")}
    if stock := detectors.get("stock"):
        first = photos[:FIRST_COMPARED]
        tried = _detections(stock, first, "stock")
        if _ap50(first, found["trained"][:FIRST_COMPARED]) - _ap50(first, tried) <= _DECIDING_AP50_LEAD:
            found["stock"] = tried + _detections(stock, photos[FIRST_COMPARED:], "stock")
    return found


def _detections(detect: Detect, photos: list[Photo], name: str) -> list["Detections"]:
    return [detect(photo) for photo in progress(f"{name} detector", photos, unit="photo")]


def _ap50(photos: list[Photo], found: list["Detections"]) -> float:
    from deixis.models.detectors.detector import as_records

    pairs = zip(photos, found, strict=True)
    detected = [dataclasses.replace(photo, detections=as_records(each)) for photo, each in pairs]
    return float(score_detections(detected, CONFIDENT)["ap50"])
