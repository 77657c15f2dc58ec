"""The stage graphs of captioning, as far as the scores."""

from collections.abc import Iterable
from typing import Any

from deixis.components.artifacts import Examples
from deixis.components.caption.concepts import CLUSTERED, ConceptMiner, PairWithholder, WordChooser
from deixis.components.caption.constrained import Assembler, DecoderTrainer, GrammarMiner, TaggerTrainer
from deixis.components.caption.dcc import (
    CaptionTrainer,
    ClassifierTrainer,
    FineTuner,
    LanguageTrainer,
    SourcePicker,
    Transferrer,
)
from deixis.components.caption.method import CaptionMethod
from deixis.components.caption.text import CaptionVocabularyGen, TextGen, VectorTrainer
from deixis.components.evaluator import Scorer
from deixis.components.examples import ExampleGen, FolderGen
from deixis.components.features import FeatureGen
from deixis.components.stage import Stage
from deixis.models.caption.constrained.settings import WINDOWS
from deixis.pipeline.graph import RunInputs, Training, earlier_model
from deixis.pipeline.recipe_keys import CaptionRecipe, ConstrainedRecipe


class _SharedStages:
    """What both methods' graphs begin with. `language` is the group of keys for the model of the unpaired text."""

    def __init__(self, recipe: CaptionRecipe | ConstrainedRecipe, inputs: RunInputs, language: str) -> None:
        self._recipe, lost = recipe, recipe.data.max_lost_share
        self.method = CaptionMethod(backbone=recipe.backbone, search=recipe.search, meteor=recipe.meteor)
        self.earlier = earlier_model(recipe, inputs)
        self.examples = ExampleGen(task=recipe.task, paths=inputs.data, settings=recipe.data)
        self.folders = FolderGen(folder=inputs.objects, max_lost_share=lost) if inputs.objects else None
        self.corpus = TextGen(
            text=inputs.text,
            examples=None if inputs.text else self.examples,
            keep_every=recipe.text.keep_every,
            max_words=getattr(recipe, language).max_words,
            max_words_key=f"{language}.max_words",
        )
        self.vectors = VectorTrainer(corpus=self.corpus, settings=recipe.word_vectors)
        self._held_out = WordChooser(
            words=recipe.hold_out,
            synonyms=recipe.synonyms,
            clusters=recipe.clusters,
            vectors=self.vectors if CLUSTERED in recipe.hold_out else None,
        )
        self.paired = PairWithholder(examples=self.examples, held_out=self._held_out)

    def words(self, evidence: Iterable[Stage[Examples]], broad: bool) -> tuple[ConceptMiner, CaptionVocabularyGen]:
        settings, earlier = self._recipe.vocabulary, self.earlier
        concepts = ConceptMiner(
            paired=self.paired,
            held_out=self._held_out,
            folders=self.folders,
            evidence=tuple(evidence),
            earlier=earlier,
            count=self._recipe.concepts.count,
            min_count=settings.min_count,
            broad=broad,
        )
        return concepts, CaptionVocabularyGen(concepts=concepts, corpus=self.corpus, earlier=earlier, settings=settings)

    def features(self, role: str, examples: Stage[Examples], **options: Any) -> FeatureGen:
        backbone, lost = self._recipe.backbone, self._recipe.data.max_lost_share
        return FeatureGen(role=role, examples=examples, backbone=backbone, max_lost_share=lost, **options)


def dcc_graph(recipe: CaptionRecipe, inputs: RunInputs) -> Training:
    """The Deep Compositional Captioner of Hendricks et al., with transfer to its new words."""
    data = _SharedStages(recipe, inputs, "language_model")
    earlier, examples, folders, corpus, paired = data.earlier, data.examples, data.folders, data.corpus, data.paired
    evidence: list[Stage[Examples]] = [paired if recipe.classifier.new_words_from == "folders" else examples]
    if folders and recipe.classifier.new_words_from != "in_domain":
        evidence.append(folders)
    concepts, vocabulary = data.words(evidence, broad=False)
    sources = SourcePicker(concepts=concepts, vectors=data.vectors, chosen=recipe.sources)

    lexical: dict[str, Any] = {"concepts": concepts, "backbone": recipe.backbone, "settings": recipe.classifier}
    tuner = FineTuner(**lexical, earlier=earlier, examples=tuple(evidence)) if recipe.classifier.fine_tune else None
    records: dict[Stage[Examples], FeatureGen] = {
        source: data.features(role, source, fine_tuned=tuner or earlier)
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
    trained = Transferrer(sources=sources, captioner=captioner, language=language, settings=recipe.transfer)
    scores = Scorer(trained=trained, baseline=captioner, records=records[examples], method=data.method)
    return Training(scores, (classifier, language, captioner), (sources,))


def constrained_graph(recipe: ConstrainedRecipe, inputs: RunInputs) -> Training:
    """A tagger and a decoder of tags, whose search must use the new words."""
    data = _SharedStages(recipe, inputs, "decoder")
    concepts, vocabulary = data.words(filter(None, (data.examples, data.folders)), broad=True)
    records = data.features("", data.examples, windows=WINDOWS)
    tags = TaggerTrainer(
        concepts=concepts,
        records=records,
        folders=data.features("folders", data.folders, windows=WINDOWS) if data.folders else None,
        earlier=data.earlier,
        backbone=recipe.backbone,
        settings=recipe.tagger,
    )
    shared: dict[str, Any] = {"concepts": concepts, "vocabulary": vocabulary, "tags": tags, "earlier": data.earlier}
    grammar = GrammarMiner(**shared, paired=data.paired, corpus=data.corpus, chosen=recipe.sources)
    decoder = DecoderTrainer(**shared, paired=data.paired, corpus=data.corpus, settings=recipe.decoder)
    trained = Assembler(tags=tags, grammar=grammar, decoder=decoder, earlier=data.earlier)
    return Training(Scorer(trained=trained, records=records, method=data.method), (decoder,), (grammar,))
