"""The stage graphs of referring expressions, as far as the scores."""

from typing import Any

from deixis.components.artifacts import Examples, Records, TrainedModel
from deixis.components.evaluator import Scorer
from deixis.components.examples import ExampleGen
from deixis.components.features import FeatureGen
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
from deixis.pipeline.recipe_keys import PragmaticRecipe, RefexpRecipe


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
    examples = PhraseMaker(examples=proposed, settings=recipe.phrases)
    records = FeatureGen(
        examples=examples,
        backbone=recipe.backbone,
        windows=VIEWS,
        with_colours=True,
        max_lost_share=recipe.data.max_lost_share,
    )
    word_vectors = WordEmbedder(examples=examples, backbone=recipe.backbone)
    earlier = earlier_model(recipe, inputs)
    vocabulary = VocabularyGen(examples=examples, settings=recipe.vocabulary)
    whitening = WhiteningFitter(records=records, vocabulary=vocabulary, word_vectors=word_vectors, earlier=earlier)
    shared: dict[str, Any] = {"records": records, "whitening": whitening, "earlier": earlier}
    fusion = ScoreFusion(
        records=records,
        whitening=whitening,
        listener=ListenerTrainer(
            **shared, word_vectors=word_vectors, listener=recipe.listener, training=recipe.listener_training
        ),
        speaker=SpeakerTrainer(**shared, speaker=recipe.speaker, loss=recipe.loss, training=recipe.speaker_training),
        backbone=recipe.backbone,
        crops=recipe.crops,
        absent_share=recipe.mixing.absent_share,
        learnt_absence=recipe.phrases.absent > 0,
    )
    method = PragmaticMethod(
        **_shared_keys(recipe), crops=recipe.crops, choice=recipe.choice, margin=recipe.mixing.margin
    )
    return Training(Scorer(trained=fusion, records=records, method=method), (fusion.listener, fusion.speaker))
