"""Measures `deixis label`, and fails if a target is missed."""

import argparse
import csv
import json
import random
import re
import shutil
import statistics
import subprocess
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from pragmatic_ablations import MEMBERS, precisions, quizzes

from benchmarks.claims import Thing, is_true
from deixis.api.labelling import MIN_CHANCE, label
from deixis.core.files import read_stored, write_json
from deixis.core.progress import say
from deixis.core.startup import silence_libraries
from deixis.core.storage import absolute
from deixis.data.dataset import Photo
from deixis.data.formats.gref import read_results
from deixis.data.formats.tabular import write_csv
from deixis.data.labelled.labels import rounded
from deixis.data.language.class_names import class_names
from deixis.data.reading.sources import read_grounding
from deixis.data.splitting.splits import ALL_TRAIN, Splitting
from deixis.evaluation.metrics.estimates import as_percent, estimate
from deixis.pipeline.graph import RunInputs
from deixis.pipeline.local_runner import LocalRunner
from deixis.pipeline.recipe_files import load_recipe, training_graph

Result = tuple[dict[str, Any], dict[str, bool]]
"""The figures, and whether each target is met."""

MIN_KEPT, MIN_RESOLVED = 0.70, 0.90
MIN_TRUE, MIN_LABELLED = 0.99, 0.85
DOMAINS = ("aquarium", "blood", "chess")
MAX_SECONDS_A_PHOTO, MAX_MEMORY_GROWTH = 20 * 60 / 500, 0.05
KILLED_AT = 0.2
TRAINING_CHANCE = 0.5
"""Below the default, which leaves more phrases to train on."""
DEIXIS = [sys.executable, "-m", "deixis.cli"]


def deixis(*arguments: object) -> None:
    subprocess.run([*DEIXIS, *map(str, arguments)], check=True, stdout=sys.stderr)


