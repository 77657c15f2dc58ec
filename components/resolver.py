"""Finds the served version that a new model has to match."""

from pathlib import Path

from deixis.components.artifacts import SavedModel, ServedModel
from deixis.components.stage import Context, Stage
from deixis.serving.card import read_card
from deixis.serving.versions import list_versions, paths_to_watch


class Resolver(Stage[ServedModel]):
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
