"""Find every object in photos or clips.

It prints a line of box, confidence and label for each. A model from `train` gives your classes, and any other COCO's.
With several photos or a clip, each line starts with the file and the time, a photo of nothing gets `0 found`, and
totals follow. A file that can't be read is named and skipped, and the exit code is then 2.
"""

import argparse
from typing import TYPE_CHECKING

from deixis.commands.querying import (
    add_mask_options,
    add_model_option,
    add_output_options,
    box_text,
    print_json,
    wanted_masks,
)
from deixis.commands.surveying import is_survey, refuse_to_replace, run_survey
from deixis.core.errors import DeixisError
from deixis.core.progress import say
from deixis.core.storage import location

if TYPE_CHECKING:
    from deixis.api.detecting import Detection


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("images", metavar="IMAGE", nargs="+", help="photos, clips, or folders of them")
    add_model_option(parser)
    add("--min-confidence", metavar="P", type=float, help="from 0 to 1 (default: the boxes that the model is sure of)")
    add("--recall", metavar="R", type=float, help="choose each class's threshold to find this share of its objects")
    add("--precision", metavar="P", type=float, help="choose each class's threshold so that this share is right")
    add(
        "--to",
        metavar="FORMAT",
        help="write the photos and boxes for a labelling tool: cvat, label-studio, coco or yolo",
    )
    add("--out", metavar="DIR", type=location, help="with --to: a new or empty folder, or an earlier one of these")
    add_mask_options(parser)
    add_output_options(parser)


def main(arguments: argparse.Namespace) -> None:
    from deixis.api.asking import ask
    from deixis.api.detecting import detecting
    from deixis.api.images import media_in

    if bool(arguments.to) != bool(arguments.out):
        raise DeixisError("--to and --out go together. Give a format and a folder.")
    question = detecting(arguments.min_confidence, arguments.recall, arguments.precision, arguments.model)
    if is_survey(arguments, arguments.images):
        run_survey(arguments, arguments.images, question, lambda each: [_line(each)])
        return
    refuse_to_replace(arguments.plot, files := media_in(arguments.images))
    objects = ask(question, files[0], None, arguments.model, **wanted_masks(arguments))
    if not objects:
        say("No object was detected.")
    if arguments.json:
        print_json(objects)
    else:
        for each in objects:
            print(_line(each))
    if arguments.plot:
        objects.plot(arguments.plot)


def _line(found: "Detection") -> str:
    return f"{box_text(found.box)}\t{found.confidence:.2f}\t{found.label}"
