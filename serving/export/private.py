"""What further training and teaching need of a model's own photos, which is kept outside its published versions.

Those files lie in the folder `private` of the run, or of the folder that was taught into. They are filed under a
digest of the weights that were learnt from them, so a version names no path, and the whole can be moved.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from deixis.core.files import atomically, file_digest
from deixis.core.storage import files_below, is_file, link_or_copy
from deixis.models.detectors.dense.choice import WEIGHTS_FILE
from deixis.models.detectors.dense.memory import MEMORY_FILE
from deixis.models.detectors.dense.trained_on import TRAINED_ON_FILE
from deixis.models.few_shot.support import EXAMPLE_FILES
from deixis.models.few_shot.words import WORDS_FILE
from deixis.serving.export.card import TRAINED_WEIGHTS
from deixis.serving.runtime.versions import list_versions

PRIVATE = "private"


@dataclass(frozen=True)
class PrivateFiles:
    """One kind of such files, which are found by the weights that they belong to."""

    kind: str
    names: tuple[str, ...]
    weights: str
    """The file among the trained weights that was learnt from them."""

    def place(self, home: Path, trained: Path) -> Path:
        """Their folder below `home`, for the weights in `trained`."""
        return home / PRIVATE / f"{self.kind}-{file_digest(trained / self.weights)[:16]}"

    def are_in(self, folder: Path) -> bool:
        return all(is_file(folder / name) for name in self.names)

    def copy(self, source: Path, target: Path) -> None:
        for name in self.names:
            with atomically(target / name) as draft:
                link_or_copy(source / name, draft)

    def places(self, model: Path, *homes: Path) -> list[Path]:
        """Where a SavedModel's may be: below `homes`, or below its own run or folder of models."""
        if not is_file((trained := model / TRAINED_WEIGHTS) / self.weights):
            return []
        return [self.place(home, trained) for home in dict.fromkeys([*homes, *_above(model), *_above(model.resolve())])]

    def find(self, model: Path, *homes: Path) -> Path | None:
        """The folder that has them, if any does."""
        if not (places := self.places(model, *homes)):
            return None
        if found := next(filter(self.are_in, [model / TRAINED_WEIGHTS, *places]), None):
            return found
        digest = file_digest(model / TRAINED_WEIGHTS / self.weights)
        others = filter(self.are_in, _beside_weights(model))
        return next((folder for folder in others if file_digest(folder / self.weights) == digest), None)


REHEARSAL = PrivateFiles("rehearsal", (MEMORY_FILE,), WEIGHTS_FILE)
TAUGHT_EXAMPLES = PrivateFiles("taught", EXAMPLE_FILES, WORDS_FILE)
TRAINED_ON = PrivateFiles("photos", (TRAINED_ON_FILE,), WEIGHTS_FILE)
ALL_PRIVATE = (REHEARSAL, TRAINED_ON, TAUGHT_EXAMPLES)
PRIVATE_NAMES = tuple(name for files in ALL_PRIVATE for name in files.names)


def home_of(base: Path) -> Path:
    """For a model's folder of versions. A run's `serving` is what gets deployed, so there it is the run."""
    models = base.parent
    return models.parent if models.name == "serving" and (models.parent / "artifacts").is_dir() else models


def _above(model: Path) -> tuple[Path, ...]:
    """For `RUN/serving/NAME/VERSION`, as far as the run."""
    return model.parent, model.parent.parent, model.parent.parent.parent


def _beside_weights(model: Path) -> Iterator[Path]:
    """Releases 1 and 2 kept the files with the weights, so another version or the run's trainer may still have them."""
    yield from (version / TRAINED_WEIGHTS for version in list_versions(model.parent).values())
    trainers = _above(model)[-1] / "artifacts/detector_trainer"
    yield from {trainers / name.partition("/")[0] for name in files_below(trainers)}
