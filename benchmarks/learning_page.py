"""A simulated person labels a data set's training photos on the page: `python -m benchmarks.learning_page DATA...`.

They start from bare photos, take each that the page offers, and correct its proposals from the true boxes. Drawing,
deleting or renaming a box is one action, as are clearing the proposals and accepting a photo.
"""

import argparse
import json
import statistics
import tempfile
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from deixis.api.converting import training_splitting
from deixis.core.progress import progress
from deixis.data.dataset import DetectedBox, Photo
from deixis.data.reading.assembly import assemble
from deixis.data.reading.sources import read_data
from deixis.evaluation.tables import Table
from deixis.models.detectors.dense.calibration import matched
from deixis.ui.actions import Actions
from deixis.ui.form import ActionForm
from deixis.ui.models import PageModels
from deixis.ui.review.folder import Home
from deixis.ui.review.opening import open_data
from deixis.ui.review.store import Review

EARLY = 5
"""After so many photos, the proposals are scored on held-out ones."""


class Outcome(NamedTuple):
    found: float
    wrong_for_each_right: float
    actions: float
    """As a share of those for drawing every box."""
    seconds: float
    slowest: float


def are_right(proposed: Sequence[DetectedBox], photo: Photo, by_class: bool = True) -> np.ndarray:
    def arrays(some: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
        names = [each.category * by_class for each in some]
        return np.reshape([each.box for each in some], (-1, 4)), np.array(names, str)

    return matched(*arrays(proposed), *arrays(photo.regions))


def corrections(proposed: Sequence[DetectedBox], photo: Photo) -> int:
    right = int(are_right(proposed, photo).sum())
    placed = max(int(are_right(proposed, photo, by_class=False).sum()), right)
    one_by_one = (placed - right) + (len(proposed) - placed) + (len(photo.regions) - placed)
    return min(one_by_one, 1 + len(photo.regions))


def label(photos: Sequence[Photo], held_out: Sequence[Photo], count: int, keys: list[str], scratch: Path) -> Outcome:
    (folder := scratch / "photos").mkdir()
    truth = {f"{number}{Path(photo.path).suffix}": photo for number, photo in enumerate(photos)}
    for name, photo in truth.items():
        (folder / name).symlink_to(photo.path)
    review = Review(open_data(folder), folder, Home(scratch / "review"))
    models = PageModels([], scratch / "taught")
    models.given.clear()  # Only what is learnt on the page is measured.
    with closing(Actions(review, models, keys)) as actions:
        by_name, learning = actions.by_name(), actions.learning
        entry, spent, drawn, waits, early = review.all()[0], 0, 0, [], []
        for number in progress("labelling", range(1, count + 1), unit="photo"):
            photo, started = truth[entry.name], time.monotonic()
            sheet = by_name["propose"](ActionForm({"photo": entry.id}))["sheet"]
            waits.append(time.monotonic() - started)
            if number == EARLY + 1:
                early = [are_right(learning.propose(replace(entry, photo=each)), each) for each in held_out]
            proposed = [DetectedBox(each.box, each.category) for _, each in sorted(sheet.boxes.items())]
            spent, drawn = spent + corrections(proposed, photo) + 1, drawn + len(photo.regions) + 1
            boxes = {f"n{i:04}": {"box": each.box, "category": each.category} for i, each in enumerate(photo.regions)}
            patch = {"boxes": dict.fromkeys(sheet.boxes) | boxes}
            by_name["change"](ActionForm({"photo": entry.id, "patch": json.dumps(patch)}))
            learning.wait()  # A person would be at work for so long.
            bare = [each.id for each in review.all() if each.is_bare]
            following = next(each for each in (*learning.state()["next"], *bare) if each in bare)
            by_name["change"](ActionForm({"photo": entry.id, "patch": json.dumps({"status": "accepted"})}))
            entry = review.entry(following)
    right, objects = sum(map(np.sum, early)), sum(len(each.regions) for each in held_out)
    wrong = sum(map(len, early)) - right
    return Outcome(right / objects, wrong / max(right, 1), spent / drawn, statistics.median(waits[1:]), max(waits))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="+")
    parser.add_argument("--photos", type=int, default=50, help="how many are labelled")
    parser.add_argument("--split", choices=["val", "test"], default="test")
    parser.add_argument("--scored", type=int, default=30, help="how many photos of that split, evenly spaced")
    parser.add_argument("--set", metavar="KEY=VALUE", action="append", default=[])
    options, outcomes = parser.parse_args(), {}
    for data in options.data:
        photos = assemble(read_data([data], "boxes").annotations, training_splitting()).photos
        train, held_out = ([each for each in photos if each.split == split] for split in ("train", options.split))
        held_out = [held_out[i] for i in np.unique(np.linspace(0, len(held_out) - 1, options.scored).astype(int))]
        with tempfile.TemporaryDirectory() as scratch:
            outcomes[data.name] = label(train, held_out, options.photos, options.set, Path(scratch))
    outcomes["mean"] = Outcome(*np.mean(list(outcomes.values()), axis=0))
    header = [f"found after {EARLY}", "wrong for each right", "actions", "median wait, s", "longest"]
    rows = [
        [name, f"{found:.0%}", f"{wrong:.2f}", f"{actions:.0%}", f"{seconds:.1f}", f"{slowest:.1f}"]
        for name, (found, wrong, actions, seconds, slowest) in outcomes.items()
    ]
    print(Table(f"Labelling {options.photos} photos", ["set", *header], rows))


if __name__ == "__main__":
    main()
