"""Which words a model has been taught. It loads neither the model nor TensorFlow."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from deixis.api.defaults import is_default
from deixis.core.errors import DeixisError
from deixis.core.storage import absolute, one_or_many
from deixis.models.few_shot.support import photo_counts
from deixis.serving.export.card import TRAINED_WEIGHTS, read_card
from deixis.serving.runtime.predictor import is_remote
from deixis.serving.runtime.versions import find_models, find_saved_model, is_saved_model

Paths = str | Path | Sequence[str | Path]


@dataclass(frozen=True)
class TaughtEntry:
    """One word in one model, with how many `photos` taught it."""

    word: str
    model: str
    """The version's SavedModel folder."""
    photos: int


def taught_words(models: Paths) -> list[TaughtEntry]:
    """The taught words of each model's newest version. Give a folder of models, a run's folder or a SavedModel."""
    folders = [each for each in one_or_many(models) if not is_default(each)]  # The default models have none.
    return [
        TaughtEntry(word, str(model), count)
        for folder in folders
        for model in newest_versions(folder).values()
        for word, count in photo_counts(model / TRAINED_WEIGHTS).items()
    ]


def newest_versions(references: Paths) -> dict[str, Path]:
    """Each model's SavedModel folder, by the name that it is published under."""
    models: dict[str, Path] = {}
    for reference in folders_of(references):
        if is_saved_model(reference):
            name = reference.parent.name if reference.name.isdigit() else read_card(reference).get("task", "")
            found = {name: reference}
        else:
            found = {name: find_saved_model(base, name) for name, base in find_models(reference).items()}
        for name, model in found.items():
            if models.setdefault(name, model) != model:
                raise DeixisError(f"{models[name]} and {model} would both be called {name!r}. Give them one at a time.")
    return models


def folders_of(given: Paths) -> list[Path]:
    paths = one_or_many(given)
    if remote := next((path for path in paths if is_remote(path)), None):
        raise DeixisError(f"{remote} is a server. Teaching needs the model's folder.")
    return list(map(absolute, paths))
