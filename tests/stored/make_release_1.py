"""Made v1/release_1.tar.xz, v1/answers.json and v1/signatures.json, which must never change.

It imports release 1's internals, so it runs only at commit 3a7b623. Copy tests/stored/ into a clone of that commit,
install it with the extra `kfp`, and there run `python -m tests.stored.make_release_1`.
"""

import json
import os
import shlex
import shutil
from pathlib import Path
from unittest import mock

import numpy as np
import safetensors.numpy
import yaml
from PIL import Image

from deixis import Client
from tests.end_to_end.commands import deixis
from tests.models.tiny_siglip import tiny_siglip
from tests.stored import release_1 as old
from tests.stored.release_1 import RELEASE
from tests.stored.releases import plain, serving, signatures_of, with_fixed_times

TRAINING = {"epochs": 1, "steps_per_epoch": 60, "batch_size": 8, "learning_rate": 0.02}
STILL = "{epochs: 1, steps_per_epoch: 1, batch_size: 8, learning_rate: 1.0e-9}"
SIGLIP, RESNET = {"weights": "networks/siglip"}, {"weights": "networks/resnet18.weights.h5"}
RECIPES = {
    "pragmatic": {
        "base": "refexp",
        "backbone": SIGLIP,
        "detector": {"weights": "networks/detr", "short_side": 64, "max_boxes": 3},
        "listener": {"members": 2, "width": 8, "rounds": 1, "dropout": 0},
        "speaker": {"width": 16, "dropout": 0},
        "choice": {"beam_width": 4},
        "listener_training": TRAINING,
        "speaker_training": TRAINING,
    },
    "constrained": {
        "base": "caption",
        "backbone": SIGLIP,
        "hold_out": "star",
        "meteor": False,
        "decoder": {"width": 16, "training": TRAINING},
    },
    "mmi": {
        "base": "refexp-small",
        "backbone": RESNET,
        "detector": None,
        "vocabulary": {"min_count": 1},
        "speaker": {"embedding_size": 8, "hidden_size": 8, "dropout": 0},
        "training": TRAINING,
    },
    "dcc": {
        "base": "caption-small",
        "backbone": RESNET,
        "hold_out": "star",
        "meteor": False,
        "word_vectors": {"size": 8},
        "classifier": {"training": TRAINING},
        "language_model": {"width": 16, "training": TRAINING},
        "captioner": {"training": TRAINING},
        "transfer": {"method": "direct", "own_word_weight": None, "logit_boost": 0},
    },
}
REFEXP, CAPTIONS = "--data data/refexp", "--data data/captions --text data/text.txt --objects data/objects"
DATA = {"pragmatic": REFEXP, "mmi": REFEXP, "constrained": CAPTIONS, "dcc": CAPTIONS}
TUNED = {
    "pragmatic": f"--set detector=null --set 'listener_training={STILL}' --set 'speaker_training={STILL}'",
    "mmi": f"--set 'training={STILL}'",
    "dcc": " ".join(f"--set '{part}.training={STILL}'" for part in ("classifier", "language_model", "captioner")),
}
BOXES = " ".join(f"--box {','.join(map(str, box))}" for box in old.BOXES)
JSON_COMMANDS = [
    f"locate {old.PHOTO} {shlex.join(old.PHRASES)} --model runs/pragmatic",
    f"describe {old.PHOTO} {BOXES} --model runs/pragmatic",
    f"evaluate {REFEXP} --model runs/pragmatic",
    f"locate {old.PHOTO} {shlex.join(old.PHRASES)} {BOXES} --model models/mmi",
    f"describe {old.PHOTO} {BOXES} --model models/mmi",
    f"caption {old.PHOTO} --model models/dcc",
    "caption data/objects/star/0000.jpg --model runs/constrained",
    "evaluate --captions --words star --data data/captions --model runs/constrained",
    "caption words/otter/0.jpg --model taught",
    "describe words/otter/0.jpg --box 0,0,64,64 --model taught",
    "rate tally rating/page.key.json rating/ratings.json",
]


def command(line):
    print(line, flush=True)
    code, out, err = deixis(*shlex.split(line))
    assert code == 0, err
    return out


def mostly_zero(shape, random, kept=8, scale=1.0):
    """Only the first few entries along each axis are set, so that a network of full size compresses to little."""
    array = np.zeros(shape, np.float32)
    corner = array[tuple(slice(kept) for _ in shape)]
    corner[...] = scale * random.standard_normal(corner.shape)
    return array


def write_networks():
    from deixis.models.backbones.backbone import Backbone
    from deixis.models.backbones.settings import BackboneSettings
    from deixis.models.detector.settings import DetectorSettings

    tiny_siglip(Path("networks/siglip"))
    random = np.random.default_rng(0)
    resnet = Backbone(BackboneSettings())
    for weight in resnet.network.weights:
        if weight.name == "kernel":
            weight.assign(mostly_zero(weight.shape, random, scale=0.15))
        else:
            weight.assign(np.full(weight.shape, weight.name in ("gamma", "moving_variance"), np.float32))
    resnet.save_weights(RESNET["weights"])

    tensors = {}
    for name, published in safetensors.numpy.load_file(DetectorSettings().origin.fetch()).items():
        is_cnn = "backbone" in name
        shape = [min(size, 4) if is_cnn and axis < 2 else size for axis, size in enumerate(published.shape)]
        shape = [{2048: 4, 100: 6}.get(size, size) for size in shape]
        if len(shape) < 2:
            tensors[name] = np.full(shape, name.endswith(("weight", "running_var")), np.float32)
        else:
            tensors[name] = mostly_zero(shape, random, scale=0.15 if is_cnn else 3 if "query" in name else 0.3)
    Path("networks/detr").mkdir()
    safetensors.numpy.save_file(tensors, "networks/detr/model.safetensors")


