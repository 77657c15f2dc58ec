"""Reads captioned photos or clips, and folders of examples of words."""

from pathlib import Path

from deixis.components.artifacts import Examples
from deixis.components.examples import DataSettings, accept, check_splits
from deixis.components.stage import Context, Stage


class ExampleGen(Stage[Examples]):
    produces = Examples
    paths: tuple[Path, ...]
    settings: DataSettings

    def run(self, context: Context, output: Examples) -> None:
        from deixis.data.assembly import Assembly
        from deixis.data.captions import caption_annotations

        dataset = Assembly(caption_annotations(self.paths), self.settings.splitting)
        accept(dataset, self.settings.max_lost_share, context, output)
        check_splits(output.counts)


class FolderGen(Stage[Examples]):
    produces = Examples
    folder: Path
    max_lost_share: float

    def run(self, context: Context, output: Examples) -> None:
        import dataclasses

        from deixis.data.captions import read_word_folders
        from deixis.preprocessing.tokens import tokenize_all

        dataset = read_word_folders(self.folder)
        words = tokenize_all([photo.word for photo in dataset.photos])
        dataset.photos = [
            dataclasses.replace(photo, word=" ".join(word) or photo.word)
            for photo, word in zip(dataset.photos, words, strict=True)
        ]
        accept(dataset, self.max_lost_share, context, output)
