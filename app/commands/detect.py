"""Find every object in photos."""

import argparse
import json

from deixis.commands.querying import add_json_option, add_model_option, box_text
from deixis.core.errors import DeixisError
from deixis.core.storage import location


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("images", metavar="IMAGE", nargs="+", help="photos, or folders of them")
    add_model_option(parser)
    add("--min-confidence", metavar="P", type=float, help="from 0 to 1 (default: the boxes that the model is sure of)")
    add_json_option(parser)
    add("--plot", metavar="FILE", type=location, help="draw the boxes into a PNG, JPEG, SVG or PDF file")


def main(arguments: argparse.Namespace) -> None:
    from deixis.api.asking import model_for, require_detector
    from deixis.api.captioning import for_each_file, media_in
    from deixis.api.detecting import detect
    from deixis.core.progress import say

    if not 0 <= (arguments.min_confidence or 0) <= 1:
        raise DeixisError(f"--min-confidence can't be {arguments.min_confidence:g}. Give a number from 0 to 1.")
    files = media_in(arguments.images)
    if len(files) > 1:  # A fault of the model must not pass for one of each photo.
        require_detector(model_for(arguments.model, "refexp", "locate"))
    found = for_each_file(
        files, lambda file: detect(file, model=arguments.model, min_confidence=arguments.min_confidence)
    )
    objects = [(file, each) for file, some in found.items() for each in some]
    if not objects:
        say("No object was detected.")
    if arguments.json:
        rows = [{"path": str(f), "box": d.box, "label": d.category, "confidence": d.confidence} for f, d in objects]
        print(json.dumps(rows, indent=1))
    else:
        for file, each in objects:
            print(*[file] * (len(files) > 1), box_text(each.box), f"{each.confidence:.2f}", each.category, sep="\t")
    if arguments.plot and found:
        from deixis.evaluation.reports.plots import plot_detections

        plot_detections(arguments.plot, found)
    if len(found) < len(files):
        raise DeixisError(f"{len(files) - len(found)} of {len(files)} files could not be read.")
