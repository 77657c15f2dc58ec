"""Reads and pools data sets of referring expressions."""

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
        from deixis.data.grounding import grounding_annotations

        dataset = Assembly(grounding_annotations(self.paths), self.settings.splitting)
        accept(dataset, self.settings.max_lost_share, context, output)
        check_splits(output.counts)
