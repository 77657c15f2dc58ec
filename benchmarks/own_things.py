"""Runs `deixis train` with its defaults, and tabulates scores, time and memory: `python -m benchmarks.own_things`.

`sets` trains on each data set from an empty cache. `few` trains on some of a set's training photos, and `many` on
copies of them, which cost as much as other photos would. Both keep the set's own `val` and `test`.
"""

import argparse
import json
import random
import sys
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Any

from benchmarks.scale import copied, watch
from deixis.data.assembly import assemble
from deixis.data.dataset import MADE_PHRASES, Photo
from deixis.data.sources import read_data
from deixis.data.tabular import write_csv
from deixis.evaluation.tables import Table
from deixis.pipeline.recipe_files import load_recipe

HEADER = ["AP50", "AP50:95", "phrases", "named", "minutes", "peak GB"]


def train(data: Path, folder: Path, cache: Path, keys: Iterable[str]) -> list[str]:
    """A row under `HEADER`."""
    costs = watch(["train", data, "--out", folder / "run", *(f"--set={key}" for key in keys)], cache).values()
    scores: dict[str, Any] = json.loads((folder / "run/metrics.json").read_bytes())["scores"]["test"]
    found, located = scores["detection"], scores[MADE_PHRASES]["detected_boxes"]["human"]["precision_at_1"]["value"]
    minutes, gigabytes = sum(cost.clock_seconds for cost in costs) / 60, max(cost.megabytes for cost in costs) / 1000
    shares = (found["ap50"], found["ap"], located, found["naming"])
    return [f"{figure:.1f}" for figure in (*(100 * share for share in shares), minutes, gigabytes)]


def resized(data: Path, count: int, folder: Path) -> Path:
    """A table of `data` with `count` training photos. A smaller count's photos are among a larger one's."""
    splitting = load_recipe("refexp-classes").data.splitting
    photos = [photo for photo in assemble(read_data([data], "boxes").annotations, splitting).photos if photo.regions]
    training = [photo for photo in photos if photo.split == "train"]
    random.Random(0).shuffle(training)
    folder.mkdir(parents=True, exist_ok=True)
    chosen: Iterable[tuple[str, Photo]] = ((photo.path, photo) for photo in training[:count])
    if count > len(training):
        chosen = islice(copied(training, -(-count // len(training)), folder), count)
    named = [*chosen, *((photo.path, photo) for photo in photos if photo.split != "train")]
    rows = ([name, *each.box, each.category, photo.split] for name, photo in named for each in photo.regions)
    write_csv(folder / "boxes.csv", ["image", "x", "y", "width", "height", "category", "split"], rows)
    return folder / "boxes.csv"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["sets", "few", "many"])
    parser.add_argument("data", type=Path, nargs="+")
    parser.add_argument("--out", type=Path, required=True, help="keeps the runs, and a cache for each")
    parser.add_argument("--photos", type=int, nargs="+", help="by default 10 and 30 for few, and 1000 for many")
    parser.add_argument("--set", metavar="KEY=VALUE", action="append", default=[])
    options = parser.parse_args()
    rows = []
    for data in options.data:
        home = options.out.absolute() / data.name
        for count in {"sets": [0], "few": options.photos or [10, 30], "many": options.photos or [1000]}[options.what]:
            folder = home / str(count) if count else home
            # Only `few` shares a cache, with `sets`, so its times mean little.
            cache = (home if options.what == "few" else folder) / "cache"
            if options.what != "few" and cache.exists():
                sys.exit(f"{cache} is left from an earlier run, so the time would be wrong. Give another --out.")
            figures = train(resized(data, count, folder / "data") if count else data, folder, cache, options.set)
            rows.append([data.name, str(count or "all"), *figures])
            print(*rows[-1], file=sys.stderr)
    print(Table("On test, in %", ["set", "training photos", *HEADER], rows))


if __name__ == "__main__":
    main()
