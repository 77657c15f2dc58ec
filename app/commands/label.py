"""Write checked phrases for each box of many photos, or a caption for each photo."""

import argparse

from deixis.commands.querying import add_mask_options, add_model_option
from deixis.core.storage import location


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("photos", metavar="PHOTOS", type=location, help="a folder of photos")
    add(
        "--boxes", metavar="DATA", type=location, help="boxes in any format that deixis reads (default: detected boxes)"
    )
    add("--names", metavar="FILE", help="what people call each class, in YAML: `RBC: red blood cell`")
    add_model_option(parser)
    add("--checker", metavar="M", help="another model, to check the phrases (default: the model's own listener)")
    add(
        "--min-chance",
        metavar="P",
        type=float,
        help="keep a phrase only if the listener gives its box this chance or more (default: 0.8)",
    )
    add("--per-box", metavar="N", type=int, default=1, help="keep up to N different phrases for a box, from 1 to 6")
    add("--plurals", action="store_true", help="add phrases for several boxes at once, such as `all the pawns`")
    add("--absent", action="store_true", help="add phrases for classes that a photo lacks")
    add_mask_options(parser)
    add("--captions", action="store_true", help="caption whole photos and clips instead")
    add_job_options(parser)


def add_job_options(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Whatever follows -- goes to Apache Beam."
    parser.add_argument(
        "--out", metavar="DIR", type=location, required=True, help="a new folder, or an earlier run's to resume"
    )


def main(arguments: argparse.Namespace) -> None:
    from deixis.api.labelling import label

    options = ("boxes", "names", "model", "checker", "min_chance", "per_box", "plurals", "absent", "captions")
    given = {name: getattr(arguments, name) for name in (*options, "masks", "mask_model", "beam_options")}
    print(label(arguments.photos, arguments.out, **given))
