"""Which models to serve, as TF Serving's ModelServerConfig, and their loaded versions, kept in step with the disk."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from google.protobuf import text_format

from deixis.core.errors import DeixisError, is_storage_failure
from deixis.core.files import local_copy
from deixis.core.memory import Arena
from deixis.core.progress import say
from deixis.core.storage import files_below, in_bucket, location
from deixis.serving.export.card import CARD
from deixis.serving.runtime import c_api, protos
from deixis.serving.runtime.predictor import model_digest
from deixis.serving.runtime.session import Session
from deixis.serving.runtime.status import Code, ServingError, invalid
from deixis.serving.runtime.versions import find_models, is_saved_model, list_versions
from deixis.serving.runtime.warmup import read_warmup
from deixis.serving.server.settings import HOLD_SECONDS

MakingRoom = Callable[[], AbstractContextManager[object]]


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
    """A ModelServerConfig that serves the newest version of every model in `folders`."""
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


def read_server_config(path: Path) -> Any:
    """The ModelServerConfig in a text file, checked as TF Serving would check it."""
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


def _chosen_versions(policy: Any, present: Iterable[int]) -> list[int]:
    """Those of the `present` versions that a model's version policy asks for, newest first."""
    newest_first = sorted(present, reverse=True)
    match policy.WhichOneof("policy_choice"):
        case "all":
            return newest_first
        case "specific":
            return [version for version in newest_first if version in policy.specific.versions]
        case _:
            return newest_first[: max(1, policy.latest.num_versions)]


@dataclass
class _Version:
    files: object  # What its folder held when loading began.
    state: str = "LOADING"
    session: Session | None = None
    failure: tuple[Code, str] | None = None
    digest: str = ""
    leases: int = 0
    held_until: float = 0.0  # By `time.monotonic`.
    arena: Arena = field(default_factory=Arena)


@dataclass
class _Model:
    versions: dict[int, _Version] = field(default_factory=dict)
    labels: dict[str, int] = field(default_factory=dict)

    def available(self) -> set[int]:
        return {number for number, version in self.versions.items() if version.state == "AVAILABLE"}


