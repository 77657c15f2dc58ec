"""Train and publish a model of your own things, from boxes, boxes with sentences, or captions."""

import argparse
import shlex

from deixis.commands.run import add_set_option, print_result


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", metavar="DATA", nargs="+", help="folders, annotation files or zips, as your labelling tool wrote them")
    add("--out", metavar="DIR", required=True, help="the run's folder; a second run redoes only what changed")
    add("--init-from", metavar="M", help="an earlier run or model, whose classes are kept")
    add("--names", metavar="FILE", help="what people call each class, in YAML: `RBC: [red blood cell, red cell]`")
    add("--minutes", metavar="N", type=float, help="about how long to take (default: as the data calls for)")
    add("--fast", action="store_true", help="a far faster and less accurate model, for cameras and small computers")
    add_set_option(parser)


def main(arguments: argparse.Namespace) -> None:
    from deixis.api.training import example_query, train
    from deixis.pipeline.recipe_files import parse_override

    result = train(
        arguments.data,
        out=arguments.out,
        init_from=arguments.init_from,
        names=arguments.names,
        minutes=arguments.minutes,
        fast=arguments.fast,
        settings=dict(map(parse_override, arguments.set)),
        beam_options=arguments.beam_options,
    )
    print_result(result)
    if result.model:
        print("\nNext:")
        for words in ([*example_query(result), "--model", arguments.out], ["serve", arguments.out]):
            print(" ", shlex.join(["deixis", *words]))
