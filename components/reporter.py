"""Gathers a run's results into `metrics.json` and `report.html`."""

from collections.abc import Collection
from typing import Any

import yaml

from deixis.components.artifacts import Appendix, Records, Release, Report, Scores, TrainedModel, Verdict
from deixis.components.method import Method
from deixis.components.stage import Context, Stage
from deixis.core.files import write_stored
from deixis.evaluation.metrics.thresholds import held_out_curves
from deixis.evaluation.tables import counts_table


class Reporter(Stage[Report]):
    """A run's scores, learning curves, verdict and problems, to `metrics.json` and `report.html`."""

    produces = Report
    scores: Stage[Scores]
    records: Stage[Records]
    trainers: tuple[Stage[TrainedModel], ...]
    blessing: Stage[Verdict]
    release: Stage[Release]
    recipe: dict[str, Any]
    method: Method
    appendices: tuple[Stage[Appendix], ...] = ()

    def outlasts_move(self, arrivals: Collection[str]) -> bool:
        """The page shows paths."""
        return False

    def run(self, context: Context, output: Report) -> None:
        from deixis.evaluation.reports.page import Curves, Page, write_report

        records, release = context.get(self.records), context.get(self.release).summary
        blessing, scores = context.get(self.blessing).summary, context.get(self.scores).summary
        training = {trainer.name: context.get(trainer).summary for trainer in self.trainers}
        metrics = {
            "task": self.recipe["task"],
            "scores": scores["scores"],
            **({"match": match} if (match := scores.get("match")) else {}),
            "warnings": scores.get("warnings", []),
            "evaluation": blessing,
            "release": release,
            "training": training,
            "data": records.counts,
            "problems": records.summary["problems"],
        }
        write_stored(output.path / "metrics.json", metrics)

        verdict = "Not published." if release["refusals"] else f"Published as version {release['version']}."
        tables = self.method.tables(scores) + [
            table for each in self.appendices for table in context.get(each).tables()
        ]
        page = Page(
            title=f"deixis report: {self.recipe['task']}",
            verdict=f"{verdict} {_fidelity(blessing)}",
            refusals=release["refusals"],
            warnings=scores.get("warnings", []),
            tables=[*tables, counts_table(records.counts)],
            curves=[
                Curves(f"Learning curves: {name.replace('_', ' ')}", summary["history"], summary["best_epoch"])
                for name, summary in training.items()
            ],
            galleries=self.method.galleries(scores),
            class_curves=held_out_curves(scores),
            problems=records.problems,
            recipe=yaml.safe_dump(self.recipe, sort_keys=False, allow_unicode=True),
        )
        write_report(output.path / "report.html", page)
        output.write_summary(headline=str(tables[0]))


def _fidelity(blessing: dict[str, Any]) -> str:
    if (rounded := blessing.get("bfloat16_val_score")) is not None:
        return f"In bfloat16 the exported model scores {rounded:.3f} on val, against {blessing['val_score'] or 0:.3f}."
    checked, photos = blessing["answers_checked"], blessing["photos_checked"]
    share = f"{checked - blessing['answers_differing']:,} of {checked:,} answers"
    return f"Given the bytes of {photos} photos, the exported model agreed with the trained one in {share}."