class Repository:
    """One thread calls `update`, and any number call the rest."""

    def __init__(self) -> None:
        self._models: dict[str, _Model] = {}
        self._changed = threading.Condition()

    def __contains__(self, name: str) -> bool:
        return name in self._models

    def start(self, config: Any) -> None:
        """The first update, after which every model must have a version to serve."""
        self.update(config)
        for entry in config.model_config_list.config:
            if not self._models[entry.name].available():
                raise DeixisError(
                    f"{entry.base_path} has no version that loads and that the version policy allows. "
                    "Publish one, or roll back a broken one."
                )

    def update(self, config: Any, making_room: MakingRoom = nullcontext) -> None:
        """Loads and unloads versions until they are those that a ModelServerConfig asks for.

        Each is loaded inside `making_room`, which holds requests back from taking all of the cores.
        """
        entries = {entry.name: entry for entry in config.model_config_list.config}
        for name, entry in entries.items():
            try:
                self._update_model(self._models.setdefault(name, _Model()), entry, making_room)
            except Exception as error:
                # A folder changed while it was being read, or a bucket failed. The next update tries again.
                if not is_storage_failure(error):
                    raise
        for name in self._models.keys() - entries.keys():
            for number in self._models[name].available():
                self._unload(name, number)

    @contextmanager
    def lease(self, spec: Any) -> Iterator[tuple[int, Session]]:
        """The version that a ModelSpec means, which stays loaded until the block ends."""
        with self._changed:
            number = self._resolve(spec)
            version = self._models[spec.name].versions[number]
            version.leases += 1
        try:
            assert version.session is not None
            yield number, version.session
        finally:
            with self._changed:
                version.leases -= 1
                self._changed.notify_all()

    def hold(self, spec: Any) -> None:
        """Keeps the version that a ModelSpec means loaded for `HOLD_SECONDS`, even if a newer one is published."""
        with self._changed:
            number = self._resolve(spec)
            self._models[spec.name].versions[number].held_until = time.monotonic() + HOLD_SECONDS

    def digest(self, name: str, number: int) -> str:
        """Of a loaded version's files."""
        return self._models[name].versions[number].digest

    def states(self, name: str) -> dict[int, tuple[str, Code, str]]:
        """Each known version's state, with the code and message of its failure to load."""
        with self._changed:
            versions = self._models.get(name, _Model()).versions
            return {number: (each.state, *(each.failure or (Code.OK, ""))) for number, each in versions.items()}

    def _resolve(self, spec: Any) -> int:
        if not spec.name:
            raise invalid("The request names no model.")
        model = self._models.get(spec.name, _Model())
        available = model.available()
        match spec.WhichOneof("version_choice"):
            case "version_label" if spec.version_label not in model.labels:
                raise invalid(f"The model {spec.name!r} has no version labelled {spec.version_label!r}.")
            case "version_label":
                number = model.labels[spec.version_label]
            case "version":
                number = spec.version.value
            case _ if available:
                number = max(available)
            case _:
                served = ", ".join(name for name, each in list(self._models.items()) if each.available())
                raise ServingError(Code.NOT_FOUND, f"No model is called {spec.name!r}. Served: {served or 'none'}.")
        if number not in available:
            raise ServingError(Code.NOT_FOUND, f"Version {number} of {spec.name!r} is not being served.")
        return number

    def _update_model(self, model: _Model, entry: Any, making_room: MakingRoom) -> None:
        """Loads, then moves labels, then unloads, so that no request falls between two versions."""
        base = location(entry.base_path)
        if not base.is_dir():
            return  # Unlike an emptied folder, a missing one may be a failing mount.
        folders = list_versions(base)
        wanted = _chosen_versions(entry.model_version_policy, folders)
        for number in wanted:
            known = model.versions.get(number)
            # A version that failed is tried again when its files change: it may have been half copied.
            if not known or (known.state == "END" and (not known.failure or known.files != _files(folders[number]))):
                self._load(entry.name, number, folders[number], making_room)
        available = model.available()
        stuck = {
            label: model.labels[label]
            for label, number in entry.version_labels.items()
            if number not in available and label in model.labels
        }
        with self._changed:
            model.labels = dict(entry.version_labels) | stuck
        if not wanted or available.intersection(wanted):
            # A version that was rolled back, or that the config no longer lists, goes at once, whoever is using it.
            is_listed = entry.model_version_policy.WhichOneof("policy_choice") == "specific"
            for number in available - {*wanted, *stuck.values()}:
                if is_listed or number not in folders or model.versions[number].held_until < time.monotonic():
                    self._unload(entry.name, number)

    def _load(self, name: str, number: int, folder: Path, making_room: MakingRoom) -> None:
        version = _Version(_files(folder))
        copy = local_copy(folder)  # A download that fails is not the version's fault.
        with self._changed:
            self._models[name].versions[number] = version
        try:
            version.digest = model_digest(copy)
            with making_room():
                version.session = version.arena.fill(lambda: _warmed_session(copy))
        except (DeixisError, OSError) as error:
            version.failure = (error.code if isinstance(error, ServingError) else Code.DATA_LOSS, str(error))
            version.arena.empty()
        version.state = "END" if version.failure else "AVAILABLE"
        say(f"{name} {number} is not served: {version.failure[1]}" if version.failure else f"Serving {name} {number}.")

    def _unload(self, name: str, number: int) -> None:
        version = self._models[name].versions[number]
        with self._changed:
            version.state = "UNLOADING"
            self._changed.wait_for(lambda: not version.leases)
        assert version.session is not None
        version.arena.empty(version.session.close)
        version.state, version.session = "END", None
        say(f"Unloaded {name} {number}.")


def _warmed_session(folder: Path) -> Session:
    requests = read_warmup(folder)
    is_quick = (folder / CARD).is_file() and c_api.device_types() == {"CPU"}
    # A server outlives changes to its files, which would kill a process that had them mapped.
    session = Session(folder, is_quick, maps_weights=False)
    try:
        for signature, inputs in requests:
            session.predict(signature, inputs)
    except ServingError as error:
        session.close()
        raise ServingError(error.code, f"A warm-up request of {folder} failed: {error}") from None
    return session


def _files(folder: Path) -> object:
    if in_bucket(folder):
        return files_below(folder)
    return {(path, (stat := path.lstat()).st_size, stat.st_ctime_ns) for path in folder.rglob("*")}
