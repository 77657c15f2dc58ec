"""Tokenises the unpaired text."""

from pathlib import Path

from deixis.components.artifacts import Examples
from deixis.components.caption.artifacts import Corpus
from deixis.components.data_checks import write_training_text
from deixis.components.stage import Context, Stage
from deixis.formats.corpus import list_corpus_files
from deixis.formats.errors import DeixisError
from deixis.formats.progress import say


class TextGen(Stage[Corpus]):
    """Without `text`, the training captions stand in, apart from their photos, as in the paper's table 1."""

    produces = Corpus
    text: Path | None
    examples: Stage[Examples] | None
    keep_every: int
    max_words: int
    """The longest sentence that the language model will read."""
    max_words_key: str = "language_model.max_words"

    def run(self, context: Context, output: Corpus) -> None:
        from deixis.beam_jobs.text import shard_text

        if self.text:
            files = list_corpus_files(self.text)
            context.watch(self.text, *files, *(file.parent for file in files if file != self.text))
        else:
            assert self.examples is not None
            files = [write_training_text(context.get(self.examples), context.scratch)]
        sentences = shard_text(files, output.path, self.keep_every, context.scratch, context.beam_options)
        if not sentences:
            raise DeixisError(f"{self.text} holds no sentence. Give --text files with one sentence a line.")
        lines = (line for shard in output.shards for line in shard.read_text("utf-8").splitlines())
        if all(len(line.split()) > self.max_words for line in lines):
            raise DeixisError(
                f"Every unpaired sentence has more than {self.max_words} words. "
                f"Put one sentence on a line, or raise {self.max_words_key}."
            )
        say(f"  {sentences:,} sentences")
        output.write_summary(sentences=sentences)
