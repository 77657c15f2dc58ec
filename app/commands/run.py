"""Train, score, export and publish a model from a recipe.

A model that a gate refuses is a result, not an error: the reasons are printed, the exit code is 0, and
`release.version` in `metrics.json` is null.
"""

import argparse
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from deixis.api.running import RunResult


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_recipe_options(parser, needs_data=True)
    parser.add_argument(
        "--out", metavar="DIR", required=True, help="the run's folder; a second run redoes only what changed"
    )


def add_recipe_options(parser: argparse.ArgumentParser, needs_data: bool) -> None:
    add = parser.add_argument
    add(
        "recipe",
        metavar="RECIPE",
        help="refexp or caption, either with -small or -paper, refexp-fast, -classes or -sentences, or a YAML file",
    )
    add(
        "--data",
        metavar="PATH",
        nargs="+",
        action="extend",
        required=needs_data,
        help="folders or annotation files to pool",
    )
    add("--text", metavar="PATH", help="captions: unpaired sentences, a file or a folder, plain or gzip")
    add("--objects", metavar="DIR", help="captions: unpaired photos or clips, a folder a word")
    add("--init-from", metavar="M", help="an earlier run, a SavedModel or `default`, to fine-tune")
    add("--name", help="the served model's name (default: refexp or caption)")
    add("--push-to", metavar="DIR", help="the folder of served models (default: serving/ in the run's folder)")
    add_set_option(parser)


def add_set_option(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Whatever follows -- goes to Apache Beam."
    parser.add_argument("--set", metavar="KEY=VALUE", action="append", default=[], help="change a recipe key")


def main(arguments: argparse.Namespace) -> None:
    from deixis.api.running import run
    from deixis.pipeline.recipe_files import parse_override

    result = run(
        arguments.recipe,
        data=arguments.data,
        out=arguments.out,
        text=arguments.text,
        objects=arguments.objects,
        init_from=arguments.init_from,
        name=arguments.name,
        push_to=arguments.push_to,
        settings=dict(map(parse_override, arguments.set)),
        beam_options=arguments.beam_options,
    )
    print_result(result)


def print_result(result: "RunResult") -> None:
    print(result.summary, end="\n\n")
    for warning in result.warnings:
        print(f"Warning: {warning}", end="\n\n")
    print(f"Published: {result.model}" if result.model else "\n  ".join(["Not published:", *result.refusals]))
    print(f"Report: {result.folder / 'report.html'}")
