"""Trains the variants of Hendricks et al., and prints tables 1 to 4 beside the paper's."""

import argparse
import dataclasses
from pathlib import Path
from typing import Any

import deixis
from deixis.components.artifacts import Concepts
from deixis.components.evaluator import Scorer
from deixis.components.exporter import Importer
from deixis.components.stage import Context, Stage
from deixis.core.startup import silence_libraries
from deixis.data.language.words import PAPER_WORDS
from deixis.data.reading.corpus import list_corpus_files
from deixis.evaluation.metrics.estimates import as_percent
from deixis.evaluation.tables import Table
from deixis.pipeline.graph import RunInputs
from deixis.pipeline.local_runner import LocalRunner
from deixis.pipeline.recipe_files import load_recipe, training_graph

RECIPE = "caption-small"
VIDEO_RECIPE = Path(__file__).with_name("video.yaml")
PAPERS_RULES = {
    "captioner.own_word_weight": 0,
    "transfer.own_word_weight": None,
    "transfer.logit_boost": 0,
    "search.new_words_once": False,
    # Image weights that start from zero need higher rates to get anywhere in so few steps.
    "captioner.training.learning_rate": 0.01,
    "captioner.delta_frozen.learning_rate": 0.02,
}
METRICS = ["mean F1", "BLEU-1", "METEOR", "CIDEr"]
PAPER_F1_BY_WORD = {
    "paired supervision": (23.2, 72.1, 50.6, 39.5, 77.1, 38.5, 46.5, 91.0, 54.8),
    "direct transfer": (4.6, 29.8, 45.9, 28.1, 64.6, 52.2, 13.2, 79.9, 39.8),
}


class Experiments:
    def __init__(self, data: Path, out: Path) -> None:
        self.runner = LocalRunner(out)
        self.data, self.out = data, out
        self.inputs = RunInputs((data / "captions",), out, text=data / "text", objects=data / "objects")

    def graph(self, settings: dict[str, Any], recipe: str | Path = RECIPE, **inputs: Any) -> Scorer:
        return training_graph(load_recipe(recipe, settings), dataclasses.replace(self.inputs, **inputs)).scores

    def test_scores(self, scorer: Scorer) -> dict[str, Any]:
        return self.runner.run(scorer).summary["scores"]["test"]

    def text_without_coco(self) -> Path:
        folder = self.out / "text without coco"
        folder.mkdir(parents=True, exist_ok=True)
        for file in list_corpus_files(self.data / "text"):
            if not file.name.startswith("coco") and not (folder / file.name).exists():
                (folder / file.name).symlink_to(file)
        return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds captions/, text/, objects/ and video/")
    parser.add_argument("--out", type=Path, required=True, help="a run's folder, whose artifacts are reused")
    arguments = parser.parse_args()
    silence_libraries()
    lab = Experiments(arguments.data.resolve(), arguments.out.resolve())
    print("On test, in % but for CIDEr: ours (95% interval, resampled by photo) / the paper's, on its full data.")
    for tables in (transfer_tables, source_table, video_table):
        for table in tables(lab):
            print(f"\n{table}", flush=True)


def transfer_tables(lab: Experiments) -> list[Table]:
    plain, tuned = (
        {method: lab.test_scores(lab.graph(rules | {"transfer.method": method})) for method in ("delta", "direct")}
        for rules in (PAPERS_RULES, {})
    )
    exported = lab.test_scores(lab.graph({}))
    first = [
        ["the paper's rules, no transfer", *cells(plain["direct"]["without_transfer"], (0, 63.0, 19.9))],
        ["the paper's rules, delta", *cells(plain["delta"]["final"], (34.9, 64.0, 20.9))],
        ["the paper's rules, direct", *cells(plain["direct"]["final"], (39.8, 64.4, 21.0))],
        [f"{RECIPE}, no transfer", *cells(exported["without_transfer"])],
        *([f"{RECIPE}, {method}", *cells(scores["final"])] for method, scores in tuned.items()),
    ]
    paired = lab.test_scores(with_every_pair(lab.graph({})))["final"]
    by_word = {"paired supervision": paired, "direct transfer": plain["direct"]["final"], RECIPE: exported["final"]}
    second = [
        [name, *beside([100 * f1 for f1 in (*s["f1"].values(), s["mean_f1"]["value"])], PAPER_F1_BY_WORD.get(name, ()))]
        for name, s in by_word.items()
    ]
    return [
        Table("Table 1: ways of transfer", ["model", *METRICS], first),
        Table("Table 2: F1 by word", ["model", *PAPER_WORDS, "mean"], second),
    ]


