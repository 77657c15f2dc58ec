"""Trains the variants of Mao et al. on shared features, and prints tables 1 to 3 beside the paper's."""

import argparse
import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from deixis.components.artifacts import Examples
from deixis.components.evaluator import Scorer
from deixis.components.examples import save_examples
from deixis.components.stage import Context, Stage
from deixis.core.startup import silence_libraries
from deixis.data.boxes import iou
from deixis.data.dataset import HIT_IOU, Photo
from deixis.evaluation.metrics.estimates import as_percent
from deixis.evaluation.tables import Table
from deixis.pipeline.graph import RunInputs, in_order
from deixis.pipeline.local_runner import LocalRunner
from deixis.pipeline.recipe_files import load_recipe, parse_override, training_graph

ML, FULL = "ML (baseline)", "max-margin, hard detected (full)"
VARIANTS = {
    ML: {"name": "ml"},
    "max-margin, easy true": {"name": "max_margin", "negatives": "easy_true"},
    "max-margin, hard true": {"name": "max_margin", "negatives": "hard_true"},
    FULL: {"name": "max_margin", "negatives": "hard_detected"},
    "softmax, hard detected": {"name": "softmax", "negatives": "hard_detected"},
}
ROWS = dict(zip(("ml", "easy_true", "hard_true", "hard_detected", "softmax"), VARIANTS, strict=True))
COLUMNS = [(boxes, sentences) for boxes in ("true", "detected") for sentences in ("generated", "human")]
TEST_COLUMNS = [(source, boxes) for source in ("refcoco", "refcoco+") for boxes in ("true", "detected")]
HEADER = [f"{boxes} boxes, {sentences}" for boxes, sentences in COLUMNS]

# The paper's precision@1 in %, in the order of COLUMNS.
PAPER_1 = [
    (80.3, 65.4, 56.4, 47.8),
    (85.1, 67.7, 59.0, 49.2),
    (85.7, 69.9, 59.1, 50.3),
    (84.8, 69.5, 60.4, 51.1),
    (84.8, 68.9, 59.1, 50.2),
]
PAPER_2 = {
    ("gref", "val"): [(75.1, 57.9, 46.8, 42.5), (79.9, 60.7, 50.0, 44.5)],
    ("gref", "test"): [(76.9, 54.5, 48.5, 40.6), (81.1, 60.6, 51.3, 44.6)],
    ("refcoco", "val"): [PAPER_1[0], PAPER_1[3]],
    ("refcoco", "test"): [(83.4, 64.3, 59.6, 47.7), (85.1, 70.0, 60.3, 51.8)],
    ("refcoco+", "test"): [None, None],
}
PAPER_3 = {
    "gref": [(79.1, 56.1, 48.9, 41.7), (79.3, 57.7, 48.9, 42.4)],
    "refcoco": [(82.6, 65.5, 58.8, 48.3), (83.3, 66.0, 59.1, 48.6)],
}


class UsedBoxes(Stage[Examples]):
    """Leaves out the training boxes that are neither described nor a hard true negative, to spare their crops."""

    produces = Examples
    examples: Stage[Examples]

    def run(self, context: Context, output: Examples) -> None:
        examples = context.get(self.examples)
        save_examples(output, map(_with_used_boxes, examples.photos()), examples.problems)


def _with_used_boxes(photo: Photo) -> Photo:
    targets = [region for region in photo.regions if region.sentences]
    if photo.split != "train" or not targets:
        return photo
    for target in targets:
        alike = np.array([region.box for region in photo.regions if region.category == target.category])
        if (iou(np.array([target.box]), alike) >= HIT_IOU).all():
            return photo  # Any other box may then be drawn.
    classes = {target.category for target in targets}
    return dataclasses.replace(photo, regions=tuple(each for each in photo.regions if each.category in classes))


