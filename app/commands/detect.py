"""Find every object in photos.

It prints a line of box, confidence and label for each, after the file's path if there are several. A model from `train`
gives your classes, and any other COCO's. A file that can't be read is named and skipped, and the exit code is then 2.
"""

import argparse

from deixis.commands.querying import (
    add_json_option,
    add_mask_options,
    add_model_option,
    box_text,
    print_json,
    wanted_masks,
)
from deixis.core.errors import DeixisError
from deixis.core.storage import location


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("images", metavar="IMAGE", nargs="+", help="photos, or folders of them")
    add_model_option(parser)
    add("--min-confidence", metavar="P", type=float, help="from 0 to 1 (default: the boxes that the model is sure of)")
    add_mask_options(parser)
    add_json_option(parser)
    add("--plot", metavar="FILE", type=location, help="draw the boxes into a PNG, JPEG, SVG or PDF file")


def main(arguments: argparse.Namespace) -> None:
    from deixis.api.asking import ask, model_for, pinned_pair, require_detector, segmenter_for
    from deixis.api.captioning import for_each_file, media_in
    from deixis.api.detecting import detecting
    from deixis.api.results import Answers
    from deixis.core.progress import say

    answer, masks = detecting(arguments.min_confidence), wanted_masks(arguments)
    files, model = media_in(arguments.images), arguments.model
    if len(files) > 1:
        model, masks["mask_model"] = pinned_pair(model, **masks)
        # A fault of a model must not pass for one of each photo.
        require_detector(model_for(model, "refexp", "locate"))
        segmenter_for(**masks)
    found = for_each_file(files, lambda file: ask(answer, file, None, model, **masks))
    objects = [each for some in found.values() for each in some]
    if not objects:
        say("No object was detected.")
    if arguments.json:
        print_json(objects)
    else:
        for each in objects:
            print(*[each.path] * (len(files) > 1), box_text(each.box), f"{each.confidence:.2f}", each.label, sep="\t")
    if arguments.plot and found:
        Answers(found.values()).plot(arguments.plot)
    if len(found) < len(files):
        raise DeixisError(f"{len(files) - len(found)} of {len(files)} files could not be read.")