class AllKnown(Stage[Concepts]):
    produces = Concepts
    concepts: Stage[Concepts]

    def run(self, context: Context, output: Concepts) -> None:
        output.write(dataclasses.replace(concept, is_new=False) for concept in context.get(self.concepts).concepts)


def with_every_pair(scorer: Any) -> Scorer:
    """The ceiling: the same classifier and language model, with the held-out pairs in place of transfer."""
    withheld = scorer.baseline
    trained = dataclasses.replace(withheld, paired=scorer.records, concepts=AllKnown(concepts=withheld.concepts))
    method = scorer.method.model_copy(update={"words": PAPER_WORDS})
    return dataclasses.replace(scorer, trained=trained, baseline=trained, method=method)


def source_table(lab: Experiments) -> list[Table]:
    def scores(photos: str, **inputs: Any) -> dict[str, Any]:
        return lab.test_scores(lab.graph({"classifier.new_words_from": photos}, **inputs))["final"]

    rows = [
        ["in-domain", "with COCO's", *cells(scores("in_domain"), (39.8, 64.4, 21.0))],
        ["folders", "with COCO's", *cells(scores("folders"), (33.6, 64.0, 20.7))],
        ["folders", "other captions", *cells(scores("folders", text=lab.text_without_coco()), (35.5, 64.8, 20.7))],
        ["folders", "web text", *cells({}, (34.9, 64.9, 20.7))],
    ]
    return [Table(f"Table 3: where {RECIPE} learns its new words", ["photos", "text", *METRICS], rows)]


def video_table(lab: Experiments) -> list[Table]:
    inputs = lab.inputs
    photo_model = deixis.run(RECIPE, data=inputs.data, text=inputs.text, objects=inputs.objects, out=lab.out).model
    video: dict[str, Any] = {"data": (lab.data / "video",), "text": lab.data / "text/msvd.txt.gz", "objects": None}
    from_scratch = lab.graph({}, VIDEO_RECIPE, **video)
    scratch = lab.test_scores(from_scratch)
    continued = lab.test_scores(lab.graph({}, VIDEO_RECIPE, **video, init_from=photo_model))
    alone = Importer(model=photo_model, task="caption", backbone=load_recipe(RECIPE).backbone)
    photos_only = lab.test_scores(
        dataclasses.replace(
            from_scratch,
            trained=alone,
            baseline=alone,
            method=from_scratch.method.model_copy(update={"words": ("dog",)}),
        )
    )
    rows = [
        ["from scratch, no transfer", *cells(scratch["without_transfer"], (0, None, 28.8))],
        ["from scratch, direct", *cells(scratch["final"], (6.0, None, 28.9))],
        ["with other clips, no transfer", *cells({}, (0, None, 29.0))],
        ["with other clips, direct", *cells({}, (22.2, None, 29.1))],
        ["from the photo model, no transfer", *cells(continued["without_transfer"])],
        ["from the photo model, direct", *cells(continued["final"])],
        ["the photo model alone", *cells(photos_only["final"])],
    ]
    note = 'Ours holds out "dog", which the photo model\'s own captions have; the paper holds out four other words.'
    return [Table("Table 4: video", ["model", *METRICS], rows, note)]


def cells(scores: dict[str, Any], paper: tuple[float | None, ...] = ()) -> list[str]:
    ours = [as_percent(scores["mean_f1"]) if scores else "not run"]
    ours += [100 * scores[name] if name in scores else "not run" for name in ("bleu_1", "meteor")]
    return [*beside(ours, paper), f"{scores['cider']:.3f}" if scores else "not run"]


def beside(ours: list[Any], paper: tuple[float | None, ...]) -> list[str]:
    texts = [figure if isinstance(figure, str) else f"{figure:.1f}" for figure in ours]
    return [text if not paper or paper[i] is None else f"{text} / {paper[i]}" for i, text in enumerate(texts)]


if __name__ == "__main__":
    main()
