"""The servability gate: would stock TF Serving load this model and answer?"""

from deixis.components.artifacts import SavedModel, Verdict
from deixis.components.stage import Context, Stage


class InfraValidator(Stage[Verdict]):
    produces = Verdict
    model: Stage[SavedModel]

    def run(self, context: Context, output: Verdict) -> None:
        from deixis.serving.validation import validate

        output.write_summary(refusals=validate(context.get(self.model).model))
