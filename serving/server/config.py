"""Which models and versions to serve, as TF Serving's ModelServerConfig message."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from google.protobuf import text_format

from deixis.core.errors import DeixisError, is_storage_failure
from deixis.core.progress import say
from deixis.serving.runtime import protos
from deixis.serving.runtime.versions import find_models, is_saved_model


class WatchedConfig:
    """Reads a config afresh on each call. A mistake is raised at first, and later only reported."""

    def __init__(self, read: Callable[[], Any]) -> None:
        self._read = read
        self._config = read()
        self._complaint = ""

    def __call__(self) -> Any:
        try:
            self._config, self._complaint = self._read(), ""
        except Exception as error:
            if not (isinstance(error, DeixisError) or is_storage_failure(error)):
                raise
            if str(error) != self._complaint:
                say(f"{error} The last good configuration stays in force.")
            self._complaint = str(error)
        return self._config


def config_for_folders(folders: Sequence[Path]) -> Any:
    """Serves the newest version of every model in `folders`."""
    bases: dict[str, Path] = {}
    for folder in folders:
        if is_saved_model(folder):
            raise DeixisError(
                f"{folder} is one SavedModel, and a server watches a folder of numbered versions. "
                "Name the NAME folder of NAME/VERSION/saved_model.pb."
            )
        for name, base in find_models(folder).items():
            if bases.setdefault(name, base).resolve() != base.resolve():
                raise DeixisError(f"{bases[name]} and {base} are both called {name!r}. Rename one's folder.")
    config = protos.ModelServerConfig()
    for name, base in bases.items():
        config.model_config_list.config.add(name=name, base_path=str(base.absolute()), model_platform="tensorflow")
    return config


def read_config(path: Path) -> Any:
    try:
        config = text_format.Parse(path.read_text(encoding="utf-8-sig"), protos.ModelServerConfig())
    except (OSError, UnicodeDecodeError, text_format.ParseError) as error:
        raise DeixisError(f"{path} is not a readable TF Serving model config: {error}") from error
    models = config.model_config_list.config
    names = [model.name for model in models]
    if not names or not all(names) or len(set(names)) < len(names):
        raise DeixisError(f"{path} must list at least one model, each with a name of its own.")
    for model in models:
        if not (model.base_path.startswith("/") or "://" in model.base_path):
            raise DeixisError(f"{path}: the base_path of {model.name!r} must be absolute.")
        if model.model_platform != "tensorflow":
            raise DeixisError(f'{path}: {model.name!r} needs model_platform: "tensorflow".')
    return config


def chosen_versions(policy: Any, present: Iterable[int]) -> list[int]:
    """Those of the `present` versions that a model's version policy asks for, newest first."""
    newest_first = sorted(present, reverse=True)
    match policy.WhichOneof("policy_choice"):
        case "all":
            return newest_first
        case "specific":
            return [version for version in newest_first if version in policy.specific.versions]
        case _:
            return newest_first[: max(1, policy.latest.num_versions)]
