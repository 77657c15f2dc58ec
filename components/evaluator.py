"""Scoring a trained model, and the quality gate, which blesses its export on `val` or records why not."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from pydantic import NonNegativeFloat

from deixis.components.artifacts import Records, SavedModel, Scores, ServedModel, TrainedModel, Verdict
from deixis.components.method import Method
from deixis.components.stage import Context, Stage
from deixis.core.errors import DeixisError
from deixis.core.progress import say
from deixis.core.settings import Settings
from deixis.core.storage import location
from deixis.evaluation.metrics.agreement import disagreements, rounding_faults
from deixis.serving.export.card import read_card
from deixis.serving.export.held_out import new_to
from deixis.serving.runtime.predictor import Predictor, open_model


class GateSettings(Settings):
    """What a model must score to be published."""

    min_score: NonNegativeFloat = 0.0
    """The least score on `val` to be published: precision@1 or AP50 from 0 to 1, or CIDEr for captions."""
    max_drop: NonNegativeFloat | None = 0.01
    """How far the score may be below the served version's on the same photos. `null` skips the comparison."""


class Scorer(Stage[Scores]):
    """A trained model and the records of `val` and `test`, to its figures on each and examples of its answers."""

    produces = Scores
    gpus = "one"

    trained: Stage[TrainedModel]
    records: Stage[Records]
    method: Method
    baseline: Stage[TrainedModel] | None = None
    """A model to score beside it."""

    def run(self, context: Context, output: Scores) -> None:
        baseline = context.get(self.baseline) if self.baseline else None
        output.write_summary(**self.method.score(context.get(self.trained), context.get(self.records), baseline))


class Evaluator(Stage[Verdict]):
    """An export and its scores, to the reasons to refuse it: it answers unlike the trained model, or scores too low."""

    produces = Verdict

    model: Stage[SavedModel]
    trained: Stage[TrainedModel]
    records: Stage[Records]
    scores: Stage[Scores]
    served: Stage[ServedModel]
    method: Method
    gate: GateSettings

    def run(self, context: Context, output: Verdict) -> None:
        model, records = context.get(self.model).model, context.get(self.records)
        score, rounded_score, comparisons = context.get(self.scores).summary["val_score"], None, []
        # The records are by the weights that were scored. An export gets those back only if it has the right ones.
        with self._opened(model, context) as exported:
            # Rounding moves every answer a little and tips a few, so such an export is held to the score instead.
            if read_card(model).get("recipe", {}).get("precision") == "bfloat16":
                rounded_score = self.method.score_on_val(records, exported) or 0
                say(f"  score on val: {rounded_score:.3f} in bfloat16, {score or 0:.3f} in float32")
                refusals = rounding_faults(score or 0, rounded_score)
            else:
                comparisons = self.method.compare(context.get(self.trained), records, exported)
                refusals = disagreements(comparisons, self.method.tipped_share)
        if (score or 0) < self.gate.min_score:
            refusals.append(f"Its score on val, {score or 0:.3f}, is below gate.min_score, {self.gate.min_score}.")
        served, served_score = context.get(self.served).summary, None
        if served["path"] and self.gate.max_drop is not None:
            try:
                served_score = self._served_score(context, location(served["path"]))
            except DeixisError as error:
                refusals.append(f"Served version {served['version']} can't be scored to compare with: {error}")
            if served_score is not None and (score or 0) < served_score - self.gate.max_drop:
                refusals.append(
                    f"Its score on val, {score or 0:.3f}, is below served version {served['version']}'s, "
                    f"{served_score:.3f}, by more than gate.max_drop, {self.gate.max_drop}."
                )
        output.write_summary(
            refusals=refusals,
            val_score=score,
            bfloat16_val_score=rounded_score,
            served_version=served["version"],
            served_val_score=served_score,
            photos_checked=len({each.photo for each in comparisons}),
            photos_differing=len({each.photo for each in comparisons if not each.agrees}),
            answers_checked=len(comparisons),
            answers_differing=sum(not each.agrees for each in comparisons),
        )

    def _served_score(self, context: Context, served: Path) -> float | None:
        card = read_card(served)
        if card.get("val_digest") == context.get(self.scores).summary["val_digest"]:
            return card["val_score"]
        say("  scoring the served version on this run's val")
        with self._opened(served, context) as predictor:
            return self.method.score_on_val(context.get(self.records), predictor)

    @contextmanager
    def _opened(self, model: Path, context: Context) -> Iterator[Predictor]:
        photos = (record.photo for record in context.get(self.records).read("val", "test"))
        with (
            new_to(model, photos, *filter(None, [context.run])) as folder,
            closing(open_model(folder, self.method.signature)) as predictor,
        ):
            yield predictor
