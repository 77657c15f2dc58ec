"""The answers about a whole folder or clip: their totals, spans of time, table, pictures and pre-annotations."""

import html
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from more_itertools import map_reduce
from PIL import Image

from deixis.api.images import Picture
from deixis.api.results import Answers, Result
from deixis.core.errors import DeixisError
from deixis.core.storage import is_file, location
from deixis.data.dataset import Dataset, Problem, Region
from deixis.data.formats.base import counted
from deixis.data.formats.tabular import Cell, write_csv
from deixis.data.media.clips import WRITTEN_SUFFIXES, as_time, is_clip
from deixis.data.media.stills import Still
from deixis.evaluation.reports.panels import Mark, Panel
from deixis.evaluation.tables import Table

Kind = TypeVar("Kind", bound=Result)

COLUMNS = ("image", "seconds", "subject", "verdict", "count", "x", "y", "width", "height", "score", "text")
_VERDICTS = ("found", "ambiguous", "not_here", "not_understood")


class Span(NamedTuple):
    """A part of a clip in which a phrase or class is seen. Times are in seconds."""

    path: str
    subject: str
    start: float
    stop: float
    most: int
    """The highest count in one frame."""


class _Tally(NamedTuple):
    """What one photo has of one phrase or class."""

    verdict: str
    marks: list[tuple[Mark, str]]
    """Each with its result's `_remark`."""
    remark: str = ""


class Survey(Answers[Answers[Kind]]):
    """The `Answers` about each photo of a folder, or each sampled frame of a clip. As text, it is their totals."""

    set_aside: list[Problem]
    """The files that could not be read, each with its `where` and `detail`."""

    def __init__(
        self, answered: Iterable[tuple[Still, Iterable[Kind]]] = (), set_aside: Iterable[Problem] = ()
    ) -> None:
        self.set_aside, self._stills = list(set_aside), []
        super().__init__()
        for still, results in answered:
            self._stills.append(still)
            self.append(Answers(results, Picture.of_still(still)))

    @property
    def totals(self) -> dict[str, dict[str, int]]:
        """For each phrase or class: how many photos or frames have each verdict, and their `boxes` in all."""
        totals: dict[str, Counter[str]] = defaultdict(Counter)
        for subject, tally in (item for answers in self for item in _tallies(answers).items()):
            totals[subject].update({tally.verdict: 1, "boxes": len(tally.marks)})
        for counts in totals.values():
            counts["not_here"] += len(self) - sum(counts[verdict] for verdict in _VERDICTS)
        return {subject: {name: counts[name] for name in (*_VERDICTS, "boxes")} for subject, counts in totals.items()}

    @property
    def spans(self) -> list[Span]:
        """In clips. One frame alone neither starts a span nor ends one."""
        frames = ((still, _tallies(each)) for still, each in zip(self._stills, self, strict=True) if still.until)
        spans = []
        for path, clip in map_reduce(frames, lambda frame: frame[0].path).items():
            for subject in dict.fromkeys(subject for _, tallies in clip for subject in tallies):
                counts = [len(tallies[subject].marks) if subject in tallies else 0 for _, tallies in clip]
                for first, last in steady_runs(list(map(bool, counts))):
                    start, stop = clip[first][0].seconds or 0.0, clip[last][0].until or 0.0
                    spans.append(Span(path, subject, start, stop, max(counts[first : last + 1])))
        return spans

    def to_dict(self) -> list[Any]:
        """One flat list, as `--json` prints it. Each result has its photo's `path`, and its frame's `seconds`.

        A photo without any result has an entry whose `box` is null.
        """
        return [
            fields | {"path": answers.path, "seconds": answers.seconds}
            for answers in self
            for fields in answers.to_dict() or [{"box": None}]
        ]

    def to_csv(self, file: str | Path) -> None:
        """Writes a row for each box, and one for each answer without any and each file that was set aside."""
        check_table(path := location(file))
        unread = ([each.where, None, None, "unreadable", *[None] * 6, each.detail] for each in self.set_aside)
        write_csv(path, COLUMNS, [*(row for answers in self for row in _rows(answers)), *unread])

    def to_annotations(self, to: str, out: str | Path) -> list[str]:
        """Writes the photos and their boxes into the folder `out`, as `--to` does, and returns lines that say so."""
        from deixis.api.converting import write_predictions

        def regions(answers: Answers[Kind]) -> tuple[Region, ...]:
            marks = answers._marks()
            return tuple(Region("", mark.box, mark.text, confidence=mark.confidence) for mark in marks)

        photos = [replace(still.photo, regions=regions(each)) for still, each in zip(self._stills, self, strict=True)]
        return write_predictions(Dataset(photos, paths_read=[still.path for still in self._stills]), to, location(out))

    def plot(self, file: str | Path | None = None) -> Image.Image:
        """A contact sheet of the photos or frames that have a box.

        It is also saved if a PNG, JPEG, SVG or PDF `file` is named. An MP4, MOV or MKV file gets the clip instead,
        with its boxes drawn.
        """
        from deixis.evaluation.reports.plots import contact_sheet

        path = None if file is None else location(file)
        if path and is_clip(path):
            from deixis.evaluation.reports.video import draw_on_clip

            clip = check_clip_plot(path, [location(still.path) for still in self._stills])
            times = [still.seconds or 0.0 for still in self._stills]
            draw_on_clip(clip, times, [list(answers._panels()) for answers in self], path)
        return contact_sheet(list(self._panels()), None if path and is_clip(path) else path)

    def _panels(self) -> Iterator[Panel]:
        return (panel for answers in self for panel in answers._panels() if panel.marks)

    def __str__(self) -> str:
        frames = sum(still.seconds is not None for still in self._stills)
        seen = [counted(count, noun) for count, noun in ((len(self) - frames, "photo"), (frames, "frame")) if count]
        totals = self.totals
        columns = [name for name in (*_VERDICTS, "boxes") if name == "found" or any(t[name] for t in totals.values())]
        rows = [[subject, *(f"{counts[name]:,}" for name in columns)] for subject, counts in totals.items()]
        parts = [str(Table(f"Of {' and '.join(seen)}", ["", *(name.replace("_", " ") for name in columns)], rows))]
        parts = parts if rows else [f"No object was detected in {' and '.join(seen)}."]
        tallies = (item for answers in self for item in _tallies(answers).items())
        parts += dict.fromkeys(f"{subject}: {tally.remark}" for subject, tally in tallies if tally.remark)
        if spans := self.spans:
            rows = [[s.path, s.subject, as_time(s.start), as_time(s.stop), f"{s.most:,}"] for s in spans]
            parts.append(str(Table("When", ["clip", "", "from", "to", "most at once"], rows)))
        elif frames and rows:
            parts.append("Nothing was seen for longer than one frame.")
        if self.set_aside:
            parts.append(f"Set aside: {counted(len(self.set_aside), 'file')}.")
        return "\n\n".join(parts)

    def _repr_markdown_(self) -> str:
        return html.escape(str(self), quote=False)


