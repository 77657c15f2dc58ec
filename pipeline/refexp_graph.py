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
    DetectorTrainer,
    ViewGen,
)
from deixis.components.refexp.duration import ASKED_IN_A_HURRY, ASKED_PHOTOS
from deixis.components.refexp.fusion import CompositionFitter, DetectorFusion, HeadGatherer
from deixis.components.refexp.method import GroundingMethod, MmiMethod
from deixis.components.refexp.mmi import Trainer
from deixis.components.refexp.phrases import PhraseMaker
from deixis.components.refexp.planner import DetectorPlanner
from deixis.components.refexp.pragmatic import ListenerTrainer, SpeakerTrainer, WhiteningFitter, WordEmbedder
from deixis.components.refexp.proposals import ProposalGen
from deixis.components.refexp.semi_supervised import BoxesOnlyPart, DescribedPart, SelfLabeller, Verifier
from deixis.components.stage import Stage
from deixis.components.vocabulary import VocabularyGen
from deixis.models.caption.constrained.settings import CAPTIONER_FILES
from deixis.models.encoders.settings import ImageTextSettings
from deixis.models.refexp.grounding.settings import CompositionSettings, CropSettings, FitSettings, GroundingSettings
from deixis.models.refexp.grounding.weights import ENCODER_HEAD_FILES
from deixis.models.refexp.listeners.settings import VIEWS
from deixis.pipeline.graph import RunInputs, Training, earlier_model
from deixis.pipeline.recipe_keys import ClassRecipe, HeadKeys, PragmaticRecipe, RefexpRecipe
from deixis.serving.export.card import TRAINED_WEIGHTS, encoder_of, read_card

