"""What `locate`, `detect` and `describe` do with more than one photo."""

import argparse
import json
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from deixis.commands.querying import wanted_masks
from deixis.core.errors import DeixisError
from deixis.core.progress import say
from deixis.core.storage import is_file, location

if TYPE_CHECKING:
    from deixis.api.asking import Question


def is_survey(arguments: argparse.Namespace, paths: Sequence[Any]) -> bool:
    """Whether there is more than one photo to ask about, or a table to write."""
    from deixis.api.images import is_collection

    return len(paths) > 1 or is_collection(paths[0]) or bool(arguments.csv or getattr(arguments, "to", None))


def run_survey(
    arguments: argparse.Namespace, paths: Sequence[Any], question: "Question", lines: Callable[[Any], Iterable[str]]
) -> None:
    """Asks about every photo and frame. Each result's `lines` are printed after the name of its file."""
    from deixis.api.converting import check_predictions
    from deixis.api.images import media_in
    from deixis.api.survey import check_clip_plot, check_table
    from deixis.api.surveying import survey
    from deixis.data.media.clips import as_time, is_clip
    from deixis.evaluation.reports.plots import check_picture

    # The job may take hours, so whatever would be refused at its end is refused first.
    files, to = media_in(paths), getattr(arguments, "to", None)
    if getattr(arguments, "box", None):
        raise DeixisError("--box is for one photo, and can't go with a folder, a clip or --csv.")
    if arguments.csv:
        check_table(arguments.csv)
    if arguments.plot:
        refuse_to_replace(arguments.plot, files)
        check_clip_plot(arguments.plot, files) if is_clip(arguments.plot) else check_picture(arguments.plot)
    if to:
        check_predictions(to, arguments.out, list(map(location, paths)))
    options = {"fps": arguments.fps, "beam_options": arguments.beam_options, **wanted_masks(arguments)}
    found = survey(question, paths, arguments.model, **options)
    if arguments.csv:
        found.to_csv(arguments.csv)
    if arguments.json:
        print(json.dumps(found.to_dict(), indent=1))
    elif not (arguments.csv or to):
        for answers in found:
            place = [answers.path + ("" if answers.seconds is None else f" {as_time(answers.seconds)}")]
            for line in [line for each in answers for line in lines(each)] or ["0 found\t\t"]:
                print(*place * (len(files) > 1 or answers.seconds is not None), line, sep="\t")
    written = found.to_annotations(to, arguments.out) if to else []
    # Lines of answers have stdout to themselves.
    (print if (arguments.csv or to) and not arguments.json else say)("\n".join([str(found), *written]))
    if arguments.plot:
        found.plot(arguments.plot)
    if found.set_aside:
        raise DeixisError(f"{len({each.where for each in found.set_aside})} of {len(files)} files could not be read.")


def refuse_to_replace(plot: Path | None, files: Iterable[Path]) -> None:
    if plot and is_file(plot) and plot.resolve() in (file.resolve() for file in files):
        raise DeixisError(f"{plot} is one of the files to ask about. Give --plot another name or folder.")
