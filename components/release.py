"""The stages around publishing: finding the served version, the servability gate, and the push itself."""

from collections.abc import Collection
from pathlib import Path

from deixis.components.artifacts import Release, SavedModel, ServedModel, Verdict
from deixis.components.stage import Context, Stage
from deixis.core.errors import DeixisError
from deixis.core.progress import say
from deixis.core.storage import files_below
from deixis.serving.export.card import CARD, read_card
from deixis.serving.runtime.versions import damaged_files, list_versions, paths_to_watch, publish, withdrawn_versions


class Resolver(Stage[ServedModel]):
    """A new model and its folder of versions, to the served version that it has to match, if there is one."""

    produces = ServedModel
    model: Stage[SavedModel]
    destination: Path

    def outlasts_move(self, arrivals: Collection[str]) -> bool:
        """Another folder may have other models under the same numbers."""
        return str(self.destination) not in arrivals

    def run(self, context: Context, output: ServedModel) -> None:
        context.watch(*paths_to_watch(self.destination))
        version = newest_rival(self.destination, context.get(self.model).model)
        path = None if version is None else list_versions(self.destination)[version]
        output.write_summary(version=version, path=path and str(path), id=path and read_card(path).get("id"))


def newest_rival(destination: Path, model: Path) -> int | None:
    """The model itself is passed over, so that publishing it does not make its own evaluation stale."""
    versions = reversed(list_versions(destination).items())
    return next((version for version, path in versions if not _holds(path, model)), None)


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

    def outlasts_move(self, arrivals: Collection[str]) -> bool:
        return str(self.destination) not in arrivals

    def run(self, context: Context, output: Release) -> None:
        model = context.get(self.model).model
        refusals = [reason for gate in self.gates for reason in context.get(gate).refusals]
        withdrawn = [number for number, path in withdrawn_versions(self.destination).items() if _holds(path, model)]
        if version := _newest_if_whole(self.destination, model):
            refusals = []
        elif withdrawn:
            refusals.append(f"This very model was version {withdrawn[-1]}, which was rolled back.")
        elif newest_rival(self.destination, model) != context.get(self.served).summary["version"]:
            refusals.append("The served version changed while this one was being evaluated. Run again.")
        elif not refusals:
            version = publish(model, self.destination)
        path = None if version is None else list_versions(self.destination)[version]
        context.watch(*paths_to_watch(self.destination), *(path / name for name in files_below(model) if path))
        output.write_summary(refusals=refusals, version=version, path=path and str(path))


def _newest_if_whole(destination: Path, model: Path) -> int | None:
    """The newest version, if it is a sound copy of `model`."""
    versions = list_versions(destination)
    if not versions or not _holds(versions[newest := max(versions)], model):
        return None
    if damaged := damaged_files(versions[newest], model):
        say(f"  {damaged[0]} is missing or is not as it was exported, so version {newest} is replaced.")
    return None if damaged else newest


def _holds(version: Path, model: Path) -> bool:
    """Whether `version` was copied from `model`, whatever has happened to it since."""
    try:
        return bool(read_card(version).get("id") == read_card(model)["id"])
    except DeixisError:
        if damaged_files(version, model) == [version / CARD]:
            return True
        raise