def write_data():
    from deixis.demo.datasets import write_caption_data, write_refexp_data

    write_refexp_data(Path("data/refexp"), {"train": 8, "val": 2, "test": 2})
    write_caption_data(Path("data"), {"train": 16, "val": 4}, sentences=200, examples=2)
    for word, colour in {"otter": (255, 106, 0), "umbra": (16, 16, 16)}.items():
        Path("words", word).mkdir(parents=True)
        for index in range(5):
            Image.new("RGB", (64, 64), (*colour[:2], colour[2] + 6 * index)).save(f"words/{word}/{index}.jpg")


def fill_cache():
    """With every box's crop, whichever of them training comes to ask for, and from the published networks too."""
    from deixis.beam_jobs.cached_siglip import CachedSiglip
    from deixis.formats.records import boxes_of, read_records
    from deixis.models.siglip.settings import SiglipSettings
    from deixis.pipeline.local_runner import LocalRunner
    from deixis.pipeline.recipe_files import load_recipe
    from deixis.pipeline.refexp_graph import scoring_graph
    from deixis.pipeline.run_inputs import RunInputs

    siglip = CachedSiglip(SiglipSettings(**SIGLIP))
    for record in read_records(sorted(Path("runs/pragmatic/artifacts/feature_gen").rglob("*.tfrecord"))):
        siglip.crops(record.photo, np.float32(boxes_of(record.photo)))
    graph = scoring_graph(load_recipe("refexp-small"), RunInputs((RELEASE.origin / "data/refexp",), RELEASE.origin))
    LocalRunner(RELEASE.origin / "dropped/published").run(graph.records)


def compile_pipelines():
    from deixis.pipeline.recipe_files import built_in_recipes

    lines = {name: f"{name} {DATA['mmi' if 'refexp' in name else 'dcc']}" for name in built_in_recipes()}
    lines["semi-supervised"] = f"refexp-small {REFEXP} --set semi_supervised.share=0.5"
    for name, settings in TUNED.items():
        lines[f"tune-{name}"] = f"recipes/{name}.yaml {DATA[name]} --init-from {old.MODELS[name]} {settings}"
    for name, line in lines.items():
        command(f"compile {line} --run-folder kubeflow/{name} --out pipelines/{name}.yaml")


def label():
    from deixis.formats.files import digest_of

    with mock.patch("deixis.beam_jobs.bulk.digest_of", wraps=digest_of) as naming:
        command(f"{old.LABEL} --out labelled")
    Path("shard_names.json").write_text(json.dumps([json.dumps(call.args) for call in naming.call_args_list]))


def rate():
    command(f"rate page {REFEXP} --model models/mmi --count 3 --out rating/page.html")
    page = json.loads(Path("rating/page.key.json").read_text())["page"]
    ratings = {"page": page, "rater": "made up", "saved_at": "2025-01-01T00:00:00Z", "choices": ["a", "equal", "b"]}
    Path("rating/ratings.json").write_text(json.dumps({"format_version": 1, **ratings}))


def pin_answers():
    signatures = {method: signatures_of(model) for method, model in old.MODELS.items()}
    answers = {"served": {}}
    with serving("runs/pragmatic", "runs/constrained", "models") as (address, _):
        for method, model in old.MODELS.items():
            with Client(address, Path(model).parent.name) as client:
                answers["served"][method] = {
                    name: plain(client.predict(name, old.request_for(each["inputs"])))
                    for name, each in signatures[method].items()
                }
    with mock.patch.dict(os.environ, PATH=""):  # METEOR needs Java, which not every machine has.
        answers["commands"] = {line: json.loads(command(f"{line} --json")) for line in JSON_COMMANDS}
    answers["teach"] = json.loads(command("teach words/umbra --model taught --out dropped/taught --json"))
    for name, content in {"answers": answers, "signatures": signatures}.items():
        RELEASE.pin(name, content)


def main():
    RELEASE.origin.mkdir()
    os.chdir(RELEASE.origin)
    os.environ["DEIXIS_CACHE"] = str(RELEASE.origin / "cache")
    write_data()
    write_networks()
    with_fixed_times()
    Path("recipes").mkdir()
    for name, recipe in RECIPES.items():
        Path(f"recipes/{name}.yaml").write_text(yaml.safe_dump(recipe))
        out = f"dropped/{name} --name {name} --push-to models" if name in ("mmi", "dcc") else f"runs/{name}"
        assert "Published" in command(f"run recipes/{name}.yaml {DATA[name]} --out {out}")
    fill_cache()
    with mock.patch.dict(os.environ, DEIXIS_CACHE=str(RELEASE.origin / "dropped/cache")):
        command("teach words/otter --model runs/pragmatic --model runs/constrained --out taught")
        label()
        rate()
        compile_pipelines()
        pin_answers()
    RELEASE.pack()
    shutil.rmtree(RELEASE.origin / "dropped")


if __name__ == "__main__":
    main()
