"""Trains the lexical classifier: on stored features, or with the CNN on pixels."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from deixis.components.artifacts import Examples, Records, TrainedModel
from deixis.components.caption.artifacts import Concepts
from deixis.components.stage import Context, Stage
from deixis.components.training import TrainingStage
from deixis.formats.dataset import Photo, Split
from deixis.formats.errors import DeixisError
from deixis.models.backbones.settings import FINE_TUNED_WEIGHTS, BackboneSettings
from deixis.models.dcc.settings import ClassifierSettings

if TYPE_CHECKING:
    from deixis.models.dcc.classifier import LexicalClassifier


class _BaseClassifierTrainer(TrainingStage):
    concepts: Stage[Concepts]
    backbone: BackboneSettings
    settings: ClassifierSettings
    earlier: Stage[TrainedModel] | None

    def _initial(self, context: Context) -> "LexicalClassifier":
        import keras

        from deixis.models.dcc.captioner import Captioner
        from deixis.models.dcc.classifier import LexicalClassifier
        from deixis.models.weights import copy_into_corner

        keras.utils.set_random_seed(self.settings.training.seed)
        count = len(context.get(self.concepts).concepts)
        classifier = LexicalClassifier(self.backbone.architecture.feature_size, count, self.settings.dropout)
        if self.earlier:
            earlier = Captioner.read(context.get(self.earlier).path).classifier
            copy_into_corner(earlier.named_weights(), classifier.named_weights())
        return classifier

    def _fit(self, context: Context, output: TrainedModel, model: Any, batches: Callable[[Split, int], Any]) -> None:
        """`model` takes a batch's `inputs` to logits; `batches` takes a split and a seed."""
        from deixis.models.dcc.captioner import CLASSIFIER_WEIGHTS
        from deixis.models.dcc.classifier import concept_loss
        from deixis.models.training import Task, mean_loss, train
        from deixis.models.weights import save_weights

        def loss(batch: dict[str, Any], training: bool) -> Any:
            return concept_loss(model(batch["inputs"], training=training), batch["labels"], batch["is_known"])

        task = Task(model, loss, lambda seed: batches("train", seed), mean_loss(loss, batches("val", 0)))
        history, best_epoch = train(task, self.settings.training, context.scratch, context.logs)
        save_weights(model.named_weights(), output.path / CLASSIFIER_WEIGHTS)
        output.write_summary(history=history, best_epoch=best_epoch)


class ClassifierTrainer(_BaseClassifierTrainer):
    records: tuple[Stage[Records], ...]

    def train(self, context: Context, output: TrainedModel) -> None:
        from deixis.formats.records import read_records
        from deixis.models.dcc.batches import labelled_features
        from deixis.models.dcc.labeller import Labeller
        from deixis.models.moments import Moments

        sources = [context.get(records) for records in self.records]
        shards = {split: [shard for source in sources for shard in source.shards(split)] for split in ("train", "val")}
        label, size = Labeller(context.get(self.concepts).concepts), self.backbone.architecture.feature_size

        def batches(split: Split, seed: int) -> Any:
            return labelled_features(shards[split], size, label, self.settings.training.batch_size, seed)

        classifier = self._initial(context)
        if not self.earlier:
            moments = Moments()
            for record in read_records(shards["train"]):
                moments.add(record.photo_features[None])
            moments.assign_to(classifier.feature_mean, classifier.feature_scale)
        classifier.start_at_base_rates(batches("train", 0))
        self._fit(context, output, classifier, batches)


class FineTuner(_BaseClassifierTrainer):
    examples: tuple[Stage[Examples], ...]

    def train(self, context: Context, output: TrainedModel) -> None:
        from deixis.models.backbones.backbone import Backbone
        from deixis.models.dcc.batches import labelled_pixels
        from deixis.models.dcc.classifier import PixelClassifier
        from deixis.models.dcc.labeller import Labeller

        sources = [context.get(examples) for examples in self.examples]

        def photos(split: Split) -> Iterator[Photo]:
            return (photo for source in sources for photo in source.photos(split))

        if clip := next((photo for photo in photos("train") if photo.is_clip), None):
            raise DeixisError(
                f"{clip.path} is a clip, and the CNN is fine-tuned only on photos, as in the paper. "
                "Use --set classifier.fine_tune=false."
            )
        context.watch(self.backbone.weights)
        backbone = Backbone(context.get(self.earlier).backbone(self.backbone) if self.earlier else self.backbone)
        label = Labeller(context.get(self.concepts).concepts)

        def batches(split: Split, seed: int) -> Any:
            return labelled_pixels(lambda: photos(split), label, self.settings.training.batch_size, seed)

        model = PixelClassifier(backbone.network, self._initial(context))
        self._fit(context, output, model, batches)
        backbone.save_weights(output.path / FINE_TUNED_WEIGHTS)
