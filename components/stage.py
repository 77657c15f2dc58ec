"""What a stage is, and what a runner gives it.

A stage is a dataclass. Its fields that hold other stages are its inputs, and the rest are its settings.
It imports heavy libraries inside `run`, so that a run with nothing to do never loads them.
"""

import dataclasses
import json
import re
import shutil
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Generic, Literal, TypeVar, cast, dataclass_transform

from deixis.core.files import read_stored, write_stored
from deixis.core.places import MANIFEST, resolver


@dataclass(frozen=True)
class Artifact:
    """A folder that one stage wrote. Subclasses say what is in it."""

    path: Path

    @property
    def summary(self) -> dict[str, Any]:
        """The small facts that the stage recorded beside its files."""
        return dict(json.loads(resolver(self.path)(json.dumps(read_stored(self.path / "summary.json")))))

    def write_summary(self, **facts: Any) -> None:
        write_stored(self.path / "summary.json", facts)

    def gather(self, *parts: "Artifact", pattern: str = "*") -> None:
        """Copies in the files of `parts` that match `pattern`, later over earlier, but not their own records."""
        for file in (file for part in parts for file in part.path.glob(pattern)):
            if file.name not in (MANIFEST, "summary.json"):
                shutil.copyfile(file, self.path / file.name)


A = TypeVar("A", bound=Artifact)


@dataclass
class Context:
    """What a runner gives a stage: its inputs, and places to work in."""

    inputs: Mapping[str, Artifact]
    """By the name of the stage that made each."""
    key: str
    """Names this stage's inputs, settings and code. A path counts by its last name alone, so `watch` what is read."""
    scratch: Path
    """Outlives an interrupted attempt with the same key, so checkpoints go here.

    It may be in a bucket. Inputs, the output and `logs` are always local.
    """
    logs: Path
    beam_options: tuple[str, ...] = ()
    run: Path | None = None
    """The run's folder, which may be in a bucket."""
    watched: list[str] = field(default_factory=list)

    def get(self, stage: "Stage[A]") -> A:
        return cast(A, self.inputs[stage.name])

    def watch(self, *paths: Path | str | None) -> None:
        """Has the stage run again when one of these files or folders changes, appears or goes."""
        self.watched.extend(str(path) for path in paths if path)


@dataclass_transform(frozen_default=True, kw_only_default=True, eq_default=False)
class _Declared:
    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        dataclass(frozen=True, kw_only=True, eq=False)(cls)


class Stage(_Declared, ABC, Generic[A]):
    """One step of a run, which makes an artifact from those of earlier steps."""

    produces: ClassVar[type[Artifact]]
    gpus: ClassVar[Literal["none", "one", "all"]] = "none"
    """How many of a machine's it can use."""
    kind: ClassVar[str] = ""
    """Its name in run folders and compiled pipelines, so it can't change. By default, the class's in snake case."""
    finds_photos: ClassVar[bool] = False
    """Whether its `Examples` may have photos that none of its inputs had."""

    role: str = ""
    """Tells apart the stages of one class in a graph."""

    @abstractmethod
    def run(self, context: Context, output: A) -> None:
        """Fills `output`, an empty folder that the runner publishes only if this returns."""

    def outlasts_move(self, arrivals: Collection[str]) -> bool:
        """Whether its artifact still holds once files or folders that led to it have moved, to `arrivals`."""
        return True

    @property
    def name(self) -> str:
        kind = self.kind or re.sub(r"(?<!^)(?=[A-Z])", "_", type(self).__name__).lower()
        return f"{kind}.{self.role}" if self.role else kind

    @property
    def inputs(self) -> dict[str, "Stage[Any]"]:
        inputs: dict[str, Stage[Any]] = {}
        for name, value in self._fields().items():
            if isinstance(value, Stage):
                inputs[name] = value
            elif _holds_stages(value):
                inputs |= {f"{name}.{index}": stage for index, stage in enumerate(value)}
        return inputs

    @property
    def parameters(self) -> dict[str, Any]:
        fields = self._fields().items()
        return {name: v for name, v in fields if not isinstance(v, Stage) and not _holds_stages(v)}

    def _fields(self) -> dict[str, Any]:
        return {item.name: getattr(self, item.name) for item in dataclasses.fields(self) if item.name != "role"}


def _holds_stages(value: object) -> bool:
    return isinstance(value, tuple) and bool(value) and isinstance(value[0], Stage)