def steady_runs(hits: Sequence[bool]) -> list[tuple[int, int]]:
    """The first and last place of each run of hits. A lone miss doesn't end one, and then a lone hit isn't one."""
    filled = [hit or (0 < at < len(hits) - 1 and hits[at - 1] and hits[at + 1]) for at, hit in enumerate(hits)]
    runs = (list(places) for is_hit, places in groupby(range(len(hits)), filled.__getitem__) if is_hit)
    return [(run[0], run[-1]) for run in runs if len(run) > 1 or len(hits) == 1]


def check_table(file: Path) -> None:
    """Refuses to replace any file but a table like its own, since it may be the user's annotations."""
    if file.is_dir():
        raise DeixisError(f"{file} is a folder. Give --csv the name of a file.")
    if is_file(file):
        with file.open("rb") as table:
            header = table.readline(1_000).decode("utf-8-sig", "replace").strip()
        if header not in ("", ",".join(COLUMNS)):
            raise DeixisError(f"{file} holds something else than earlier answers. Give --csv another name.")


def check_clip_plot(file: Path, sources: Sequence[Path]) -> Path:
    """The one clip among `sources` that can be drawn into `file`."""
    clip, *others = dict.fromkeys(sources)
    if others or not is_clip(clip):
        raise DeixisError(f"Only a single clip can be drawn into {file}. For a contact sheet, end it in .png or .pdf.")
    if file.suffix.lower() not in WRITTEN_SUFFIXES:
        raise DeixisError(f"{file} is a kind of clip that is not written. End it in {', '.join(WRITTEN_SUFFIXES)}.")
    return clip


def _tallies(answers: Answers[Any]) -> dict[str, _Tally]:
    # A phrase that was given twice counts once.
    return {
        subject: _Tally(
            getattr(results[0], "verdict", "found"),
            [(mark, each._remark()) for each in results for mark in each._marks()],
            results[0]._remark() if hasattr(results[0], "verdict") else "",
        )
        for subject, results in map_reduce(answers, lambda each: each._subject(), None, _once_each).items()
    }


def _once_each(results: list[Any]) -> list[Any]:
    return results[:1] if hasattr(results[0], "verdict") else results


def _rows(answers: Answers[Any]) -> Iterator[list[Cell]]:
    for subject, (verdict, marks, remark) in (_tallies(answers) or {"": _Tally("not_here", [])}).items():
        start: list[Cell] = [answers.path, answers.seconds, subject, verdict]
        start.append(None if verdict == "not_understood" else len(marks))
        for mark, text in marks:
            yield [*start, *(round(number, 1) for number in mark.box), mark.confidence, text]
        if not marks:
            yield [*start, *[None] * 5, remark]
