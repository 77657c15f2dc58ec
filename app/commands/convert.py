"""Write a data set of boxes in another format, with its photos and splits."""

import argparse

from deixis.core.storage import location


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", metavar="DATA", type=location, nargs="+", help="folders, annotation files or zips, in any format")
    add("--to", metavar="FORMAT", required=True, help="coco, yolo, voc, table, refer or odvg")
    add("--out", metavar="DIR", type=location, required=True, help="a new or empty folder, or an earlier conversion's")
    add("--copy", action="store_true", help="has no effect, since photos are always copied")


def main(arguments: argparse.Namespace) -> None:
    from deixis.api.converting import convert

    print(*convert(arguments.data, arguments.to, arguments.out), sep="\n")
