"""Write a data set of boxes in another format, with its photos and splits."""

import argparse

from deixis.core.errors import DeixisError
from deixis.core.storage import location


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", metavar="DATA", type=location, nargs="+", help="folders, annotation files or zips, in any format")
    add("--to", metavar="FORMAT", required=True, help="coco, yolo, voc, cvat, label-studio, table, refer or odvg")
    add("--out", metavar="DIR", type=location, required=True, help="a new or empty folder, or an earlier conversion's")
    add("--names", metavar="FILE", help="call each class by its first name in this YAML file: `RBC: red blood cell`")
    add("--rename", metavar="OLD=NEW", action="append", default=[], help="repeat it; classes with one new name merge")
    add("--copy", action="store_true", help="has no effect, since photos are always copied")


def main(arguments: argparse.Namespace) -> None:
    from deixis.api.converting import convert

    renames: dict[str, str] = {}
    for old, equals, new in (each.partition("=") for each in arguments.rename):
        if not equals or renames.setdefault(old, new) != new:
            raise DeixisError(f"--rename {old}{equals}{new} is unclear. Give each class once, as in RBC=cell.")
    print(*convert(arguments.data, arguments.to, arguments.out, names=arguments.names, rename=renames), sep="\n")
