"""Prints what each part of `refexp` is worth, and accuracy against the number of training photos."""

import argparse
import dataclasses
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from deixis.components.artifacts import Records
from deixis.components.stage import Context, Stage
from deixis.core.startup import silence_libraries
from deixis.data.boxes import iou
from deixis.data.dataset import HIT_IOU, TEMPLATE_SOURCE, Photo
from deixis.evaluation.tables import Table
from deixis.models.refexp.grounding.weights import LISTENERS_ALONE
from deixis.pipeline.graph import RunInputs
from deixis.pipeline.local_runner import LocalRunner
from deixis.pipeline.recipe_files import load_recipe, training_graph

MEMBERS = 2
RETRAINED = {
    "blind: boxes and words only": {"similarity_gain": 0, "looks_gain": 0, "colour_gain": 0},
    "without comparing boxes": {"rounds": 0},
    "without mirroring": {"mirror": False},
    "without colours": {"colour_gain": 0},
}
PHOTO_COUNTS = (64, 192, 448)


class Thinned(Stage[Records]):
    """The records with fewer training photos, or without templates. The whitening stays that of all the photos."""

    produces = Records
    records: Stage[Records]
    photos: int | None = None
    templates: bool = True

    def run(self, context: Context, output: Records) -> None:
        from itertools import islice

        from deixis.data.stored.records import read_records, write_records

        records = context.get(self.records)
        kept = islice(read_records(records.shards("train")), self.photos)
        write_records(
            output.path / "train-0.tfrecord", (dataclasses.replace(r, photo=self._thin(r.photo)) for r in kept)
        )
        write_records(output.path / "val-0.tfrecord", read_records(records.shards("val")))

    def _thin(self, photo: Photo) -> Photo:
        regions = tuple(
            dataclasses.replace(
                region, sentences=tuple(s for s in region.sentences if self.templates or s.source != TEMPLATE_SOURCE)
            )
            for region in photo.regions
        )
        return dataclasses.replace(photo, regions=regions)


@dataclasses.dataclass
class Quiz:
    """One photo's phrases, with everything that is the same for every listener."""

    sources: list[str]
    is_right: np.ndarray
    inputs: tuple[Any, Any, Any]
    """What a listener takes."""
    terms: np.ndarray
    """[T, N, 3]: the listeners', the speaker's and the untrained similarity."""
    members: Any


def quizzes(folder: Path, backbone: Any, records: Records, split: Any) -> Iterator[Quiz]:
    """For the heads in `folder`."""
    from deixis.models.encoders.cached import CachedEncoder
    from deixis.models.refexp.listeners.appearance import appearance_of
    from deixis.models.refexp.listeners.inference import pooled, speaker_log_probs, traced_listener
    from deixis.models.refexp.listeners.storage import load_listener, load_speaker, load_whitening
    from deixis.models.token_ids import PAD, UNKNOWN, token_ids
    from deixis.preprocessing.tokens import tokenize

    whitening, embed = load_whitening(folder), CachedEncoder(backbone).embed_texts
    listen, speaker = traced_listener(load_listener(folder, whitening), whitening), load_speaker(folder, whitening)
    ids = token_ids(whitening.words) | {"": PAD}
    for record in records.read(split):
        photo, (boxes, _, features) = record.photo, record.candidates(False)
        given = [(s, region.box) for region in photo.regions for s in region.sentences]
        appearance = appearance_of(whitening, features, np.float32(boxes), np.float32([photo.width, photo.height]))
        words = np.char.decode(tokenize([s.text for s, _ in given]).to_tensor().numpy().astype(bytes))
        tokens = np.int32([[ids.get(word, UNKNOWN) for word in row] for row in words])
        inputs = appearance, tokens, embed(words.ravel().tolist()).reshape(*words.shape, -1)
        members, wholes = listen(*inputs).log_probs, whitening.centre_texts(embed([s.text for s, _ in given]))
        terms = (
            pooled(members),
            speaker_log_probs(speaker, appearance, tokens),
            np.inner(wholes, appearance["views"][:, 0]),
        )
        is_right = iou(np.array([box for _, box in given]), boxes) >= HIT_IOU
        yield Quiz([s.source for s, _ in given], is_right, inputs, np.stack(terms, axis=-1), members)


