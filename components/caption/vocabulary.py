"""The captioner's words: the paired captions', the new ones, and the unpaired text's commonest."""

from pydantic import PositiveInt

from deixis.components.artifacts import TrainedModel, Vocabulary
from deixis.components.caption.artifacts import Concepts, Corpus
from deixis.components.stage import Context, Stage
from deixis.components.vocabulary import VocabularySettings
from deixis.formats.files import read_stored
from deixis.formats.progress import say


class CaptionVocabularySettings(VocabularySettings):
    fill_to: PositiveInt = 10_000
    """Words that only the unpaired text has are added up to this size. Training time grows with it."""


class VocabularyGen(Stage[Vocabulary]):
    produces = Vocabulary
    concepts: Stage[Concepts]
    corpus: Stage[Corpus]
    earlier: Stage[TrainedModel] | None
    settings: CaptionVocabularySettings

    def run(self, context: Context, output: Vocabulary) -> None:
        from deixis.beam_jobs.vocabulary import count_words

        concepts = context.get(self.concepts)
        inherited = read_stored(context.get(self.earlier).path / "captioner.json")["words"] if self.earlier else []
        forms = [form for concept in concepts.concepts for form in concept.forms]
        words = dict.fromkeys([*inherited, *concepts.summary["paired_words"], *forms])
        shards = context.get(self.corpus).shards
        counts = count_words(shards, self.settings.min_count, context.scratch, context.beam_options)
        extra = [word for word in counts if word not in words][: max(self.settings.fill_to - len(words), 0)]
        say(f"  {len(words) + len(extra):,} words")
        output.write([*words, *extra])
