"""What labelling and auditing share: the output folder, running the job and the report."""

import dataclasses
import html
import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import yaml

from deixis.beam_jobs.labelling import Answered, BulkJob, run_bulk
from deixis.components.examples import announce
from deixis.core.errors import DeixisError
from deixis.core.files import lock_folder, write_stored
from deixis.core.progress import say
from deixis.core.storage import absolute, make_folder
from deixis.data.dataset import Dataset, Problem
from deixis.data.media.photos import is_visible
from deixis.evaluation.reports.checks import verdicts_table
from deixis.evaluation.reports.page import Gallery, Page, write_report

T = TypeVar("T")


@dataclass(frozen=True)
class Outcome:
    """Of a job over many photos. As text, it is what the command prints."""

    folder: Path
    report: Path
    summary: str
    verdicts: dict[str, int]
    warnings: tuple[str, ...]

    def __str__(self) -> str:
        table = str(verdicts_table(Counter(self.verdicts))) if self.verdicts else ""
        warnings = (f"Warning: {each}" for each in self.warnings)
        return "\n\n".join(filter(None, [table, self.summary, *warnings, f"Report: {self.report}"]))

    def to_dict(self) -> dict[str, Any]:
        """Its fields, as JSON holds them."""
        return dict(json.loads(json.dumps(dataclasses.asdict(self), default=str)))

    def _repr_markdown_(self) -> str:
        return html.escape(str(self), quote=False)


class Workspace:
    """An output folder, and the problems met while filling it."""

    def __init__(self, folder: Path, shards: Path, beam_options: Sequence[str]) -> None:
        self.folder = folder
        self._shards = shards
        self._beam_options = beam_options
        self._problems: list[Problem] = []

    def run(self, job: BulkJob, dataset: Dataset) -> Iterator[Answered]:
        """Photos that can't be used are set aside and counted. It is an error if that leaves none."""
        return self.sift(dataset, lambda folder, options: run_bulk(job, dataset.photos, folder, options))

    def sift(self, dataset: Dataset, work: Callable[[Path, Sequence[str]], Iterable[T | Problem]]) -> Iterator[T]:
        """As `run`, for any `work` that is given a folder for its shards and Beam's options."""
        for note in dataset.notes:
            say(f"  {note}")
        announce(dataset.problems)
        corrupt = []
        for outcome in work(self._shards, self._beam_options) if dataset.photos else ():
            if isinstance(outcome, Problem):
                corrupt.append(outcome)
            else:
                yield outcome
        announce(corrupt)
        self._problems = [_printable(problem) for problem in (*dataset.problems, *corrupt)]
        if len(corrupt) == len(dataset.photos):
            lost = [f"; the first is {each.where} ({each.detail})" for each in self._problems if each.loses_photo]
            raise DeixisError(f"No photo can be used{''.join(lost[:1])}. Check the paths and the photos.")

    def report(
        self,
        title: str,
        headline: str,
        verdicts: Counter[str],
        galleries: Sequence[Gallery],
        settings: Mapping[str, Any],
        figures: Mapping[str, Any],
        warnings: Sequence[str] = (),
    ) -> Outcome:
        if lost := sum(problem.loses_photo for problem in self._problems):
            headline += f" Photos set aside: {lost:,}."
        problems = list(map(dataclasses.asdict, self._problems))
        write_stored(
            self.folder / "metrics.json", {**figures, "verdicts": verdicts, "settings": settings, "problems": problems}
        )
        recipe = yaml.safe_dump(dict(settings), sort_keys=False, allow_unicode=True)
        page = Page(title, headline, [verdicts_table(verdicts)], [], galleries, self._problems, recipe, (), warnings)
        write_report(self.folder / "report.html", page)
        return Outcome(
            self.folder, self.folder / "report.html", headline, dict(verdicts.most_common()), tuple(warnings)
        )


@contextmanager
def workspace(out: Path, kind: str, beam_options: Sequence[str]) -> Iterator[Workspace]:
    """Locks `out` to write into. It must be empty, or made by an earlier job of this `kind`."""
    folder = absolute(out)
    shards = folder / f".{kind}-shards"
    if folder.exists() and not shards.is_dir() and any(is_visible(path.name) for path in folder.iterdir()):
        raise DeixisError(f"{folder} holds other files, which could be replaced. Give --out a new or empty folder.")
    make_folder(shards)
    with lock_folder(folder, "job"):
        yield Workspace(folder, shards, beam_options)


def _printable(problem: Problem) -> Problem:
    """A file's name may hold bytes that are not UTF-8."""
    where, detail = (text.encode(errors="replace").decode() for text in (problem.where, problem.detail))
    return dataclasses.replace(problem, where=where, detail=detail)
