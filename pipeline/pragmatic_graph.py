"""The stage graph of the pragmatic listener and speaker."""

from typing import Any

from deixis.components.artifacts import Report
from deixis.components.features import FeatureGen
from deixis.components.importer import Importer
from deixis.components.refexp.example_gen import ExampleGen
from deixis.components.refexp.fusion import ScoreFusion
from deixis.components.refexp.phrases import PhraseMaker
from deixis.components.refexp.pragmatic import ListenerTrainer, SpeakerTrainer, WhiteningFitter, WordEmbedder
from deixis.components.refexp.pragmatic_exporter import Exporter
from deixis.components.refexp.pragmatic_scorer import Scorer
from deixis.components.refexp.proposals import ProposalGen
from deixis.components.stage import Stage
from deixis.components.vocabulary import VocabularyGen
from deixis.models.refexp.pragmatic.settings import VIEWS
from deixis.pipeline.graph import RunInputs, card_recipe
from deixis.pipeline.recipe_keys import PragmaticRecipe
from deixis.pipeline.refexp_graph import gates_and_report

PHOTOS_CHECKED = 6
"""Fewer than usual, since each takes the export several passes of SigLIP."""
SCORE_TOLERANCE = 0.01
"""Patches are rounded to float16, and a batch's size can tip the rounding."""


def pragmatic_graph(recipe: PragmaticRecipe, inputs: RunInputs) -> Stage[Report]:
    fusion = training_graph(recipe, inputs)
    scores = scorer(recipe, fusion)
    model = Exporter(
        trained=fusion,
        records=fusion.records,
        scores=scores,
        backbone=recipe.backbone,
        detector=recipe.detector,
        crops=recipe.crops,
        choice=recipe.choice,
        margin=recipe.mixing.margin,
        recipe=card_recipe(recipe),
    )
    trainers = (fusion.listener, fusion.speaker)
    checking = {"photos_checked": PHOTOS_CHECKED, "tolerance": SCORE_TOLERANCE}
    return gates_and_report(recipe, inputs, scores, model, trainers, **checking)


def training_graph(recipe: PragmaticRecipe, inputs: RunInputs) -> ScoreFusion:
    given = ExampleGen(paths=inputs.data, settings=recipe.data)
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
    earlier = None
    if inputs.init_from:
        earlier = Importer(model=inputs.init_from, task=recipe.task, backbone=recipe.backbone)
    vocabulary = VocabularyGen(examples=examples, settings=recipe.vocabulary)
    whitening = WhiteningFitter(records=records, vocabulary=vocabulary, word_vectors=word_vectors, earlier=earlier)
    shared: dict[str, Any] = {"records": records, "whitening": whitening, "earlier": earlier}
    return ScoreFusion(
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


def scorer(recipe: PragmaticRecipe, fusion: ScoreFusion) -> Scorer:
    return Scorer(
        trained=fusion,
        records=fusion.records,
        among_detected=recipe.has_proposals,
        backbone=recipe.backbone,
        crops=recipe.crops,
        choice=recipe.choice,
    )
