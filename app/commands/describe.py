"""Describe objects so that nobody could mistake them.

It prints a line of box, clarity and phrase, with tabs between. Clarity is the chance that the model, as a listener,
picks that box among the others. A lone box has the detected objects as its rivals. A box that nothing true singles out
gets its bare name, and a low clarity. Folders and clips are as for `locate`.
"""

import argparse
from typing import TYPE_CHECKING

from deixis.commands.querying import add_box_options, box_text, given_boxes, print_json, wanted_masks
from deixis.commands.surveying import is_survey, refuse_to_replace, run_survey
from deixis.core.errors import DeixisError
from deixis.core.storage import location

if TYPE_CHECKING:
    from deixis.api.describing import Description


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declares the photo, its boxes and the model."""
    parser.add_argument("image", metavar="IMAGE", type=location, help="a photo, a folder or a clip")
    add_box_options(parser)
    add = parser.add_argument
    add("--class", dest="classes", metavar="NAME", action="append", help="the noun for each --box in turn; repeat it")
    add("--boxes", metavar="DATA", type=location, help="take the photo's boxes and classes from annotations")
    add("--names", metavar="FILE", help="what people call each class, in YAML: `RBC: red blood cell`")


def main(arguments: argparse.Namespace) -> None:
    """Prints a box in pixels, its clarity and its phrase a line."""
    from deixis.api.describing import Describing, describe
    from deixis.api.nouns import annotated_boxes
    from deixis.core.progress import say

    if is_survey(arguments, [arguments.image]):
        if arguments.boxes or arguments.classes or arguments.names:
            raise DeixisError("--boxes, --class and --names are for one photo. For a data set's boxes, use `label`.")
        run_survey(arguments, [arguments.image], Describing(), lambda each: [_line(each)])
        return
    refuse_to_replace(arguments.plot, [arguments.image])
    boxes, classes = given_boxes(arguments), arguments.classes
    if arguments.boxes:
        if boxes or classes:
            raise DeixisError("--boxes gives the boxes and their classes. Leave out --box and --class.")
        boxes, classes = annotated_boxes(arguments.image, arguments.boxes)
        if not boxes:
            raise DeixisError(f"{arguments.boxes} has no box for {arguments.image.name}, so there is none to describe.")
    if classes and len(classes) != len(boxes or ()):
        raise DeixisError("Give one --class for each --box. With an empty one, the model names that box.")
    options = {"classes": classes, "names": arguments.names, "model": arguments.model, **wanted_masks(arguments)}
    descriptions = describe(arguments.image, boxes, **options)
    if not descriptions:
        say("No object was detected.")
    if arguments.json:
        print_json(descriptions)
    else:
        for description in descriptions:
            print(_line(description))
    if arguments.plot:
        descriptions.plot(arguments.plot)


def _line(description: "Description") -> str:
    return f"{box_text(description.box)}\t{description.clarity:.2f}\t{description.text}"
