"""The stage graph of Hendricks et al., whose two ends every captioning recipe shares."""

from dataclasses import dataclass
from typing import Any

from deixis.components.artifacts import Examples, Report, Sources, TrainedModel
from deixis.components.caption.concepts import CLUSTERED, ConceptMiner, PairWithholder, WordChooser
from deixis.components.caption.dcc import CaptionTrainer, ClassifierTrainer, FineTuner, LanguageTrainer
from deixis.components.caption.evaluator import Evaluator
from deixis.components.caption.example_gen import ExampleGen, FolderGen
from deixis.components.caption.exporter import Exporter
from deixis.components.caption.reporter import Reporter
from deixis.components.caption.scorer import Scorer
from deixis.components.caption.text import TextGen, VectorTrainer, VocabularyGen
from deixis.components.caption.transfer import SourcePicker, Transferrer
from deixis.components.features import FeatureGen
from deixis.components.importer import Importer
from deixis.components.release import Resolver
from deixis.components.stage import Stage
from deixis.pipeline.graph import RunInputs, card_recipe, release
from deixis.pipeline.recipe_keys import CaptionRecipe, ConstrainedRecipe


@dataclass(frozen=True)
class Data:
    """The graph as far as the withheld pairs."""

    earlier: Importer | None
    examples: ExampleGen
    folders: FolderGen | None
    corpus: TextGen
    vectors: VectorTrainer
    held_out: WordChooser
    paired: PairWithholder


@dataclass(frozen=True)
class Training:
    """The graph as far as the scores, which is all that comparing recipes needs."""

    scores: Scorer
    sources: Stage[Sources]
    trainers: tuple[Stage[TrainedModel], ...]


def caption_graph(recipe: CaptionRecipe, inputs: RunInputs) -> Stage[Report]:
    return release_graph(training_graph(recipe, inputs), recipe, inputs)


def release_graph(training: Training, recipe: CaptionRecipe | ConstrainedRecipe, inputs: RunInputs) -> Stage[Report]:
    scores = training.scores
    shared: dict[str, Any] = {"trained": scores.trained, "records": scores.records, "scores": scores}
    model = Exporter(**shared, search=recipe.search, backbone=recipe.backbone, recipe=card_recipe(recipe))
    served = Resolver(model=model, destination=inputs.destination)
    blessing = Evaluator(**shared, search=recipe.search, model=model, served=served, gate=recipe.gate)
    return Reporter(
        scores=scores,
        records=scores.records,
        trainers=training.trainers,
        sources=training.sources,
        blessing=blessing,
        release=release(blessing, inputs.destination),
        recipe=recipe.model_dump(mode="json"),
    )


def data_graph(recipe: CaptionRecipe | ConstrainedRecipe, inputs: RunInputs, reader: str) -> Data:
    """`reader` is the group of keys for the model that reads the unpaired text."""
    lost = recipe.data.max_lost_share
    earlier = None
    if inputs.init_from:
        earlier = Importer(model=inputs.init_from, task=recipe.task, backbone=recipe.backbone)
    examples = ExampleGen(paths=inputs.data, settings=recipe.data)
    folders = FolderGen(folder=inputs.objects, max_lost_share=lost) if inputs.objects else None
    corpus = TextGen(
        text=inputs.text,
        examples=None if inputs.text else examples,
        keep_every=recipe.text.keep_every,
        max_words=getattr(recipe, reader).max_words,
        max_words_key=f"{reader}.max_words",
    )
    vectors = VectorTrainer(corpus=corpus, settings=recipe.word_vectors)
    held_out = WordChooser(
        words=recipe.hold_out,
        synonyms=recipe.synonyms,
        clusters=recipe.clusters,
        vectors=vectors if CLUSTERED in recipe.hold_out else None,
    )
    paired = PairWithholder(examples=examples, held_out=held_out)
    return Data(earlier, examples, folders, corpus, vectors, held_out, paired)


def training_graph(recipe: CaptionRecipe, inputs: RunInputs) -> Training:
    data = data_graph(recipe, inputs, "language_model")
    earlier, examples, folders, corpus, paired = data.earlier, data.examples, data.folders, data.corpus, data.paired
    evidence: list[Stage[Examples]] = [paired if recipe.classifier.new_words_from == "folders" else examples]
    if folders and recipe.classifier.new_words_from != "in_domain":
        evidence.append(folders)
    concepts = ConceptMiner(
        paired=paired,
        held_out=data.held_out,
        folders=folders,
        evidence=tuple(evidence),
        earlier=earlier,
        count=recipe.concepts.count,
        min_count=recipe.vocabulary.min_count,
    )
    sources = SourcePicker(concepts=concepts, vectors=data.vectors, chosen=recipe.sources)
    vocabulary = VocabularyGen(concepts=concepts, corpus=corpus, earlier=earlier, settings=recipe.vocabulary)

    lexical: dict[str, Any] = {
        "concepts": concepts,
        "backbone": recipe.backbone,
        "settings": recipe.classifier,
    }
    tuner = FineTuner(**lexical, earlier=earlier, examples=tuple(evidence)) if recipe.classifier.fine_tune else None
    records: dict[Stage[Examples], FeatureGen] = {
        source: FeatureGen(
            role=role,
            examples=source,
            backbone=recipe.backbone,
            max_lost_share=recipe.data.max_lost_share,
            fine_tuned=tuner or earlier,
        )
        for role, source in (("", examples), ("paired", paired), ("folders", folders))
        if source
    }
    classifier = tuner or ClassifierTrainer(
        **lexical, earlier=earlier, records=tuple(records[source] for source in evidence)
    )
    language = LanguageTrainer(
        corpus=corpus,
        vocabulary=vocabulary,
        examples=examples,
        settings=recipe.language_model,
        earlier=earlier,
    )
    captioner = CaptionTrainer(
        concepts=concepts,
        vocabulary=vocabulary,
        classifier=classifier,
        language=language,
        paired=records[paired],
        width=recipe.language_model.width,
        settings=recipe.captioner,
        for_delta=recipe.transfer.method == "delta",
        earlier=earlier,
    )
    scores = Scorer(
        trained=Transferrer(sources=sources, captioner=captioner, language=language, settings=recipe.transfer),
        before_transfer=captioner,
        records=records[examples],
        search=recipe.search,
        meteor=recipe.meteor,
    )
    return Training(scores, sources, (classifier, language, captioner))
