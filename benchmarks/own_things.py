"""Runs `deixis train` with its defaults, and tabulates scores, time and memory: `python -m benchmarks.own_things`.

`sets` trains on each data set from an empty cache. `few` trains on some of a set's training photos, and `many` on
copies of them, which cost as much as other photos would. Both keep the set's own `val` and `test`.
"""

import argparse
import json
import random
import statistics
import sys
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path

from benchmarks.scale import copied, watch
from deixis.components.artifacts import Examples, Records
from deixis.data.dataset import MADE_PHRASES, Photo
from deixis.data.formats.tabular import write_csv
from deixis.data.reading.assembly import assemble
from deixis.data.reading.sources import read_data
from deixis.evaluation.metrics.detection import score_detections
from deixis.evaluation.tables import Table
from deixis.models.detectors.dense.choice import CONFIDENT
from deixis.pipeline.recipe_files import load_recipe

HEADER = ["AP50", "AP50:95", "phrases", "named", "minutes", "peak GB"]
FEWEST_BOXES = 10
"""In `train`, for a class to count in the mean of average precision."""


def train(data: Sequence[Path], run: Path, cache: Path, flags: Iterable[str], only_detector: bool) -> list[str]:
    """A row under `HEADER`. Each stage's cost and each class's figures go to stderr."""
    costs = watch(["train", *data, "--out", run, *flags], cache, until="scorer" if only_detector else None)
    for name, cost in costs.items():
        print(f"  {name}: {cost.clock_seconds:.0f} s, {cost.megabytes:,.0f} MB", file=sys.stderr)
    records, counts = Records(newest(run, "box_classifier")), Examples(newest(run, "example_gen")).summary["classes"]
    classes = score_detections([record.photo for record in records.read("test")], CONFIDENT)["classes"]
    counted = [name for name in classes if counts[name]["train"] >= FEWEST_BOXES]
    for name, each in classes.items():
        remark = "" if name in counted else f" (left out, with {counts[name]['train']} training boxes)"
        print(f"  {name}: {100 * each['ap50']:.1f}, {100 * each['ap']:.1f}{remark}", file=sys.stderr)
    figures = [100 * statistics.mean(classes[name][figure] for name in counted) for figure in ("ap50", "ap")]
    if not only_detector:
        scores = json.loads((run / "metrics.json").read_bytes())["scores"]["test"]
        located = scores[MADE_PHRASES]["detected_boxes"]["human"]["precision_at_1"]["value"]
        figures += [100 * located, 100 * scores["detection"]["naming"]]
        figures += [sum(each.clock_seconds for each in costs.values()) / 60]
        figures += [max(each.megabytes for each in costs.values()) / 1000]
    return [f"{figure:.1f}" for figure in figures] + ["–"] * (len(HEADER) - len(figures))


def newest(run: Path, stage: str) -> Path:
    return max((run / "artifacts" / stage).glob("*/summary.json"), key=lambda path: path.stat().st_mtime).parent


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
    parser.add_argument(
        "--also", type=Path, nargs="+", default=[], help="more data for each run, with or without boxes"
    )
    parser.add_argument("--fast", action="store_true", help="as for `deixis train`")
    parser.add_argument("--cache", type=Path, help="one for all the runs, whose times then mean little")
    parser.add_argument("--only-detector", action="store_true", help="stops each run before phrases are scored")
    options = parser.parse_args()
    rows, flags = [], [f"--set={key}" for key in options.set] + ["--fast"] * options.fast
    for data in options.data:
        home = options.out.absolute() / data.name
        for count in {"sets": [0], "few": options.photos or [10, 30], "many": options.photos or [1000]}[options.what]:
            folder = home / str(count) if count else home
            # Only `few` shares a cache, with `sets`, so its times mean little.
            cache = options.cache or (home if options.what == "few" else folder) / "cache"
            if options.what != "few" and not options.cache and cache.exists():
                sys.exit(f"{cache} is left from an earlier run, so the time would be wrong. Give another --out.")
            paths = [resized(data, count, folder / "data") if count else data, *options.also]
            figures = train(paths, folder / "run", cache, flags, options.only_detector)
            rows.append([data.name, str(count or "all"), *figures])
            print(*rows[-1], file=sys.stderr)
    print(Table("On test, in %", ["set", "training photos", *HEADER], rows))


if __name__ == "__main__":
    main()
