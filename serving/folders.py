"""Finding models in the folders that users name."""

from pathlib import Path

from deixis.formats.errors import DeixisError, suggestion
from deixis.serving.versions import is_saved_model, list_versions


def find_models(folder: Path) -> dict[str, Path]:
    """Each model's folder of versions, by name, given a run's folder, a folder of models or one model's."""
    if not folder.is_dir():
        raise DeixisError(f"{folder} is not a folder. Name a run's folder or a folder of models.")
    if _has_versions(folder):
        return {folder.resolve().name: folder}
    for parent in (folder / "serving", folder):
        children = sorted(parent.iterdir()) if parent.is_dir() else []
        if models := {child.name: child for child in children if _has_versions(child)}:
            return models
    raise DeixisError(
        f"{folder} holds no published model (NAME/VERSION/saved_model.pb, or the same under serving/). "
        "Name a run's folder or a folder of models."
    )


def find_saved_model(reference: Path, default_name: str) -> Path:
    """`reference` if it is a SavedModel, else the newest version of its only model or of `default_name`."""
    if is_saved_model(reference):
        return reference
    models = find_models(reference)
    if len(models) > 1 and default_name not in models:
        raise DeixisError(
            f"{reference} holds several models, and none is called {default_name!r}. "
            f"Name one's folder: {', '.join(map(str, models.values()))}."
        )
    versions = list_versions(models.get(default_name) or next(iter(models.values())))
    return versions[max(versions)]


def find_model(folder: Path, name: str | None) -> Path:
    """The folder of versions of the model called `name`, which may be None where there is only one."""
    models = find_models(folder)
    if name is None:
        if len(models) > 1:
            raise DeixisError(f"{folder} holds several models. Choose with --name: {', '.join(models)}.")
        return next(iter(models.values()))
    if name not in models:
        raise DeixisError(f"{folder} holds no model called {name!r}. {suggestion(name, models)}")
    return models[name]


def _has_versions(folder: Path) -> bool:
    try:
        return any(map(is_saved_model, list_versions(folder).values()))
    except PermissionError:  # Such as a mounted volume's lost+found.
        return False
