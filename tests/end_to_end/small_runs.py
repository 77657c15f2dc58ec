"""A small run of each family by the local runner, which interrupted runs and the other engines must match."""

import json
from types import SimpleNamespace

import pytest

from deixis.demo.datasets import write_caption_data, write_refexp_data
from tests.end_to_end.commands import deixis, sets
from tests.models.tiny_siglip import tiny_siglip

TRAINING = "{epochs: 3, steps_per_epoch: 20, batch_size: 8, learning_rate: 0.02}"


def outcome(out):
    """All that a run decides, without its paths."""
    metrics = json.loads((out / "metrics.json").read_text())
    return {name: metrics[name] for name in ("scores", "training", "data")} | {"version": metrics["release"]["version"]}


def _run(folder, arguments):
    code, _, err = deixis("run", *arguments, "--out", folder / "run")
    assert code == 0, err
    assert outcome(folder / "run")["version"] == 1
    return SimpleNamespace(arguments=list(map(str, arguments)), folder=folder, out=folder / "run")


@pytest.fixture(scope="session")
def refexp(tmp_path_factory):
    folder = tmp_path_factory.mktemp("refexp")
    write_refexp_data(folder / "data", {"train": 6, "val": 2, "test": 2})
    settings = {"detector": "null", "vocabulary.min_count": 1, "training": TRAINING}
    settings |= {"speaker": "{embedding_size: 16, hidden_size: 16}"}
    return _run(folder, ["refexp-small", "--data", folder / "data", *sets(settings)])


@pytest.fixture(scope="session")
def caption(tmp_path_factory):
    folder = tmp_path_factory.mktemp("caption")
    write_caption_data(folder / "data", {"train": 24, "val": 3}, sentences=200, examples=0)
    settings = {"backbone.weights": tiny_siglip(folder / "siglip"), "meteor": "false"}
    settings |= {"decoder.width": 16, "decoder.training": TRAINING}
    data = ["--data", folder / "data/captions", "--text", folder / "data/text.txt"]
    return _run(folder, ["caption", *data, *sets(settings)])