_BORROWED_KEYS = HeadKeys(crops=CropSettings(), composition=CompositionSettings())
"""A model of boxes alone borrows what the default model learnt about SigLIP and OWL-ViT, so it has their keys."""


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
        generated = SelfLabeller(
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
    heads = _heads(recipe, proposed, earlier, recipe.data.max_lost_share)
    # Without `find`, there is nothing to add boxes to.
    composition = recipe.composition if recipe.detector else None
    method = GroundingMethod(**_shared_keys(recipe), **_grounding_keys(recipe, composition, recipe.mixing.margin))
    trained = _composed(recipe, heads, method, earlier, _fit_settings(recipe))
    return Training(Scorer(trained=trained, records=heads.records, method=method), (heads.listener, heads.speaker))


def class_graph(recipe: ClassRecipe, inputs: RunInputs) -> Training:
    """A detector trained on the data's boxes, whose classes become words, and listeners for its sentences."""
    keys, lost, earlier = recipe.sentences, recipe.data.max_lost_share, earlier_model(recipe, inputs)
    seeing = keys or (_BORROWED_KEYS if recipe.looks else None)
    method = ClassMethod(
        backbone=seeing.backbone if seeing else None,
        detector=recipe.detector,
        has_sentences=bool(keys),
        asked_photos=ASKED_IN_A_HURRY if recipe.is_hurried else ASKED_PHOTOS,
        **_grounding_keys(seeing or HeadKeys(), seeing.composition if seeing else None, recipe.margin),
    )
    given = ExampleGen(task=recipe.task, paths=inputs.data, settings=recipe.data, needs="boxes")
    shared: dict[str, Any] = {"settings": recipe.detector, "earlier": earlier}
    planned = DetectorPlanner(
        **shared,
        examples=given,
        minutes=recipe.minutes,
        learns_held_out=recipe.learn_held_out,
        with_listeners=bool(keys),
        asked_photos=ASKED_IN_A_HURRY if recipe.is_hurried else ASKED_PHOTOS,
        with_looks=recipe.looks,
        with_stock=bool(recipe.stock_detector),
    )
    encoded = ViewGen(planned=planned, settings=recipe.detector, max_lost_share=lost)
    shared |= {"planned": planned, "encoded": encoded}
    trainer = DetectorTrainer(**shared)
    detector: Any = DetectorChooser(
        **shared,
        trained=trainer,
        stock=recipe.stock_detector,
        names=recipe.names,
        closer_look=method.backbone,
        **_loans(recipe, method.backbone, inputs),
    )
    records = BoxClassifier(examples=encoded, detector=detector, settings=recipe.detector)
    if keys is None:
        return Training(Scorer(trained=detector, records=records, method=method), (trainer,), (detector,))

    # The shipped heads suit only the weights that they were trained on.
    default = None if keys.backbone.own_weights else inputs.default_models.get("refexp")
    start, backbone = inputs.init_from or default, keys.backbone
    old = Importer(role="heads", model=start, task=recipe.task, backbone=backbone, otherwise=default) if start else None
    heads = _heads(keys, given, old, lost)
    probed = _composed(keys, heads, method, old, fit=None)
    fused = DetectorFusion(detector=detector, heads=probed, records=records, method=method, fit=_fit_settings(keys))
    trainers = (trainer, heads.listener, heads.speaker)
    return Training(Scorer(trained=fused, records=records, method=method), trainers, (detector,))


def _loans(recipe: ClassRecipe, backbone: ImageTextSettings | None, inputs: RunInputs) -> dict[str, Any]:
    """What the model takes over from the default models and from an earlier one. It suits only the usual SigLIP."""
    if not (backbone and backbone.is_usual and inputs.default_models):
        return {"borrowed": (), "inherits": False}
    files = {"caption": CAPTIONER_FILES, "refexp": () if recipe.sentences else ENCODER_HEAD_FILES}
    borrowed = (inputs.default_models[task] / TRAINED_WEIGHTS / name for task, names in files.items() for name in names)
    card = read_card(inputs.init_from) if inputs.init_from else {}
    inherits = not recipe.sentences and "classes" in card and encoder_of(card).is_usual
    return {"borrowed": tuple(borrowed), "inherits": inherits}


def _heads(keys: HeadKeys, given: Stage[Examples], earlier: Importer | None, max_lost_share: float) -> HeadGatherer:
    examples, backbone = PhraseMaker(examples=given, settings=keys.phrases), keys.backbone
    records = FeatureGen(
        examples=examples, backbone=backbone, windows=VIEWS, with_colours=True, max_lost_share=max_lost_share
    )
    word_vectors = WordEmbedder(examples=examples, backbone=backbone)
    vocabulary = VocabularyGen(examples=examples, settings=keys.vocabulary)
    whitening = WhiteningFitter(records=records, vocabulary=vocabulary, word_vectors=word_vectors, earlier=earlier)
    shared: dict[str, Any] = {"records": records, "whitening": whitening, "earlier": earlier}
    return HeadGatherer(
        records=records,
        whitening=whitening,
        listener=ListenerTrainer(
            **shared, word_vectors=word_vectors, listener=keys.listener, training=keys.listener_training
        ),
        speaker=SpeakerTrainer(**shared, speaker=keys.speaker, loss=keys.loss, training=keys.speaker_training),
        learnt_absence=keys.phrases.absent > 0,
    )


def _composed(
    keys: HeadKeys, heads: HeadGatherer, method: GroundingMethod, earlier: Importer | None, fit: FitSettings | None
) -> Stage[TrainedModel]:
    if keys.composition is None:
        return heads
    return CompositionFitter(heads=heads, records=heads.records, method=method, earlier=earlier, fit=fit)


def _fit_settings(keys: HeadKeys) -> FitSettings:
    made_phrases = (keys.composition or CompositionSettings()).made_phrases
    return FitSettings(made_phrases=made_phrases, absent_share=keys.mixing.absent_share)


def _grounding_keys(keys: HeadKeys, composition: CompositionSettings | None, margin: float) -> dict[str, Any]:
    open_detector = composition.open_detector if composition else None
    per_noun = composition.boxes_per_noun if composition and open_detector else 0
    grounding = GroundingSettings(margin=margin, crops=keys.crops, choice=keys.choice, boxes_per_noun=per_noun)
    return {"open_detector": open_detector, "grounding": grounding}
