"""Show the size of the cache of features and models, and prune it."""

import argparse

from deixis.core.errors import DeixisError

KEEP_DAYS = 30


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declares `--prune` and its limits, in days and gigabytes."""
    add = parser.add_argument
    add("--prune", action="store_true", help=f"remove what has been unused for {KEEP_DAYS} days, or as below")
    add("--keep-days", metavar="N", type=float, help="with --prune: remove what has been unused for longer")
    add("--keep-gb", metavar="N", type=float, help="with --prune: remove the longest unused until this much is left")


def main(arguments: argparse.Namespace) -> None:
    """Prunes if asked to, and prints each part's size in MB."""
    from deixis.api.pruning import list_cache, prune
    from deixis.core.files import cache_root
    from deixis.evaluation.tables import Table

    days, gigabytes = limits = arguments.keep_days, arguments.keep_gb
    if not all(limit is None or (arguments.prune and limit >= 0) for limit in limits):
        raise DeixisError("--keep-days and --keep-gb go with --prune, and take a number from 0 up.")
    items = before = list_cache(cache_root())
    if arguments.prune:
        items = prune(before, KEEP_DAYS if limits == (None, None) else days, gigabytes and gigabytes * 1e9)
    sizes = {part: [item.size for item in items if item.part == part] for part in sorted({i.part for i in items})}
    sizes["all"] = [item.size for item in items]
    rows = [[part, f"{len(some):,}", f"{sum(some) / 1e6:,.1f}"] for part, some in sizes.items()]
    print(Table(str(cache_root()), ["part", "entries", "MB"], rows))
    if arguments.prune:
        print(f"\nFreed {(sum(item.size for item in before) - sum(sizes['all'])) / 1e6:,.1f} MB.")
