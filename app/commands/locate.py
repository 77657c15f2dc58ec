"""Find the object that a phrase means.

It prints a line of box, score and phrase, with tabs between. The score is the chance of that box, given that one is
meant. In place of a box it prints `not here` when `match` is under 0.5, and `which one?` when boxes are close, with an
indented line for each. A plural prints every box that it means, each with its `fits`. A plot has the winner solid, and
the boxes within the margin dashed. A warning says when a phrase is over 64 words or may not be English. The papers'
models always pick a box, and name the words that they never learnt.
"""

import argparse
from collections.abc import Iterator
from textwrap import shorten
from typing import TYPE_CHECKING

from deixis.commands.querying import add_box_options, box_text, given_boxes, print_json, wanted_masks
from deixis.core.storage import location

if TYPE_CHECKING:
    from deixis.api.locating import Location


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declares the photo, the phrases, the boxes and the model."""
    parser.add_argument("image", metavar="IMAGE", type=location, help="a photo")
    parser.add_argument("phrases", metavar="PHRASE", nargs="+", help="put quotes around each")
    add_box_options(parser)


def main(arguments: argparse.Namespace) -> None:
    """Prints each phrase's box in pixels and its score, or why it has none."""
    from deixis.api.locating import locate
    from deixis.core.progress import say

    locations = locate(
        arguments.image, arguments.phrases, given_boxes(arguments), model=arguments.model, **wanted_masks(arguments)
    )
    if unknown := dict.fromkeys(word for location in locations for word in location.unknown_words):
        say(f"The model does not know: {', '.join(unknown)}")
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
    if not location.candidates:
        yield f"no object detected\t\t{location.phrase}"
    elif location.box is None:
        yield f"not here\t\t{location.phrase}"
    elif location.rivals:
        yield f"which one?\t\t{location.phrase}"
        scores = {candidate.box: candidate.score for candidate in location.candidates}
        yield from (f"  {box_text(each.box)}\t{scores[each.box]:.2f}\t{each.text}" for each in location.rivals)
        yield from (f"  {box_text(box)}\t{scores[box]:.2f}\t" for box in location.boxes[len(location.rivals) :])
    elif len(location.boxes) > 1:
        yield from (
            f"{box_text(c.box)}\t{c.fits:.2f}\t{location.phrase}"
            for c in location.candidates
            if c.box in location.boxes
        )
    else:
        yield f"{box_text(location.box)}\t{location.score:.2f}\t{location.phrase}"
