"""The report of a run on referring expressions."""

from typing import TYPE_CHECKING, Any

from deixis.components.reporter import BaseReporter
from deixis.components.stage import Context
from deixis.core.storage import location
from deixis.evaluation.metrics.match import match_table
from deixis.evaluation.tables import Table

if TYPE_CHECKING:
    from deixis.evaluation.reports.page import Card, Gallery

LEGEND = "Dashed yellow: the object meant. Green or red: the model's choice among the true boxes."


class Reporter(BaseReporter):
    def tables(self, context: Context) -> list[Table]:
        from deixis.evaluation.metrics.grounding import precision_table, text_table

        summary = context.get(self.scores).summary
        test_first = list(reversed(summary["scores"].items()))
        return [
            *(precision_table(f"Locating on {split}", scores) for split, scores in test_first),
            *(match_table(split, figures) for split, figures in reversed(summary["match"].items())),
            *(text_table(f"Generated against given sentences on {split}", scores) for split, scores in test_first),
        ]

    def galleries(self, context: Context) -> list["Gallery"]:
        from deixis.evaluation.reports.page import Gallery

        examples = context.get(self.scores).summary["examples"]
        titles = {"hits": "Hits", "misses": "Misses", "generated": "The model's own descriptions"}
        return [
            Gallery(title, [_card(example, name == "generated") for example in examples[name]], LEGEND)
            for name, title in titles.items()
        ]


def _card(example: dict[str, Any], is_generated: bool) -> "Card":
    from deixis.evaluation.reports.page import Card

    lines = [("model", example["text"]), ("given", example["human"])] if is_generated else [("phrase", example["text"])]
    boxes = [("right" if example["is_right"] else "wrong", example["chosen"]), ("truth", example["truth"])]
    return Card(location(example["photo"]), lines, boxes)
