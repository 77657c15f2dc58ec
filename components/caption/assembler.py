"""Gathers the constrained captioner's parts into one folder, with any words that an earlier model was taught."""

import shutil

from deixis.components.artifacts import TrainedModel
from deixis.components.caption.artifacts import Sources, Tags
from deixis.components.stage import Context, Stage


class Assembler(Stage[TrainedModel]):
    produces = TrainedModel
    tags: Stage[Tags]
    decoder: Stage[TrainedModel]
    grammar: Stage[Sources]
    earlier: Stage[TrainedModel] | None

    def run(self, context: Context, output: TrainedModel) -> None:
        tags = context.get(self.tags)
        folders = (tags.path, context.get(self.decoder).path, context.get(self.grammar).path)
        files = [file for folder in folders for file in folder.iterdir()]
        if self.earlier:
            files += context.get(self.earlier).path.glob("taught_*")
        for file in files:
            if file != tags.file and file.name not in ("artifact.json", "summary.json"):
                shutil.copyfile(file, output.path / file.name)
        output.write_summary(**context.get(self.decoder).summary)
