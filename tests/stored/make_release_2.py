"""Made v1/release_2/, which must never change.

Copy tests/stored/ into a clone of commit 94b1d54, and there run `make setup` and
`.venv/bin/python -m tests.stored.make_release_2`.
"""

import csv
import json
import os
import shlex
import shutil
from pathlib import Path
from unittest import mock

from deixis import Client
from deixis.core.files import digest_of
from deixis.data.formats.tabular import write_csv
from tests.app.ui.driving import ask, served, sheets
from tests.end_to_end.commands import deixis_json
from tests.end_to_end.test_train import OLD, draw, scenes, write_yolo
from tests.models.tiny_dinov2 import tiny_dinov2
from tests.models.tiny_owl import tiny_owl
from tests.models.tiny_siglip import tiny_siglip
from tests.stored import release_2 as old
from tests.stored.release_2 import RELEASE
from tests.stored.releases import plain, serving, signatures_of, succeed, with_fixed_times

BOXES = " ".join(f"--box {','.join(map(str, box))}" for box in old.BOXES)
ASKED = f"{old.PHOTO} {shlex.join(old.PHRASES)}"
JSON_COMMANDS = [
    f"detect {old.PHOTO} --model runs/classes",
    f"locate {ASKED} --model runs/classes",
    f"describe {old.PHOTO} {BOXES} --model runs/classes",
    f"locate {ASKED} --model {old.MODELS['sentences']}",
    f"locate {ASKED} {BOXES} --model {old.MODELS['composed']}",
    f"describe {old.PHOTO} {BOXES} --model {old.MODELS['composed']}",
    "describe words/comet/0.png --box 40,20,190,190 --model taught",
    "locate words/comet/0.png 'the comet' --box 40,20,190,190 --box 240,20,70,70 --model runs/sentences",
]


def command(line):
    print(line, flush=True)
    return succeed(line)


def write_inputs():
    write_yolo(Path("toys"), OLD, train=8, val=3, test=1)
    Path("names.yaml").write_text("rb: [red ball, ball]")
    rows = []
    for split, name, labelled in scenes(OLD, {"train": 10, "val": 2}):
        draw(Path(f"sentences/{name}.png"), labelled)
        texts = ["the westernmost toy", *[""] * (len(labelled) - 2), "the easternmost toy"]
        rows += [[f"{name}.png", *box, text, label, split] for text, (label, box) in zip(texts, labelled, strict=True)]
    write_csv(Path("sentences/toys.csv"), ["image", "x", "y", "width", "height", "text", "category", "split"], rows)
    draw(Path(old.PHOTO), old.SHELF)
    for number in range(5):
        draw(Path(f"words/comet/{number}.png"), [("star", (40 + 9 * number, 20, 190, 190))])
    for name, write in {"dinov2": tiny_dinov2, "siglip": tiny_siglip, "owl": tiny_owl}.items():
        write(Path("networks", name))


def train_and_teach():
    composed = f"refexp --data sentences {old.COMPOSED_OPTIONS}"
    for line in (
        f"{old.TRAIN_CLASSES} --out runs/classes",
        f"train sentences {old.SENTENCES_OPTIONS} --out runs/sentences",
        f"run {composed} --out dropped/composed --name composed --push-to models",
    ):
        assert "Published" in command(line)
    command("teach words/comet --model runs/sentences --out runs/sentences/serving")
    command("teach words/comet --model models/composed --out taught")
    for name, line in {
        "classes": f"refexp-classes --data toys {old.TRAIN_OPTIONS}",
        "sentences": f"refexp-sentences --data sentences {old.SENTENCES_OPTIONS}",
        "composed": composed,
    }.items():
        command(f"compile {line} --run-folder kubeflow/{name} --out pipelines/{name}.yaml")


def label_and_audit():
    with mock.patch("deixis.beam_jobs.labelling.digest_of", wraps=digest_of) as naming:
        command(f"{old.LABEL} --out labelled")
        command(f"{old.AUDIT} --out audited")
    Path("shard_names.json").write_text(json.dumps([json.dumps(call.args) for call in naming.call_args_list]))
    table = Path("labelled/model-labelled.csv")
    with table.open(encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    rows[0][header.index("text")] = old.EDITED_PHRASE
    write_csv(table, header, rows)
    command(f"{old.LABEL} --out labelled")
    command("audit --data toys --out audited-classes")


def review():
    """Each kind of change, in each kind of folder that the page opens. Returns what the page then showed."""
    shown = {}
    for data in ("toys", "labelled", "audited", "audited-classes"):
        with served(data, "--model", "runs/classes") as address:
            first, second, third = (row["id"] for row in (ask(address, "news")[1]["rows"] * 2)[:3])
            drawn = {"box": [5, 5, 30, 20], "category": "star", "source": "edited"}
            drawn["phrases"] = {"n1": {"text": "the small star", "source": "edited"}}
            edits = {"b000": {"box": [12, 14, 50, 52]}, "b001": None, "n0": drawn}
            for photo, patch in (
                (first, {"status": "accepted", "boxes": edits}),
                (second, {"status": "rejected"}),
                (third, {"boxes": {"b002": {"category": "Kites", "status": "rejected"}}}),
            ):
                assert ask(address, "change", photo=photo, patch=patch)[0] == 200
        if data == "toys":
            Path("toys/.deixis-review/added").mkdir()
            shutil.copy(old.PHOTO, "toys/.deixis-review/added")
        with served(data, "--model", "runs/classes") as address:
            shown[data] = sheets(address)
    return shown


def pin_answers():
    signatures = {kind: signatures_of(model) for kind, model in old.MODELS.items()}
    answers = {"served": {}, "commands": {line: deixis_json(*shlex.split(line)) for line in JSON_COMMANDS}}
    for kind, model in old.MODELS.items():
        shutil.copytree(model, f"dropped/served/{kind}/1")
    with serving("dropped/served") as (address, _):
        for kind in old.MODELS:
            with Client(address, kind) as client:
                answers["served"][kind] = {
                    name: plain(client.predict(name, old.request_for(signatures[kind][name]["inputs"])))
                    for name in ("locate", "describe")
                }
    RELEASE.pin("answers", answers)
    RELEASE.pin("signatures", signatures)


def main():
    RELEASE.folder.mkdir(exist_ok=True)
    RELEASE.origin.mkdir()
    os.chdir(RELEASE.origin)
    os.environ["DEIXIS_CACHE"] = str(RELEASE.origin / "cache")
    write_inputs()
    with_fixed_times()
    train_and_teach()
    os.environ["DEIXIS_CACHE"] = str(RELEASE.origin / "dropped/cache")
    label_and_audit()
    RELEASE.pin("sheets", review())
    pin_answers()
    RELEASE.pack()
    shutil.rmtree(RELEASE.origin / "dropped")


if __name__ == "__main__":
    main()
