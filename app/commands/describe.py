"""Describe objects so that nobody could mistake them."""

import argparse

from deixis.commands.querying import add_box_options, box_text, given_boxes, print_json, wanted_masks
from deixis.core.storage import location


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declares the photo, its boxes and the model."""
    parser.add_argument("image", metavar="IMAGE", type=location)
    add_box_options(parser)


def main(arguments: argparse.Namespace) -> None:
    """Prints a box in pixels, its clarity and its phrase a line."""
    from deixis.api.describing import describe
    from deixis.core.progress import say

    descriptions = describe(arguments.image, given_boxes(arguments), model=arguments.model, **wanted_masks(arguments))
    if not descriptions:
        say("No object was detected.")
    if arguments.json:
        print_json(descriptions)
    else:
        for description in descriptions:
            print(f"{box_text(description.box)}\t{description.clarity:.2f}\t{description.text}")
    if arguments.plot:
        descriptions.plot(arguments.plot)
