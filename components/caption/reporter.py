"""The report of a captioning run."""

from typing import TYPE_CHECKING, Any

from deixis.components.artifacts import Sources
from deixis.components.reporter import BaseReporter
from deixis.components.stage import Context, Stage
from deixis.core.storage import location
from deixis.evaluation.tables import Table

if TYPE_CHECKING:
    from deixis.evaluation.reports.page import Card, Gallery


class Reporter(BaseReporter):
    sources: Stage[Sources]

    def tables(self, context: Context) -> list[Table]:
        from deixis.evaluation.metrics.captions import caption_table, f1_table

        tables = []
        for split, scores in reversed(context.get(self.scores).summary["scores"].items()):
            tables += [
                caption_table(f"Captions on {split}", scores),
                f1_table(f"New words on {split}", scores),
            ]
        rows = [
            [
                pair["word"],
                pair["source"],
                "chosen by you" if pair["similarity"] is None else f"{pair['similarity']:.2f}",
            ]
            for pair in context.get(self.sources).summary["pairs"]
        ]
        note = "Change one with --set sources.WORD=SOURCE."
        return [*tables, Table("What each new word borrows from", ["word", "source", "cosine"], rows, note)]

    def galleries(self, context: Context) -> list["Gallery"]:
        from deixis.evaluation.reports.page import Gallery

        examples = context.get(self.scores).summary["examples"]
        titles = {"new": "Where the given captions name a new word", "other": "Other captions"}
        return [Gallery(title, list(map(_card, examples[name]))) for name, title in titles.items()]


def _card(example: dict[str, Any]) -> "Card":
    from deixis.data.clips import read_frames
    from deixis.evaluation.reports.page import Card

    labels = {"final": "model", "human": "given"}
    if "without_transfer" in example:
        labels = {"without_transfer": "before", "final": "after", "human": "given"}
    path = location(example["photo"])
    picture = read_frames(path, 1)[0] if example["is_clip"] and path.exists() else path
    return Card(picture, [(label, example[name]) for name, label in labels.items()])
