"""The stage graph of the `caption` recipe."""

from typing import Any

from deixis.components.artifacts import Report
from deixis.components.caption.concepts import ConceptMiner
from deixis.components.caption.constrained import Assembler, DecoderTrainer, GrammarMiner, TaggerTrainer
from deixis.components.caption.scorer import Scorer
from deixis.components.caption.text import VocabularyGen
from deixis.components.features import FeatureGen
from deixis.components.stage import Stage
from deixis.models.caption.constrained.settings import WINDOWS
from deixis.pipeline.caption_graph import Training, data_graph, release_graph
from deixis.pipeline.graph import RunInputs
from deixis.pipeline.recipe_keys import ConstrainedRecipe


def constrained_graph(recipe: ConstrainedRecipe, inputs: RunInputs) -> Stage[Report]:
    return release_graph(training_graph(recipe, inputs), recipe, inputs)


def training_graph(recipe: ConstrainedRecipe, inputs: RunInputs) -> Training:
    data = data_graph(recipe, inputs, "decoder")
    concepts = ConceptMiner(
        paired=data.paired,
        held_out=data.held_out,
        folders=data.folders,
        evidence=tuple(filter(None, (data.examples, data.folders))),
        earlier=data.earlier,
        count=recipe.concepts.count,
        min_count=recipe.vocabulary.min_count,
        broad=True,
    )
    seeing: dict[str, Any] = {"backbone": recipe.backbone, "max_lost_share": recipe.data.max_lost_share}
    records = FeatureGen(examples=data.examples, windows=WINDOWS, **seeing)
    tags = TaggerTrainer(
        concepts=concepts,
        records=records,
        folders=FeatureGen(role="folders", examples=data.folders, windows=WINDOWS, **seeing) if data.folders else None,
        earlier=data.earlier,
        backbone=recipe.backbone,
        settings=recipe.tagger,
    )
    vocabulary = VocabularyGen(concepts=concepts, corpus=data.corpus, earlier=data.earlier, settings=recipe.vocabulary)
    language: dict[str, Any] = {
        "concepts": concepts,
        "vocabulary": vocabulary,
        "tags": tags,
        "paired": data.paired,
        "corpus": data.corpus,
        "earlier": data.earlier,
    }
    grammar = GrammarMiner(**language, chosen=recipe.sources)
    decoder = DecoderTrainer(**language, settings=recipe.decoder)
    scores = Scorer(
        trained=Assembler(tags=tags, grammar=grammar, decoder=decoder, earlier=data.earlier),
        before_transfer=None,
        records=records,
        search=recipe.search,
        meteor=recipe.meteor,
    )
    return Training(scores, grammar, (decoder,))
