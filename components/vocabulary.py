"""Lists the words that the training text uses often enough to learn."""

from pydantic import PositiveInt

from deixis.components.artifacts import Examples, Vocabulary
from deixis.components.examples import write_training_text
from deixis.components.stage import Context, Stage
from deixis.core.errors import DeixisError
from deixis.core.progress import say
from deixis.core.settings import Settings


class VocabularySettings(Settings):
    """Which words a model knows."""

    min_count: PositiveInt = 4
    """Rarer words are unknown to the model. Mao et al. keep words seen more than 3 times."""


class VocabularyGen(Stage[Vocabulary]):
    """The `train` sentences, to the words that occur `min_count` times or more, commonest first."""

    produces = Vocabulary
    examples: Stage[Examples]
    settings: VocabularySettings

    def run(self, context: Context, output: Vocabulary) -> None:
        from deixis.beam_jobs.text import count_words

        text = write_training_text(context.get(self.examples), context.scratch)
        words = count_words([text], self.settings.min_count, context.scratch, context.beam_options)
        if not words:
            raise DeixisError(
                f"No word occurs {self.settings.min_count} times in the training text. "
                "Add sentences, or use --set vocabulary.min_count=1."
            )
        say(f"  {len(words):,} words")
        output.write(words)
