"""Have people compare generated with human sentences, blind, and tally their ratings."""

import argparse

from deixis.commands.querying import add_data_options, add_json_option, add_model_option
from deixis.core.errors import DeixisError
from deixis.core.storage import location


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declares the steps `page` and `tally`."""
    steps = parser.add_subparsers(dest="step", metavar="STEP", required=True)
    page = steps.add_parser("page", help="write a rating page, and its answer key beside it")
    add_data_options(page)
    add_model_option(page)
    page.add_argument("--results", metavar="FILE", type=location, help="generated sentences, in place of a model")
    page.add_argument("--out", metavar="FILE", type=location, required=True, help="the page")
    page.add_argument("--count", metavar="N", type=int, default=100, help="how many pairs (default: 100)")
    page.add_argument("--seed", metavar="N", type=int, default=0, help="draws the pairs and their order (default: 0)")
    tally = steps.add_parser("tally", help="tally the ratings that people saved from a page")
    tally.add_argument("key", metavar="KEY", type=location, help="the page's answer key")
    tally.add_argument("ratings", metavar="RATINGS", type=location, nargs="+", help="the files that raters saved")
    add_json_option(tally)


def main(arguments: argparse.Namespace) -> None:
    """Writes a page and its key, or prints a tally."""
    (_write_page if arguments.step == "page" else _tally)(arguments)


def _write_page(arguments: argparse.Namespace) -> None:
    import random

    from deixis.api.evaluating_boxes import descriptions
    from deixis.api.scoring import Scope
    from deixis.evaluation.reports.rating import RatedPair, write_rating_page

    if bool(arguments.model) == bool(arguments.results):
        raise DeixisError("The generated sentences come from --model or from --results. Give one of them.")
    photos, texts = descriptions(Scope(arguments.data, arguments.split, arguments.model, arguments.results))
    draw = random.Random(arguments.seed)
    pairs = [
        RatedPair(location(photo.path), region.box, draw.choice(region.sentences).text, texts[region.id])
        for photo in photos
        for region in photo.regions
        if region.id in texts
    ]
    key = write_rating_page(arguments.out, pairs, count=arguments.count, seed=arguments.seed)
    print(f"Give raters {arguments.out}, and keep {key} to yourself.")


def _tally(arguments: argparse.Namespace) -> None:
    import dataclasses
    import json

    from deixis.evaluation.reports.rating import tally

    result = tally(arguments.key, arguments.ratings)
    print(json.dumps(dataclasses.asdict(result), indent=1) if arguments.json else result)
