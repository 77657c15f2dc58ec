"""Find the object that a phrase means.

It prints a line of box, score, phrase and reading, with tabs between. The score is the chance of that box, given that
one is meant, and the reading is the question as the model took it. In place of a box it prints `not here` when `match`
is under 0.5, `which one?` when boxes are close, with an indented line for each, and `not understood` when a word could
not be read or judged, which it names. A plural or "how many" prints its count, as `3 found` or `0 found`, and then
every box with its `fits`. The exit code is 0 for every verdict. A plot has the winner solid, and the boxes within the
margin dashed. A warning says when a phrase is over 64 words or may not be English. The papers' models have no reading,
always pick a box, and name the words that they never learnt.

For a folder or a clip, each line starts with the file and the time, and totals follow. A file that can't be read is
named and skipped, and the exit code is then 2.
"""

import argparse
from collections.abc import Iterator
from itertools import zip_longest
from textwrap import shorten
from typing import TYPE_CHECKING

from deixis.api.wording import explanation, headline, ignored_words
from deixis.commands.querying import add_box_options, box_text, given_boxes, print_json, wanted_masks
from deixis.commands.surveying import is_survey, refuse_to_replace, run_survey
from deixis.core.storage import location

if TYPE_CHECKING:
    from deixis.api.locating import Location


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declares the photo, the phrases, the boxes and the model."""
    parser.add_argument("image", metavar="IMAGE", help="a photo, a folder or a clip")
    parser.add_argument("phrases", metavar="PHRASE", nargs="+", help="put quotes around each")
    add_box_options(parser)


def main(arguments: argparse.Namespace) -> None:
    """Prints each phrase's box in pixels and its score, or why it has none."""
    from deixis.api.locating import locate, locating
    from deixis.core.progress import say

    if is_survey(arguments, [arguments.image]):
        run_survey(arguments, [arguments.image], locating(arguments.phrases), _lines)
        return
    refuse_to_replace(arguments.plot, [photo := location(arguments.image)])
    locations = locate(
        photo, arguments.phrases, given_boxes(arguments), model=arguments.model, **wanted_masks(arguments)
    )
    if ignored := ignored_words(locations):
        say(ignored)
    for each in locations:
        for warning in each.warnings:
            say(f"Warning about {shorten(each.phrase, 50, placeholder='...')!r}: {warning}")
    if arguments.json:
        print_json(locations)
    else:
        print("\n".join(line for location in locations for line in _lines(location)))
    if arguments.plot:
        locations.plot(arguments.plot)


def _lines(location: "Location") -> Iterator[str]:
    """The first line ends with the reading, if the model gives one."""
    first, *rest = _rows(location)
    if note := explanation(location):
        first.append(note)
    return map("\t".join, [first, *rest])


def _rows(location: "Location") -> Iterator[list[str]]:
    if location.box is None or location.verdict == "ambiguous" or location.is_plural:
        yield [headline(location), "", location.phrase]
    if location.verdict == "ambiguous":
        scores = {candidate.box: candidate.score for candidate in location.candidates}
        for box, text in zip_longest(location.boxes, (each.text for each in location.rivals)):
            yield [f"  {box_text(box)}", f"{scores[box]:.2f}", text or ""]
    elif location.is_plural or len(location.boxes) > 1:
        for each in location.candidates:
            if each.box in location.boxes:
                yield [box_text(each.box), f"{each.fits or each.score:.2f}", location.phrase]
    elif location.box:
        yield [box_text(location.box), f"{location.score:.2f}", location.phrase]
