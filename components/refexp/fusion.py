"""The stages that put the heads together, and fit the weights that fuse their scores."""

from deixis.components.artifacts import Records, TrainedModel
from deixis.components.refexp.method import GroundingMethod
from deixis.components.refexp.pragmatic import FittedWhitening
from deixis.components.stage import Context, Stage
from deixis.core.progress import say
from deixis.models.few_shot.known import KnownWords
from deixis.models.refexp.grounding.settings import FitSettings
from deixis.models.refexp.grounding.weights import WEIGHTS_FILES, Weights


class HeadGatherer(Stage[TrainedModel]):
    """The whitening, listener and speaker, to one folder with the `Weights` by which they answer alone."""

    kind = "mixer"
    produces = TrainedModel
    records: Stage[Records]
    whitening: Stage[FittedWhitening]
    listener: Stage[TrainedModel]
    speaker: Stage[TrainedModel]
    learnt_absence: bool

    def run(self, context: Context, output: TrainedModel) -> None:
        output.gather(context.get(self.whitening), context.get(self.listener), context.get(self.speaker))
        # Phrases for absent things are made from the boxes' classes, and are kept as captions.
        has_absent = self.learnt_absence and any(each.photo.captions for each in context.get(self.records).read("val"))
        Weights.of_listeners(KnownWords.read(output.path).vectors.shape[1], has_absent).write(output.path)


class CompositionFitter(Stage[TrainedModel]):
    """The heads, to the same with a probe for classes and fitted `Weights`. These start from an earlier model's."""

    produces = TrainedModel
    gpus = "one"
    heads: Stage[TrainedModel]
    records: Stage[Records]
    method: GroundingMethod
    earlier: Stage[TrainedModel] | None
    fit: FitSettings | None
    """None fits only the probe, where the rest must wait for a trained detector."""

    def run(self, context: Context, output: TrainedModel) -> None:
        from deixis.models.encoders.cached import CachedEncoder
        from deixis.models.refexp.grounding.fitting import fit_class_probe
        from deixis.models.refexp.listeners.storage import load_whitening

        assert self.method.backbone is not None
        context.watch(*self.method.own_weights)
        output.gather(context.get(self.heads))
        folder, records = context.get(self.earlier).path if self.earlier else None, context.get(self.records)
        earlier = Weights.read(folder) if folder and (folder / WEIGHTS_FILES[0]).exists() else None
        fit_class_probe(
            records.read("train", label="learning classes"),
            load_whitening(output.path),
            CachedEncoder(self.method.backbone),
            self.method.stock_classes,
            earlier if earlier and earlier.names else None,
        ).write(output.path)
        if self.fit:
            fit_on_val(output, records, self.method, self.fit)


class DetectorFusion(Stage[TrainedModel]):
    """A trained detector and the heads, to one folder with the `Weights` that fit the phrases of `val` best."""

    kind = "expert_fusion"
    produces = TrainedModel
    gpus = "one"
    detector: Stage[TrainedModel]
    heads: Stage[TrainedModel]
    records: Stage[Records]
    method: GroundingMethod
    fit: FitSettings

    def run(self, context: Context, output: TrainedModel) -> None:
        output.gather(context.get(self.detector), context.get(self.heads))
        if fit_on_val(output, context.get(self.records), self.method, self.fit).trusts_detector:
            say("  on val, the detector alone is best for phrases of classes, colours and places")


def fit_on_val(trained: TrainedModel, records: Records, method: GroundingMethod, fit: FitSettings) -> Weights:
    """First the weights of nouns, since the fusion's terms depend on those."""
    from deixis.models.refexp.grounding.fitting import fit_fusion, fit_kinds

    weights = Weights.read(trained.path)
    weights = fit_kinds(records.read("val", label="weighing nouns"), method.readers(trained), weights)
    weights.write(trained.path)
    weights = fit_fusion(records.read("val", label="weighing phrases"), method.readers(trained), weights, fit)
    weights.write(trained.path)
    return weights