def precisions(asked: list[Quiz], score: Callable[[Quiz], Any]) -> dict[str, float]:
    hits = defaultdict(list)
    for quiz in asked:
        for source, is_right, best in zip(quiz.sources, quiz.is_right, np.argmax(score(quiz), axis=1), strict=True):
            hits[source].append(is_right[best])
    return {source: 100 * float(np.mean(hits[source])) for source in sorted(hits)}


def as_table(title: str, rows: dict[Any, dict[str, float]], first: str) -> Table:
    header = [first, *next(iter(rows.values()))]
    return Table(title, header, [[str(name), *(f"{v:.1f}" for v in row.values())] for name, row in rows.items()])


def plot_curve(curve: dict[int, dict[str, float]], path: Path) -> None:
    from matplotlib.figure import Figure

    axes = Figure(figsize=(5, 3), layout="constrained").add_subplot()
    for source in next(iter(curve.values())):
        axes.plot(list(curve), [row[source] for row in curve.values()], marker="o", label=source)
    axes.set(xlabel="training photos", ylabel="precision@1 among true boxes, %")
    axes.grid(alpha=0.3)
    axes.legend(frameon=False)
    axes.figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True, help="a run's folder, whose artifacts are reused")
    parser.add_argument("--split", default="test")
    parser.add_argument("--plot", type=Path, help="where to draw the curve")
    arguments = parser.parse_args()
    silence_libraries()
    from deixis.models.refexp.listeners.inference import pooled, traced_listener
    from deixis.models.refexp.listeners.storage import load_listener, load_whitening

    recipe, runner = load_recipe("refexp-fast", {"composition": None}), LocalRunner(arguments.out.resolve())
    fusion = training_graph(recipe, RunInputs((arguments.data.resolve(),), arguments.out)).scores.trained
    folder, records = runner.run(fusion).path, runner.artifact(fusion.records)
    asked, whitening = list(quizzes(folder, recipe.backbone, records, arguments.split)), load_whitening(folder)

    def mixed(*kept: int) -> dict[str, float]:
        usual = [LISTENERS_ALONE[name] for name in ("listeners", "speaker", "similarity")]
        return precisions(asked, lambda quiz: quiz.terms[..., kept] @ np.take(usual, kept))

    def retrained(changes: dict[str, Any], **thinning: Any) -> dict[str, float]:
        settings = recipe.listener.model_copy(update={"members": MEMBERS, **changes})
        given = Thinned(records=fusion.records, **thinning) if thinning else fusion.records
        trained = runner.run(dataclasses.replace(fusion.listener, listener=settings, records=given))
        listen = traced_listener(load_listener(trained.path, whitening), whitening)
        return precisions(asked, lambda quiz: pooled(listen(*quiz.inputs).log_probs))

    parts = {
        "untrained similarity of phrase and box": mixed(2),
        "the speaker alone": mixed(1),
        f"{recipe.listener.members} listeners": mixed(0),
        "and the speaker": mixed(0, 1),
        "and the whole phrase's similarity": mixed(0, 1, 2),
    }
    print(as_table("Adding parts", parts, "model"), end="\n\n", flush=True)
    whole = precisions(asked, lambda quiz: pooled(quiz.members[:, :MEMBERS]))
    ablations = {"as in the recipe": whole} | {name: retrained(changes) for name, changes in RETRAINED.items()}
    ablations["without templates"] = retrained({}, templates=False)
    print(as_table(f"Taking parts from {MEMBERS} listeners", ablations, "listeners"), end="\n\n", flush=True)
    curve = {count: retrained({}, photos=count) for count in PHOTO_COUNTS}
    curve[records.counts["train"]["photos"]] = whole
    print(as_table(f"{MEMBERS} listeners on fewer photos", curve, "training photos"))
    if arguments.plot:
        plot_curve(curve, arguments.plot)


if __name__ == "__main__":
    main()
