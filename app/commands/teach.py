"""Teach models new words, from a folder of photos for each, or list or forget those taught."""

import argparse

from deixis.commands.querying import add_json_option, print_json
from deixis.core.errors import DeixisError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declares the arguments of `deixis.teach`."""
    add = parser.add_argument
    add(
        "folders",
        metavar="FOLDER",
        nargs="*",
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
        help="a run's folder, a folder of models, a SavedModel or `default`; repeat it (default: those in DIR, if any)",
    )
    add("--out", metavar="DIR", help="the folder of models to publish new versions in")
    add("--list", action="store_true", help="print the words that the models have been taught")
    add("--forget", metavar="W", action="append", default=[], help="publish versions without this word; repeat it")
    add_json_option(parser)


def main(arguments: argparse.Namespace) -> None:
    teaches = arguments.folders or arguments.word or arguments.like or arguments.negatives
    if sum(map(bool, (teaches, arguments.list, arguments.forget))) != 1:
        raise DeixisError("Give one of these: folders of photos to teach from, --list, or --forget WORD.")
    if not (arguments.out or (arguments.list and arguments.models)):
        raise DeixisError("Give --out DIR, the folder of models that holds the taught versions.")
    (_teach if teaches else _list_or_forget)(arguments)


def _list_or_forget(arguments: argparse.Namespace) -> None:
    """Prints a word, its number of photos and its model a line."""
    from deixis.api.taught_words import taught_words
    from deixis.core.progress import say

    if arguments.forget:
        from deixis.api.teaching import forget

        entries = forget(arguments.forget, out=arguments.out, models=arguments.models)
        say(f"Forgotten in new versions under {arguments.out}: {', '.join(arguments.forget)}.")
    else:
        entries = taught_words(arguments.models or arguments.out)
    if not entries:
        say("The models have no taught word.")
    if arguments.json:
        print_json(entries)
    else:
        for each in entries:
            print(each.word, each.photos, each.model, sep="\t")


def _teach(arguments: argparse.Namespace) -> None:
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
