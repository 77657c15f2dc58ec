"""The stage graphs of captioning, as far as the scores."""

from dataclasses import dataclass
from typing import Any

from deixis.components.artifacts import Examples
from deixis.components.caption.concepts import CLUSTERED, ConceptMiner, PairWithholder, WordChooser
from deixis.components.caption.constrained import Assembler, DecoderTrainer, GrammarMiner, TaggerTrainer
from deixis.components.caption.dcc import CaptionTrainer, ClassifierTrainer, FineTuner, LanguageTrainer
from deixis.components.caption.method import CaptionMethod
from deixis.components.caption.text import TextGen, VectorTrainer, VocabularyGen
from deixis.components.caption.transfer import SourcePicker, Transferrer
from deixis.components.evaluator import Scorer
from deixis.components.examples import ExampleGen, FolderGen
from deixis.components.exporter import Importer
from deixis.components.features import FeatureGen
from deixis.components.stage import Stage
from deixis.models.caption.constrained.settings import WINDOWS
from deixis.pipeline.graph import RunInputs, Training, earlier_model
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


def data_graph(recipe: CaptionRecipe | ConstrainedRecipe, inputs: RunInputs, reader: str) -> Data:
    """`reader` is the group of keys for the model that reads the unpaired text."""
    lost = recipe.data.max_lost_share
    earlier = earlier_model(recipe, inputs)
    examples = ExampleGen(task=recipe.task, paths=inputs.data, settings=recipe.data)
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


def dcc_graph(recipe: CaptionRecipe, inputs: RunInputs) -> Training:
    """The Deep Compositional Captioner of Hendricks et al., with transfer to its new words."""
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

    lexical: dict[str, Any] = {"concepts": concepts, "backbone": recipe.backbone, "settings": recipe.classifier}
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
        corpus=corpus, vocabulary=vocabulary, examples=examples, settings=recipe.language_model, earlier=earlier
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
        baseline=captioner,
        records=records[examples],
        method=CaptionMethod(backbone=recipe.backbone, search=recipe.search, meteor=recipe.meteor),
    )
    return Training(scores, (classifier, language, captioner), (sources,))


def constrained_graph(recipe: ConstrainedRecipe, inputs: RunInputs) -> Training:
    """A tagger and a decoder of tags, whose search must use the new words."""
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
        records=records,
        method=CaptionMethod(backbone=recipe.backbone, search=recipe.search, meteor=recipe.meteor),
    )
    return Training(scores, (decoder,), (grammar,))
