"""The stage graphs of referring expressions, as far as the scores."""

from typing import Any

from deixis.components.artifacts import Examples, Records, TrainedModel
from deixis.components.evaluator import Scorer
from deixis.components.examples import ExampleGen
from deixis.components.exporter import Importer
from deixis.components.features import FeatureGen
from deixis.components.refexp.class_method import ClassMethod
from deixis.components.refexp.classes import (
    BoxClassifier,
    DetectorChooser,
    DetectorPlanner,
    DetectorTrainer,
    ExpertFusion,
    ViewGen,
)
from deixis.components.refexp.composition import CompositionFitter
from deixis.components.refexp.fusion import ScoreFusion
from deixis.components.refexp.method import MmiMethod, PragmaticMethod
from deixis.components.refexp.mmi import Trainer
from deixis.components.refexp.phrases import PhraseMaker
from deixis.components.refexp.pragmatic import ListenerTrainer, SpeakerTrainer, WhiteningFitter, WordEmbedder
from deixis.components.refexp.proposals import ProposalGen
from deixis.components.refexp.semi_supervised import BoxesOnlyPart, DescribedPart, Describer, Verifier
from deixis.components.stage import Stage
from deixis.components.vocabulary import VocabularyGen
from deixis.models.refexp.pragmatic.settings import VIEWS
from deixis.pipeline.graph import RunInputs, Training, earlier_model
from deixis.pipeline.recipe_keys import ClassRecipe, HeadKeys, PragmaticRecipe, RefexpRecipe


def mmi_graph(recipe: RefexpRecipe, inputs: RunInputs) -> Training:
    """Mao et al.'s speaker, and with `semi_supervised` the loop that labels more boxes for it."""
    semi = recipe.semi_supervised
    everything = ExampleGen(task=recipe.task, paths=inputs.data, settings=recipe.data)
    described = DescribedPart(examples=everything, share=semi.share) if semi.share else everything
    vocabulary = VocabularyGen(examples=described, settings=recipe.vocabulary)
    records = _records(recipe, described)
    earlier = earlier_model(recipe, inputs)

    def trainer(role: str = "", seed_offset: int = 0, extra: Stage[Records] | None = None) -> Stage[TrainedModel]:
        return Trainer(
            role=role,
            records=records,
            vocabulary=vocabulary,
            backbone=recipe.backbone,
            speaker=recipe.speaker,
            loss=recipe.loss,
            training=recipe.training.model_copy(update={"seed": recipe.training.seed + seed_offset}),
            earlier=earlier,
            self_labelled=extra,
        )

    verified = None
    if semi.is_on:
        boxes = BoxesOnlyPart(examples=everything, boxes=semi.boxes, share=semi.share)
        generated = Describer(
            records=_records(recipe, boxes, role="boxes_only"),
            generator=trainer("generator"),
            search=recipe.search,
            min_area=semi.min_area,
        )
        ensemble = tuple(trainer(f"ensemble_{number}", number) for number in range(1, semi.ensemble + 1))
        verified = Verifier(records=generated, ensemble=ensemble)
    method, trained = (
        MmiMethod(**_shared_keys(recipe), search=recipe.search, prior=recipe.prior),
        trainer(extra=verified),
    )
    return Training(Scorer(records=records, trained=trained, method=method), (trained,))


def _shared_keys(recipe: RefexpRecipe | PragmaticRecipe) -> dict[str, Any]:
    keys = {"backbone": recipe.backbone, "detector": recipe.detector}
    return keys | {"among_detected": recipe.has_proposals, "check_detector": recipe.runs_detector}


def _records(recipe: RefexpRecipe, examples: Stage[Examples], role: str = "") -> Stage[Records]:
    proposed = ProposalGen(
        role=role,
        examples=examples,
        settings=recipe.proposals,
        detector=recipe.detector,
        for_training=recipe.loss.needs_detections,
    )
    return FeatureGen(role=role, examples=proposed, backbone=recipe.backbone, max_lost_share=recipe.data.max_lost_share)