def rows_of(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def photos_of(options: argparse.Namespace) -> list[Photo]:
    return [
        photo for photo in read_grounding([options.data / "refexp"], Splitting()).photos if photo.split == options.split
    ]


def models(options: argparse.Namespace) -> list[str]:
    return ["--model", options.model, *(["--checker", options.checker] if options.checker else [])]


def phrases(options: argparse.Namespace) -> Result:
    """Labels true boxes without classes. Counts the referred objects that keep a phrase, and that a judge finds."""
    photos, boxes, out = photos_of(options), options.out / "boxes.json", options.out / f"phrases-{options.split}"
    annotations = [{"id": each.id, "image_id": p.id, "bbox": each.box} for p in photos for each in p.regions]
    write_json(boxes, {"images": [{"id": p.id, "file_name": p.path} for p in photos], "annotations": annotations})
    referred = {str(region.id): photo.id for photo in photos for region in photo.regions if region.sentences}

    def kept_from(chance: float) -> set[str]:
        deixis(
            "label", options.data / "refexp", "--boxes", boxes, *models(options), "--min-chance", chance, "--out", out
        )
        return {str(entry.annotation_id) for entry in read_results(out / "toolbox.json")}

    kept_from(0)  # The judge hears all that any threshold would keep. The later runs load no model.
    judged = options.out / f"judged-{options.split}"
    deixis("audit", "--data", out, "--model", options.judge, "--out", judged)
    is_resolved = {
        r["annotation_id"]: float(r["chance"]) > float(r["rival_chance"] or 1) for r in rows_of(judged / "audit.csv")
    }
    texts = [entry.generated_refexp for entry in read_results(out / "toolbox.json")]
    figures: dict[str, Any] = {"stutters": f"{sum(map(stutters, texts))} of {len(texts)}"}
    for chance in [*options.min_chance, MIN_CHANCE]:
        kept = kept_from(chance)
        keeping = estimate((photo, box in kept) for box, photo in referred.items())
        resolving = estimate((photo, is_resolved[box]) for box, photo in referred.items() if box in kept)
        figures[f"min chance {chance}"] = {
            "referred objects kept": as_percent(keeping),
            "of those, resolved": as_percent(resolving),
            "all boxes kept": f"{len(kept)} of {len(annotations)}",
            "of all those, resolved": sum(is_resolved[box] for box in kept),
        }
    return {"referred objects": len(referred), **figures}, {
        f"{MIN_KEPT:.0%} kept": bool(keeping and keeping["value"] >= MIN_KEPT),
        f"{MIN_RESOLVED:.0%} resolved": bool(resolving and resolving["value"] >= MIN_RESOLVED),
    }


def speed(options: argparse.Namespace) -> Result:
    """Labels boxes without classes, killing the job a fifth of the way. The time is that of both tries."""
    coco = json.loads((options.data / "captions/instances_train.json").read_text())
    coco["images"] = random.Random(0).sample(coco["images"], options.photos)
    chosen = {image["id"] for image in coco["images"]}
    coco["annotations"] = [each | {"category_id": None} for each in coco["annotations"] if each["image_id"] in chosen]
    boxes, out = options.out / "unlabelled.json", options.out / "labelled"
    write_json(boxes, coco)
    shutil.rmtree(out, ignore_errors=True)
    command = ["label", options.data / "captions/images", "--boxes", boxes, *models(options), "--out", out]
    command += ["--min-chance", TRAINING_CHANCE]

    start = time.perf_counter()
    watch(command, out, kill=True)
    before = finished_shards(out)
    samples = watch(command, out)
    seconds = time.perf_counter() - start

    after, metrics = finished_shards(out), read_stored(out / "metrics.json")
    # From when the model is loaded and has met a shard's variety of photos, until the last shard is done.
    working = [megabytes for shards, megabytes in samples if len(before) < shards < len(after)]
    if len(working) < 10:
        sys.exit("The job was too short to judge its memory. Raise --photos.")
    memory = [round(statistics.median(part)) for part in np.array_split(working, 10)]
    figures = {
        "minutes": round(seconds / 60, 1),
        "photos": metrics["photos"],
        "verdicts": metrics["verdicts"],
        "shards before the kill": f"{len(before)} of {len(after)}",
        "median MB by tenth": memory,
        "peak MB": round(max(megabytes for _, megabytes in samples)),
    }
    return figures, {
        "500 photos in 20 minutes": seconds <= MAX_SECONDS_A_PHOTO * options.photos,
        "flat memory": memory[-1] / memory[1] - 1 < MAX_MEMORY_GROWTH,
        "resumed": bool(before) and before.items() < after.items() and metrics["photos"] == options.photos,
    }


def finished_shards(out: Path) -> dict[Path, int]:
    return {path: path.stat().st_mtime_ns for path in out.glob(".label-shards/*.answers.jsonl")}


def watch(arguments: Sequence[object], out: Path, kill: bool = False) -> list[tuple[int, float]]:
    """The finished shards and the resident megabytes, ten times a second."""
    samples = []
    with psutil.Popen([*DEIXIS, *map(str, arguments)], stdout=sys.stderr) as job:
        while job.poll() is None:
            samples.append((len(finished_shards(out)), job.memory_info().rss / 1e6))
            if kill and samples[-1][0] > KILLED_AT * len(list(out.glob(".label-shards/*.photos.jsonl"))):
                job.kill()
                return samples
            time.sleep(0.1)
        return samples if job.returncode == 0 else sys.exit("The job failed.")


def training(options: argparse.Namespace) -> Result:
    """Scores two of `refexp-fast`'s listeners, trained without and with the output of `speed`. There is no target."""
    silence_libraries()
    from deixis.models.refexp.listeners.inference import pooled

    # The speaker has no say in these figures.
    quick = {"listener.members": MEMBERS, "speaker_training.epochs": 1, "speaker_training.steps_per_epoch": 1}
    runner, figures = LocalRunner(options.run.resolve()), {}
    for name, more, changes in (("without", [], {}), ("with", [options.out / "labelled"], quick)):
        recipe, data = (
            load_recipe("refexp-fast", changes | {"composition": None}),
            tuple(map(absolute, [options.data / "refexp", *more])),
        )
        fusion = training_graph(recipe, RunInputs(data, options.run)).scores.trained
        folder = runner.run(fusion).path
        for split in ("val", "test"):
            asked = list(quizzes(folder, recipe.backbone, runner.artifact(fusion.records), split))
            figures[f"{name}, {split}"] = precisions(asked, lambda quiz: pooled(quiz.members[:, :MEMBERS]))
    return figures, {}


def classes(options: argparse.Namespace) -> Result:
    """Labels four sets' true boxes with their classes supplied, and holds each phrase to a checker of its own."""
    folders = {name: options.data / "domains" / name for name in DOMAINS} | {"COCO": options.data / "refexp"}
    sets = {name: read_grounding([folder], ALL_TRAIN).photos for name, folder in folders.items()}
    sets = {name: [p for p in some if p.split == options.split][: options.photos] for name, some in sets.items()}
    boxes, out = options.out / "classes.csv", options.out / f"classes-{options.split}"
    rows = ([p.path, *region.box, region.category] for p in chain(*sets.values()) for region in p.regions)
    write_csv(boxes, ["image", "x", "y", "width", "height", "class"], rows)
    said = defaultdict(list)
    for each in label(options.data, out, boxes=boxes, model=options.model, checker=options.checker, per_box=3).labels:
        said[Path(each.image).resolve(), rounded(each.boxes[0])].append(each.text)

    figures, total = {}, Counter[str]()
    for name, photos in sets.items():
        counts, false = Counter[str](), []
        for photo in photos:
            things = [Thing(class_names([each.category])[0].singular, each.box) for each in photo.regions]
            size = "up to 20" if len(things) <= 20 else "more"
            for index, (noun, box) in enumerate(things):
                texts = said[Path(photo.path).resolve(), rounded(box)]
                counts.update({f"boxes, {size}": 1, f"kept, {size}": bool(texts), "phrases": len(texts)})
                for text in texts:
                    truth = is_true(text, index, things, (photo.width, photo.height))
                    false += [text] * (truth is False)
                    counts.update({"with the class": f" {noun} " in f" {text} ", "stutter": stutters(text)})
                    counts.update({"claims": truth is not None, "true": bool(truth)})
        figures[name] = {**counts, "false": false[:5]}
        total += counts
    return {**figures, "all": dict(total)}, {
        "every noun is the class": total["with the class"] == total["phrases"],
        f"{MIN_TRUE:.0%} true": total["true"] >= MIN_TRUE * total["claims"] > 0,
        f"{MIN_LABELLED:.0%} keep a phrase": total["kept, up to 20"] >= MIN_LABELLED * total["boxes, up to 20"],
        "no stutter": not total["stutter"],
    }


def stutters(text: str) -> bool:
    return bool(re.search(r"\b(\w+(?: \w+)*) (?:and )?\1\b", text))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder with refexp/, domains/ and captions/")
    parser.add_argument("--out", type=Path, required=True, help="a folder to work in")
    steps = parser.add_subparsers(required=True)
    add = {}
    for measure in (classes, phrases, speed, training):
        step = steps.add_parser(measure.__name__, help=measure.__doc__)
        step.set_defaults(measure=measure)
        add[measure] = step.add_argument
    for measure in (classes, phrases, speed):
        add[measure]("model")
        add[measure]("--checker", help="for a model with no held-out listener")
    for measure in (classes, phrases):
        add[measure]("--split", choices=("val", "test"), default="test")
    add[phrases]("--judge", required=True, help="a model that neither wrote nor checked the phrases")
    add[phrases]("--min-chance", type=float, nargs="+", default=[], help="thresholds to try besides the default")
    add[classes]("--photos", type=int, help="only the first so many of each set")
    add[speed]("--photos", type=int, default=500)
    add[training]("run", type=Path, help="a run of refexp-fast on the sample, whose artifacts are reused")
    options = parser.parse_args()

    figures, targets = options.measure(options)
    missed = [target for target, is_met in targets.items() if not is_met]
    print(json.dumps({**figures, "missed": missed}, indent=1, ensure_ascii=False))
    for target in missed:
        say(f"Missed: {target}.")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