def on_used_boxes(scores: Any) -> Scorer:
    records = dataclasses.replace(scores.records, examples=UsedBoxes(examples=scores.records.examples))
    return dataclasses.replace(scores, records=records, trained=dataclasses.replace(scores.trained, records=records))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the `refer` data folder")
    parser.add_argument("--gref", type=Path, help="G-Ref's folder (default: DATA/google_refexp, if it is there)")
    parser.add_argument("--out", type=Path, required=True, help="a run's folder, whose artifacts are reused")
    parser.add_argument("--recipe", default="refexp-small")
    parser.add_argument("--rows", choices=ROWS, nargs="+", help="train only these rows of table 1, and nothing else")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    silence_libraries()
    runner, overrides = LocalRunner(arguments.out.resolve()), dict(map(parse_override, arguments.set))
    refer = (arguments.data.resolve(),)
    gref = (arguments.gref or arguments.data / "google_refexp").resolve()
    # G-Ref is too small in a sample to train on alone. Pooling it drops the training photos that its val has.
    pooled = (*refer, gref) if gref.exists() else refer

    def graph(variant: str, data: tuple[Path, ...], **more: Any) -> Any:
        recipe = load_recipe(arguments.recipe, overrides | {"loss": VARIANTS[variant]} | more)
        return training_graph(recipe, RunInputs(data, arguments.out)).scores

    def scores(last: Any) -> dict[str, Any]:
        return runner.run(last).summary["scores"]

    graphs = {ROWS[row]: graph(ROWS[row], refer) for row in arguments.rows or ROWS}
    losses = [each.trained.loss for each in graphs.values() if each.trained.loss.name != "ml"]
    if all((loss.negatives, loss.negative_count, loss.hard_share) == ("hard_true", 1, 1) for loss in losses):
        graphs = {variant: on_used_boxes(each) for variant, each in graphs.items()}
    by_variant = {variant: scores(each) for variant, each in graphs.items()}
    print("Precision@1 in %: ours (95% interval, resampled by photo) / the paper's, on its full data.\n")
    print(*first_tables(by_variant), sep="\n\n", end="\n\n", flush=True)
    if arguments.rows:
        return

    with_gref = {variant: scores(graph(variant, pooled)) for variant in (ML, FULL)}
    semi = graph(FULL, pooled, semi_supervised={"share": 0.5})
    generator = next(stage for stage in in_order(semi) if stage.name == "trainer.generator")
    halves = {
        "described half": scores(dataclasses.replace(semi, trained=generator)),
        "with boxes-only half": scores(semi),
    }

    second = [
        [
            f"{source} {split}",
            variant,
            *cells((with_gref if source == "gref" else by_variant)[variant], source, split, paper),
        ]
        for (source, split), papers in PAPER_2.items()
        for variant, paper in zip((ML, FULL), papers, strict=True)
    ]
    third = [
        [f"{source} val", name, *cells(found, source, "val", paper)]
        for source, papers in PAPER_3.items()
        for (name, found), paper in zip(halves.items(), papers, strict=True)
    ]
    print(
        Table("Table 2: baseline and full model", ["data", "training", *HEADER], second),
        Table("Table 3: semi-supervised training of the full model", ["data", "trained on", *HEADER], third),
        sep="\n\n",
    )


def first_tables(by_variant: dict[str, Any]) -> list[Table]:
    first = [
        [variant, *cells(by_variant[variant], "refcoco", "val", paper)]
        for variant, paper in zip(VARIANTS, PAPER_1, strict=True)
        if variant in by_variant
    ]
    on_test = [
        [variant, *(ours(found, source, "test", boxes, "human") for source, boxes in TEST_COLUMNS)]
        for variant, found in by_variant.items()
    ]
    test_header = [f"{source}, {boxes} boxes" for source, boxes in TEST_COLUMNS]
    return [
        Table("Table 1: ways of training, on RefCOCO val", ["training", *HEADER], first),
        Table("The same models on test, with people's sentences", ["training", *test_header], on_test),
    ]


def ours(scores: dict[str, Any], source: str, split: str, boxes: str, sentences: str) -> str:
    figures = scores.get(split, {}).get(source, {}).get(f"{boxes}_boxes")
    return as_percent(figures[sentences]["precision_at_1"]) if figures else "not run"


def cells(scores: dict[str, Any], source: str, split: str, paper: tuple[float, ...] | None) -> list[str]:
    found = [ours(scores, source, split, *column) for column in COLUMNS]
    return [f"{cell} / {figure}" for cell, figure in zip(found, paper, strict=True)] if paper else found


if __name__ == "__main__":
    main()