def pragmatic_graph(recipe: PragmaticRecipe, inputs: RunInputs) -> Training:
    """Listeners and a speaker on a frozen image-text encoder."""
    given = ExampleGen(task=recipe.task, paths=inputs.data, settings=recipe.data)
    proposed = ProposalGen(examples=given, settings=recipe.proposals, detector=recipe.detector, for_training=False)
    earlier = earlier_model(recipe, inputs)
    fusion = _heads(recipe, proposed, earlier, recipe.data.max_lost_share)
    composition = recipe.composition
    if composition and not recipe.detector:  # Without `find`, there is nothing to add boxes to.
        composition = composition.model_copy(update={"open_detector": None})
    method = _pragmatic_method(recipe, composition=composition, **_shared_keys(recipe))
    scores = Scorer(trained=_composed(recipe, fusion, method, earlier), records=fusion.records, method=method)
    return Training(scores, (fusion.listener, fusion.speaker))


def class_graph(recipe: ClassRecipe, inputs: RunInputs) -> Training:
    """A detector trained on the data's boxes, whose classes become words, and pragmatic heads for its sentences."""
    keys, lost, earlier = recipe.sentences, recipe.data.max_lost_share, earlier_model(recipe, inputs)
    given = ExampleGen(task=recipe.task, paths=inputs.data, settings=recipe.data, needs="boxes")
    shared: dict[str, Any] = {"settings": recipe.detector, "earlier": earlier}
    planned = DetectorPlanner(**shared, examples=given, minutes=recipe.minutes, with_listeners=bool(keys))
    encoded = ViewGen(planned=planned, settings=recipe.detector, max_lost_share=lost)
    shared |= {"planned": planned, "encoded": encoded}
    trainer = DetectorTrainer(**shared)
    detector: Any = DetectorChooser(**shared, trained=trainer, stock=recipe.stock_detector, names=recipe.names)
    records = BoxClassifier(examples=encoded, detector=detector, settings=recipe.detector)
    unused: dict[str, Any] = {"detector": None, "among_detected": False, "check_detector": False}
    learnt = _pragmatic_method(keys, backbone=keys.backbone, composition=keys.composition, **unused) if keys else None
    backbone = keys.backbone if keys else None
    method = ClassMethod(backbone=backbone, detector=recipe.detector, learnt=learnt, margin=recipe.margin)
    if keys is None:
        return Training(Scorer(trained=detector, records=records, method=method), (trainer,), (detector,))

    # The shipped heads suit only the weights that they were trained on.
    default = None if keys.backbone.own_weights else inputs.default_model
    start = inputs.init_from or default
    old = Importer(role="heads", model=start, task=recipe.task, backbone=backbone, otherwise=default) if start else None
    heads = _heads(keys, given, old, lost)
    assert learnt is not None
    fused = ExpertFusion(detector=detector, heads=_composed(keys, heads, learnt, old), records=records, method=method)
    trainers = (trainer, heads.listener, heads.speaker)
    return Training(Scorer(trained=fused, records=records, method=method), trainers, (detector,))


def _heads(keys: HeadKeys, given: Stage[Examples], earlier: Importer | None, max_lost_share: float) -> ScoreFusion:
    examples, backbone = PhraseMaker(examples=given, settings=keys.phrases), keys.backbone
    records = FeatureGen(
        examples=examples, backbone=backbone, windows=VIEWS, with_colours=True, max_lost_share=max_lost_share
    )
    word_vectors = WordEmbedder(examples=examples, backbone=backbone)
    vocabulary = VocabularyGen(examples=examples, settings=keys.vocabulary)
    whitening = WhiteningFitter(records=records, vocabulary=vocabulary, word_vectors=word_vectors, earlier=earlier)
    shared: dict[str, Any] = {"records": records, "whitening": whitening, "earlier": earlier}
    return ScoreFusion(
        records=records,
        whitening=whitening,
        listener=ListenerTrainer(
            **shared, word_vectors=word_vectors, listener=keys.listener, training=keys.listener_training
        ),
        speaker=SpeakerTrainer(**shared, speaker=keys.speaker, loss=keys.loss, training=keys.speaker_training),
        backbone=backbone,
        crops=keys.crops,
        absent_share=keys.mixing.absent_share,
        learnt_absence=keys.phrases.absent > 0,
    )


def _composed(
    keys: HeadKeys, heads: ScoreFusion, method: PragmaticMethod, earlier: Importer | None
) -> Stage[TrainedModel]:
    if keys.composition is None:
        return heads
    return CompositionFitter(
        heads=heads, records=heads.records, method=method, absent_share=keys.mixing.absent_share, earlier=earlier
    )


def _pragmatic_method(keys: HeadKeys, **others: Any) -> PragmaticMethod:
    return PragmaticMethod(**others, crops=keys.crops, choice=keys.choice, margin=keys.mixing.margin)
