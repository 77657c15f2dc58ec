"""The stages around publishing: finding the served version, the servability gate, and the push itself."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from deixis.components.artifacts import Release, SavedModel, ServedModel, Verdict
from deixis.components.stage import Context, Stage
from deixis.core.errors import DeixisError
from deixis.core.progress import say
from deixis.core.storage import files_below, is_file
from deixis.serving.export.card import CARD, TRAINED_WEIGHTS, read_card
from deixis.serving.export.private import REHEARSAL, TAUGHT_EXAMPLES, TRAINED_ON, home_of
from deixis.serving.export.taught_versions import REWRITTEN_FILES, NotCarriedError, with_served_words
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
    is_quick: bool = False

    def run(self, context: Context, output: Verdict) -> None:
        from deixis.serving.export.validation import servability_faults

        output.write_summary(refusals=servability_faults(context.get(self.model).model, self.is_quick))


class Pusher(Stage[Release]):
    """A SavedModel and the gates' verdicts, to the number of its version, which has the served one's taught words."""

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
        withdrawn = [
            number for number, path in withdrawn_versions(self.destination).items() if _was_pushed(path, model)
        ]
        if version := _newest_if_whole(self.destination, model):
            refusals = []
        elif withdrawn:
            refusals.append(f"This very model was version {withdrawn[-1]}, which was rolled back.")
        elif newest_rival(self.destination, model) != context.get(self.served).summary["version"]:
            refusals.append("The served version changed while this one was being evaluated. Run again.")
        elif not refusals:
            try:
                version = self._publish(model, context.run)
            except NotCarriedError as error:
                refusals.append(str(error))
        path = None if version is None else list_versions(self.destination)[version]
        context.watch(*paths_to_watch(self.destination), *(path / name for name in files_below(model) if path))
        output.write_summary(refusals=refusals, version=version, path=path and str(path))

    def _publish(self, model: Path, run: Path | None) -> int:
        """As one version with the words that the served one was taught, so that no server is ever without them."""
        taught = with_served_words(model, self.destination)
        trained = model / TRAINED_WEIGHTS
        for files in (REHEARSAL, TRAINED_ON):  # They stay in the run wherever it pushes.
            if run and (folder := files.find(model)):
                files.copy(folder, files.place(run, trained))
        if taught is None:
            if examples := TAUGHT_EXAMPLES.find(model):
                TAUGHT_EXAMPLES.copy(examples, TAUGHT_EXAMPLES.place(home_of(self.destination), trained))
            return publish(model, self.destination)
        served = max(list_versions(self.destination))
        version, words = taught.publish(self.destination, carried_from=served)
        say(f"  taught words, as in version {served}: {', '.join(words) or 'none'}")
        return int(version.name)


def _newest_if_whole(destination: Path, model: Path) -> int | None:
    """The newest version, if it is a sound copy of `model`, perhaps with other taught words."""
    versions = list_versions(destination)
    if not versions or not _holds(versions[newest := max(versions)], model):
        return None
    damaged = damaged_files(versions[newest], model)
    if "taught_from" in _card(versions[newest], model):
        damaged = [file for file in damaged if not (file.name in REWRITTEN_FILES and is_file(file))]
    if damaged:
        say(f"  {damaged[0]} is missing or is not as it was exported, so version {newest} is replaced.")
    return None if damaged else newest


def _holds(version: Path, model: Path) -> bool:
    """Whether `version` was made from `model`, whatever it has been taught and whatever has happened to it since."""
    card = _card(version, model)
    return bool(card.get("export_id", card.get("id")) == read_card(model)["id"])


def _was_pushed(version: Path, model: Path) -> bool:
    """Whether a run published it. Rolling back a version that teaching made says nothing against the model."""
    card = _card(version, model)
    return _holds(version, model) and ("taught_from" not in card or "carried_from" in card)


def _card(version: Path, model: Path) -> dict[str, Any]:
    """A version's card, or `model`'s if the version is a copy of it whose card alone is damaged."""
    try:
        return read_card(version)
    except DeixisError:
        if damaged_files(version, model) == [version / CARD]:
            return read_card(model)
        raise
