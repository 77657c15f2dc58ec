"""What every evaluation shares: the model and photos that are scored, and the form of its result."""

import dataclasses
import html
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from deixis.api.asking import folder_of
from deixis.components.examples import DataSettings, announce, check_losses
from deixis.core.errors import DeixisError
from deixis.core.progress import progress
from deixis.data.dataset import Dataset, Photo, Problem, Split
from deixis.data.reading.assembly import assemble
from deixis.data.reading.sources import read_data
from deixis.data.splitting.splits import Splitting
from deixis.evaluation.metrics.comparison import Redrawn
from deixis.evaluation.tables import Table
from deixis.serving.export.card import read_card
from deixis.serving.export.held_out import new_to
from deixis.serving.runtime.status import Code, ServingError

T = TypeVar("T")


@dataclass(frozen=True)
class Scope:
    """What is scored, and on which data."""

    data: Sequence[Path]
    split: Split | None
    model: str | None
    results: Path | None
    write: Path | None = None
    splitter: str | None = None
    """The model whose training says how the data is read and split, if it is not `model`."""

    def _splitting_card(self, task: str) -> dict[str, Any]:
        return dataclasses.replace(self, model=self.splitter or self.model).card(task)

    def folder(self, task: str) -> Path | None:
        return folder_of(self.model, task)

    def card(self, task: str) -> dict[str, Any]:
        return read_card(folder) if (folder := self.folder(task)) else {}

    def photos(self, read: Callable[[Sequence[Path], Splitting], Dataset], task: str) -> list[Photo]:
        """The chosen split's. Where the data gives none, it is drawn as it was when the model was trained."""
        settings = DataSettings(**self._splitting_card(task).get("recipe", {}).get("data", {}))
        dataset = read(self.data, settings.splitting)
        announce(dataset.problems)
        check_losses(len(dataset.photos), dataset.problems, settings.max_lost_share)
        split = self.split or ("test" if any(photo.split == "test" for photo in dataset.photos) else "val")
        if photos := [photo for photo in dataset.photos if photo.split == split]:
            return photos
        raise DeixisError(f"{self.data[0]} has no {split} split. Choose another with --split.")

    def read_boxes(self, paths: Sequence[Path], splitting: Splitting) -> Dataset:
        """As the model's training read them: to a trained detector, an unlabelled photo is not one of nothing."""
        data = read_data(paths, "boxes", lower_case=True, for_detector="classes" in self._splitting_card("refexp"))
        return assemble(data.annotations, splitting)

    @contextmanager
    def new_to(self, photos: Sequence[Photo]) -> Iterator["Scope"]:
        """With the model as it was before it learnt from any of `photos` that were held out for its scores."""
        if folder := self.folder("refexp"):
            with new_to(folder, photos) as model:
                yield dataclasses.replace(self, model=str(model))
        else:
            yield self


@dataclass(frozen=True)
class Evaluation:
    """Scores on one split. As text, and in Jupyter, it is the tables that `deixis evaluate` prints."""

    figures: dict[str, Any]
    tables: Sequence[Table]
    _headlines: Mapping[str, Redrawn] = dataclasses.field(default_factory=dict, repr=False, compare=False)

    def to_dict(self) -> dict[str, Any]:
        """As `--json` prints it."""
        return dict(json.loads(json.dumps(self.figures)))

    def __str__(self) -> str:
        headline, *others = self.tables
        return "\n\n".join(map(str, [headline if headline.rows else headline.note, *(t for t in others if t.rows)]))

    def _repr_markdown_(self) -> str:
        return html.escape(str(self), quote=False)  # Class names are the user's text.


def for_each_photo(photos: Sequence[Photo], ask: Callable[[Photo], T]) -> list[tuple[Photo, T]]:
    """A photo that the model can't decode is set aside and counted, as it is in a run."""
    answered, problems = [], []
    for photo in progress("asking the model", photos, unit="photo"):
        try:
            answered.append((photo, ask(photo)))
        except ServingError as error:
            if error.code != Code.INVALID_ARGUMENT:
                raise
            problems.append(Problem("corrupt photos", photo.path, str(error), loses_photo=True))
    announce(problems)
    check_losses(len(answered), problems, DataSettings().max_lost_share)
    return answered


def entries_table(counts: dict[str, int]) -> Table:
    rows = [[name.replace("_", " "), f"{count:,}"] for name, count in counts.items()]
    return Table("The result file", ["", "count"], rows, "Missing entries count as misses.")
