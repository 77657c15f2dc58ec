"""Has SigLIP read every word that training and `val` use, however rare."""

from deixis.components.artifacts import Examples
from deixis.components.data_checks import sentences_of
from deixis.components.pragmatic.artifacts import WordVectors
from deixis.components.stage import Context, Stage
from deixis.formats.kinds import nouns_of
from deixis.models.siglip.settings import SiglipSettings
from deixis.models.taught.known import KnownWords


class WordReader(Stage[WordVectors]):
    produces = WordVectors
    examples: Stage[Examples]
    backbone: SiglipSettings

    def run(self, context: Context, output: WordVectors) -> None:
        from deixis.beam_jobs.word_vectors import read_words
        from deixis.formats.tokens import with_words

        context.watch(self.backbone.own_weights)
        examples = context.get(self.examples)
        seen, categories = set[str](), set[str]()
        photos = (photo for photo in examples.photos() if photo.split != "test")
        for photo, said in with_words(photos, lambda photo: " ".join(each.text for each in sentences_of(photo))):
            seen.update(said)
            categories.update(region.category for region in photo.regions)
        words = sorted(seen)
        vectors = read_words(words, self.backbone, context.scratch, context.beam_options)
        KnownWords(words, vectors, sorted(nouns_of(categories).intersection(words))).write(output.path)
