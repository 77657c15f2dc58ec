"""Teach models new words, from a folder of photos for each."""

import argparse

from deixis.commands.querying import add_json_option, print_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declares the arguments of `deixis.teach`."""
    add = parser.add_argument
    add(
        "folders",
        metavar="FOLDER",
        nargs="+",
        help="photos or clips of the word that it is named after, or such folders",
    )
    add("--word", metavar="W", help="the word for all the photos, in place of the folders' names")
    add("--like", metavar="W", help="the known noun to borrow grammar from (default: the nearest)")
    add(
        "--not",
        metavar="FOLDER",
        dest="negatives",
        action="append",
        default=[],
        help="photos of other things; repeat it",
    )
    add(
        "--model",
        metavar="M",
        dest="models",
        action="append",
        default=[],
        help="a run's folder, a folder of models or a SavedModel; repeat it (default: those in DIR, else the defaults)",
    )
    add("--out", metavar="DIR", required=True, help="the folder of models to publish new versions in")
    add_json_option(parser)


def main(arguments: argparse.Namespace) -> None:
    """Prints a table of words for each new version, and any warnings."""
    from deixis.api.teaching import teach
    from deixis.core.progress import say
    from deixis.evaluation.tables import Table

    taught = teach(
        arguments.folders,
        out=arguments.out,
        word=arguments.word,
        like=arguments.like,
        negatives=arguments.negatives,
        models=arguments.models,
    )
    if arguments.json:
        print_json(taught)
    else:
        for model in dict.fromkeys(each.model for each in taught):
            rows = [
                [each.word, each.like, str(each.photos), _percent(each.precision), _percent(each.recall)]
                for each in taught
                if each.model == model
            ]
            print(Table(model, ["word", "like", "photos", "precision", "recall"], rows), end="\n\n")
    for warning in dict.fromkeys(warning for each in taught for warning in each.warnings):
        say(f"Warning: {warning}")


def _percent(share: float | None) -> str:
    return "unchecked" if share is None else f"{share:.0%}"
