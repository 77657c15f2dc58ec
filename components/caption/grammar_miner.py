"""Counts how the text uses words, and finds a source for each new word that it hardly uses."""

from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from deixis.components.artifacts import Examples, TrainedModel, Vocabulary
from deixis.components.caption.artifacts import Concepts, Corpus, Sources, Tags
from deixis.components.caption.source_picker import check_chosen
from deixis.components.stage import Context, Stage
from deixis.formats.concepts import article_of
from deixis.formats.progress import say
from deixis.models.constrained.grammar import Grammar, Usage
from deixis.models.taught.known import KnownWords

SENTENCES_COUNTED = 100_000
"""Of each of the paired and the unpaired text."""
FAMILIAR = 1 / 2_000
"""A new word that the unpaired text has in this share of its sentences, and 10 times, needs no source."""


class GrammarMiner(Stage[Sources]):
    """Also writes the `Grammar` and the `KnownWords`."""

    produces = Sources
    concepts: Stage[Concepts]
    vocabulary: Stage[Vocabulary]
    tags: Stage[Tags]
    paired: Stage[Examples]
    corpus: Stage[Corpus]
    earlier: Stage[TrainedModel] | None
    chosen: dict[str, str]
    """The user's own pairs."""

    def run(self, context: Context, output: Sources) -> None:
        from deixis.models.constrained.tagger import Tagger

        concepts, corpus = context.get(self.concepts).concepts, context.get(self.corpus)
        texts = Tagger.read(context.get(self.tags).path).texts.numpy()
        vectors = {concept.word: text for concept, text in zip(concepts, texts, strict=True)}
        usage = Usage(chain(self._paired(context), _unpaired(corpus)))
        before = Grammar([], [], {})
        old_kinds: list[str] = []
        if self.earlier:
            before = Grammar.read(context.get(self.earlier).path)
            old_kinds = KnownWords.read(context.get(self.earlier).path).kinds

        new = [concept.word for concept in concepts if concept.is_new]
        known = [concept for concept in concepts if concept.word not in (*new, *before.sources)]
        nouns = [concept for concept in known if concept.plural]
        binding = sorted({*usage.binding(concept for concept in concepts if concept.plural), *before.binding})
        kinds = [word for word in dict.fromkeys(old_kinds + usage.kinds(nouns)) if word not in (*binding, *new)]
        words = [concept.word for concept in known]
        known_words = KnownWords(words, texts[[concept in known for concept in concepts]], kinds or words)
        known_words.write(output.path)

        check_chosen(self.chosen, new, words)
        least = max(FAMILIAR * min(corpus.summary["sentences"], SENTENCES_COUNTED), 10)
        pairs: list[dict[str, Any]] = []
        for word in new:
            if word in self.chosen:
                pairs.append({"word": word, "source": self.chosen[word], "similarity": None})
            elif usage.counts[word] < least:
                source = known_words.kind_like(vectors[word])
                similarity = round(float(vectors[word] @ vectors[source]), 3)
                pairs.append({"word": word, "source": source, "similarity": similarity})
        if pairs:
            say("  " + ", ".join(f"{pair['word']} from {pair['source']}" for pair in pairs))
        sources = {word: source for word, source in before.sources.items() if usage.counts[word] < least}
        sources |= {pair["word"]: pair["source"] for pair in pairs}
        spoken = dict.fromkeys([*context.get(self.vocabulary).words, *vectors])
        Grammar([word for word in spoken if article_of(word) == "an"], binding, sources).write(output.path)
        output.write_summary(pairs=pairs)

    def _paired(self, context: Context) -> list[list[str]]:
        from deixis.formats.tokens import tokenize_all

        captions = (caption.text for photo in context.get(self.paired).photos("train") for caption in photo.captions)
        return tokenize_all(list(islice(captions, SENTENCES_COUNTED)))


def _unpaired(corpus: Corpus) -> Iterator[list[str]]:
    """Evenly spread over the corpus."""
    lines = (line for shard in corpus.shards for line in shard.read_text("utf-8").splitlines())
    return map(str.split, islice(lines, 0, None, -(-corpus.summary["sentences"] // SENTENCES_COUNTED)))
