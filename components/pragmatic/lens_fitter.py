"""Measures how the training boxes and words vary, which all the heads' inputs are scaled by."""

import shutil

from deixis.components.artifacts import Records, TrainedModel, Vocabulary
from deixis.components.data_checks import check_splits
from deixis.components.pragmatic.artifacts import FittedLens, WordVectors
from deixis.components.stage import Context, Stage
from deixis.models.taught.background import Background
from deixis.models.taught.known import KnownWords


class LensFitter(Stage[FittedLens]):
    produces = FittedLens
    records: Stage[Records]
    vocabulary: Stage[Vocabulary]
    word_vectors: Stage[WordVectors]
    earlier: Stage[TrainedModel] | None = None
    """Its heads depend on its lens, which therefore only gains words."""

    def run(self, context: Context, output: FittedLens) -> None:
        from deixis.formats.records import read_records
        from deixis.models.pragmatic.lens import Lens
        from deixis.models.pragmatic.storage import load_lens, save_lens

        records, every_word = context.get(self.records), context.get(self.word_vectors).table
        check_splits(records.counts)
        words, rows = context.get(self.vocabulary).words, {word: row for row, word in enumerate(every_word.words)}
        kinds = [word for word in words if word in every_word.kinds]
        known = KnownWords(words, every_word.vectors[[rows[word] for word in words]], kinds)
        if self.earlier:
            lens = load_lens(context.get(self.earlier).path, added=known)
            for taught in context.get(self.earlier).path.glob("taught_*"):
                shutil.copy(taught, output.path)
        else:
            lens = Lens(known.words, known.vectors, known.kinds)
            lens.fit(record.box_features for record in read_records(records.shards("train")))
        save_lens(lens, output.path)

        background = Background()
        for record in read_records(records.shards("train")):
            background.add(record.photo_features[None, : lens.width])
            background.add(record.box_features[:, : lens.width])
        background.write(output.path)
