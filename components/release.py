"""The stages around publishing: finding the served version, the servability gate, and the push itself."""

from collections.abc import Mapping
from pathlib import Path

from deixis.components.artifacts import Release, SavedModel, ServedModel, Verdict
from deixis.components.stage import Context, Stage
from deixis.serving.export.card import read_card
from deixis.serving.runtime.versions import list_versions, paths_to_watch, publish, withdrawn_versions


class Resolver(Stage[ServedModel]):
    """A new model and its folder of versions, to the served version that it has to match, if there is one."""

    produces = ServedModel
    model: Stage[SavedModel]
    destination: Path

    def run(self, context: Context, output: ServedModel) -> None:
        context.watch(*paths_to_watch(self.destination))
        version = newest_rival(self.destination, read_card(context.get(self.model).model)["id"])
        path = None if version is None else list_versions(self.destination)[version]
        output.write_summary(version=version, path=path and str(path), id=path and read_card(path).get("id"))


def newest_rival(destination: Path, model_id: str) -> int | None:
    """The model itself is passed over, so that publishing it does not make its own evaluation stale."""
    versions = reversed(list_versions(destination).items())
    return next((version for version, path in versions if read_card(path).get("id") != model_id), None)


class InfraValidator(Stage[Verdict]):
    """A SavedModel, to the reasons that stock TF Serving could not load it or answer its warm-up requests."""

    produces = Verdict
    model: Stage[SavedModel]

    def run(self, context: Context, output: Verdict) -> None:
        from deixis.serving.export.validation import validate

        output.write_summary(refusals=validate(context.get(self.model).model))


class Pusher(Stage[Release]):
    """A SavedModel and the gates' verdicts, to its version number. A refusal leaves the served model alone."""

    produces = Release
    model: Stage[SavedModel]
    served: Stage[ServedModel]
    gates: tuple[Stage[Verdict], ...]
    destination: Path

    def run(self, context: Context, output: Release) -> None:
        model = context.get(self.model).model
        model_id = read_card(model)["id"]
        refusals = [reason for gate in self.gates for reason in context.get(gate).refusals]
        versions = list_versions(self.destination)
        version = None
        if versions and max(versions) in _holding(versions, model_id):
            version, refusals = max(versions), []
        elif withdrawn := _holding(withdrawn_versions(self.destination), model_id):
            refusals.append(f"This very model was version {withdrawn[-1]}, which was rolled back.")
        elif newest_rival(self.destination, model_id) != context.get(self.served).summary["version"]:
            refusals.append("The served version changed while this one was being evaluated. Run again.")
        elif not refusals:
            version = publish(model, self.destination)
        context.watch(*paths_to_watch(self.destination))
        path = None if version is None else str(list_versions(self.destination)[version])
        output.write_summary(refusals=refusals, version=version, path=path)


def _holding(versions: Mapping[int, Path], model_id: str) -> list[int]:
    return [version for version, path in versions.items() if read_card(path).get("id") == model_id]
