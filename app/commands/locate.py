"""Find the object that a phrase means."""

import argparse
from pathlib import Path

from deixis.commands.querying import add_box_options, box_text, given_boxes, print_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("image", metavar="IMAGE", type=Path)
    parser.add_argument("phrases", metavar="PHRASE", nargs="+", help="put quotes around each")
    add_box_options(parser)


def main(arguments: argparse.Namespace) -> None:
    from deixis.api.locating import locate
    from deixis.formats.progress import say

    locations = locate(arguments.image, arguments.phrases, given_boxes(arguments), model=arguments.model)
    if unknown := dict.fromkeys(word for location in locations for word in location.unknown_words):
        say(f"The model does not know: {', '.join(unknown)}")
    if arguments.json:
        print_json(locations)
    else:
        for location in locations:
            found = f"{box_text(location.box)}\t{location.score:.2f}" if location.box else "no object detected\t"
            print(f"{found}\t{location.phrase}")
    if arguments.plot:
        from deixis.evaluation.plots import plot_locations

        panels = [(each.phrase, [c.box for c in each.candidates if c.within_margin]) for each in locations]
        plot_locations(Path(arguments.plot), arguments.image, panels)
