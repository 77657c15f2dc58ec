"""The stage graph of Mao et al."""

from typing import Any

from deixis.components.artifacts import Examples, Records, Report, SavedModel, TrainedModel
from deixis.components.features import FeatureGen
from deixis.components.importer import Importer
from deixis.components.refexp.evaluator import Evaluator
from deixis.components.refexp.example_gen import ExampleGen
from deixis.components.refexp.exporter import Exporter
from deixis.components.refexp.mmi import Trainer
from deixis.components.refexp.proposals import ProposalGen
from deixis.components.refexp.reporter import Reporter
from deixis.components.refexp.scorer import BaseScorer, Scorer
from deixis.components.refexp.semi_supervised import BoxesOnlyPart, DescribedPart, Describer, Verifier
from deixis.components.release import Resolver
from deixis.components.stage import Stage
from deixis.components.vocabulary import VocabularyGen
from deixis.core.errors import DeixisError
from deixis.pipeline.graph import RunInputs, card_recipe, release
from deixis.pipeline.recipe_keys import GroundingRecipe, RefexpRecipe


def refexp_graph(recipe: RefexpRecipe, inputs: RunInputs) -> Stage[Report]:
    scores = scoring_graph(recipe, inputs)
    shared: dict[str, Any] = {"trained": scores.trained, "records": scores.records, "scores": scores}
    model = Exporter(
        **shared,
        search=recipe.search,
        prior=recipe.prior,
        backbone=recipe.backbone,
        detector=recipe.detector,
        recipe=card_recipe(recipe),
    )
    return gates_and_report(recipe, inputs, scores, model, (scores.trained,))


def gates_and_report(
    recipe: GroundingRecipe,
    inputs: RunInputs,
    scores: BaseScorer,
    model: Stage[SavedModel],
    trainers: tuple[Stage[TrainedModel], ...],
    **checking: Any,
) -> Stage[Report]:
    """What follows the export, for either method. `checking` is for the Evaluator."""
    if inputs.text or inputs.objects:
        raise DeixisError("--text and --objects are for caption recipes. Leave them out.")
    blessing = Evaluator(
        trained=scores.trained,
        records=scores.records,
        scores=scores,
        model=model,
        served=Resolver(model=model, destination=inputs.destination),
        gate=recipe.gate,
        check_detector=recipe.runs_detector,
        **checking,
    )
    return Reporter(
        records=scores.records,
        trainers=trainers,
        scores=scores,
        blessing=blessing,
        release=release(blessing, inputs.destination),
        recipe=recipe.model_dump(mode="json"),
    )


def scoring_graph(recipe: RefexpRecipe, inputs: RunInputs) -> Scorer:
    """The graph as far as the scores, which is all that comparing recipes needs."""
    semi = recipe.semi_supervised
    everything = ExampleGen(paths=inputs.data, settings=recipe.data)
    described = DescribedPart(examples=everything, share=semi.share) if semi.share else everything
    vocabulary = VocabularyGen(examples=described, settings=recipe.vocabulary)
    records = _records(recipe, described)
    earlier = None
    if inputs.init_from:
        earlier = Importer(model=inputs.init_from, task=recipe.task, backbone=recipe.backbone)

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
    return Scorer(
        records=records,
        trained=trainer(extra=verified),
        search=recipe.search,
        prior=recipe.prior,
        among_detected=recipe.has_proposals,
    )


def _records(recipe: RefexpRecipe, examples: Stage[Examples], role: str = "") -> Stage[Records]:
    proposed = ProposalGen(
        role=role,
        examples=examples,
        settings=recipe.proposals,
        detector=recipe.detector,
        for_training=recipe.loss.needs_detections,
    )
    return FeatureGen(role=role, examples=proposed, backbone=recipe.backbone, max_lost_share=recipe.data.max_lost_share)
