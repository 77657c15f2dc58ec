"""A job of many calls keeps to the version that it began with, while a real server takes up another."""

import csv
import shutil
from contextlib import closing

import pytest

import deixis as api
from deixis.api.asking import model_with
from deixis.beam_jobs import labelling
from deixis.core.files import digest_of
from deixis.serving.runtime import protos
from deixis.serving.runtime.client import Client
from deixis.serving.runtime.predictor import ModelFacts
from deixis.serving.runtime.queries import PhotoQueries
from deixis.serving.runtime.versions import publish, roll_back
from deixis.serving.server import repository
from tests.app.colour_world import SLOTS, draw, phrase
from tests.end_to_end.commands import deixis
from tests.serving.harness import eventually, serve

pytestmark = [pytest.mark.large, pytest.mark.xdist_group("colour-world")]


@pytest.fixture(scope="module")
def root(colour_models, tmp_path_factory):
    folder = tmp_path_factory.mktemp("versions")
    publish(colour_models / "served/refexp/1", folder / "models/first")
    rows = [["image", "x", "y", "width", "height", "text", "split"]]
    for number in range(6):
        draw(folder / f"photos/{number}.png", "red", "blue", ("green", "white")[number % 2])
        rows += [
            [f"photos/{number}.png", *box, phrase(c), "val"] for box, c in zip(SLOTS, ["red", "blue"], strict=False)
        ]
    with (folder / "phrases.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return folder


@pytest.fixture(scope="module")
def server(root):
    with serve(root / "models") as running:
        yield running


class Served:
    """A model of its own on the server. `sound` hears the colours rightly, and `plain` takes red for blue."""

    def __init__(self, server, base, colour_models):
        self.base, self.url, self.client = base, server.url(base.name), Client(server.grpc_address, base.name)
        self.sound, self.plain = colour_models / "served/refexp/1", colour_models / "plain"
        publish(self.sound, base)
        eventually(lambda: f"Serving {base.name} 1" in server.log())

    def publish(self, model):
        version = publish(model, self.base)
        eventually(lambda: self.client.versions().get(version) == "AVAILABLE")

    def roll_back(self):
        roll_back(self.base)
        eventually(lambda: self.client.versions()[2] == "END")


@pytest.fixture
def served(server, root, colour_models, tmp_path, monkeypatch):
    monkeypatch.setattr(labelling, "PHOTOS_PER_SHARD", 2)
    monkeypatch.setattr(labelling, "PHOTOS_AT_ONCE", 1)
    model = Served(server, root / "models" / tmp_path.name, colour_models)
    with closing(model.client):
        yield model


def midway(monkeypatch, action):
    """Does `action` when the third photo is about to be asked about. Returns the photos that have been."""
    photos, start = [], PhotoQueries.__init__

    def counted(queries, model, content):
        photos.append(content)
        if len(photos) == 3:
            action()
        start(queries, model, content)

    monkeypatch.setattr(PhotoQueries, "__init__", counted)
    return photos


def verdicts_of_audit(root, out, model):
    return [row.verdict for row in api.audit(root / "phrases.csv", out, model=model).rows]


JOBS = {
    "label": lambda root, out, model: api.label(root / "photos", out, model=model).verdicts,
    "audit": verdicts_of_audit,
    "evaluate": lambda root, _, model: api.evaluate(root / "phrases.csv", model=model).figures,
    "batch": lambda root, _, model: api.locate(sorted(root.glob("photos/*")), "red", [SLOTS] * 6, model=model),
    "detect": lambda root, _, model: deixis("detect", root / "photos", "--model", model)[:2],
}


@pytest.mark.parametrize("job", JOBS)
def test_a_job_finishes_with_its_version_while_others_get_the_new_one(job, served, root, tmp_path, monkeypatch):
    expected = JOBS[job](root, tmp_path / "local", served.sound)
    midway(monkeypatch, lambda: served.publish(served.plain))
    assert JOBS[job](root, tmp_path / "served", served.url) == expected
    assert api.locate(root / "photos/0.png", "red", SLOTS, model=served.url)[0].box.x == SLOTS[1][0]


def test_a_job_whose_version_is_rolled_back_stops_and_starts_afresh(served, root, tmp_path, monkeypatch):
    served.publish(served.plain)
    asked = midway(monkeypatch, served.roll_back)
    with pytest.raises(api.DeixisError, match=r"no longer has version 2(.|\n)*start afresh"):
        verdicts_of_audit(root, tmp_path / "out", served.url)
    assert list((tmp_path / "out").glob(".audit-shards/*.answers.jsonl"))
    before = len(asked)
    assert verdicts_of_audit(root, tmp_path / "out", served.url) == ["fine"] * 12
    assert len(asked) - before == 6


def test_a_served_model_is_known_by_its_files_and_not_by_its_address(served):
    first = model_with("locate", served.url)
    assert (first.reference, first.identity) == (f"{served.url}@1", model_with("locate", served.sound).identity)
    assert first.identity != model_with("locate", served.plain).identity


def test_work_that_an_earlier_release_did_against_a_server_is_not_done_again(served, root, tmp_path, monkeypatch):
    with monkeypatch.context() as earlier:
        facts = ModelFacts(served.url, digest_of(served.url, [1]), served.client.signatures())
        earlier.setattr("deixis.api.auditing.model_with", lambda *_: facts)
        expected = verdicts_of_audit(root, tmp_path / "out", served.url)
    asked = midway(monkeypatch, lambda: None)
    assert verdicts_of_audit(root, tmp_path / "out", served.url) == expected
    assert asked == []


def test_a_replaced_version_is_unloaded_once_no_job_has_called_for_a_while(colour_models, tmp_path, monkeypatch):
    shutil.copytree(colour_models / "plain", tmp_path / "refexp/1")
    models, config = repository.Repository(), repository.config_for_folders([tmp_path])
    models.start(config)
    models.hold(first := protos.ModelSpec(name="refexp", version={"value": 1}))
    publish(colour_models / "plain", tmp_path / "refexp")
    models.update(config)
    assert models.states("refexp")[1][0] == "AVAILABLE"
    monkeypatch.setattr(repository, "HOLD_SECONDS", 0)
    models.hold(first)
    models.update(config)
    assert models.states("refexp")[1][0] == "END"


def test_detected_boxes_keep_their_ids_and_none_clash():
    assert [labelling.detected_id(3, index) for index in (0, 255)] == [768, 1_023]
    ids = [labelling.detected_id(photo, index) for photo in (1, 2, 3, 10**9) for index in range(2_000)]
    assert len(set(ids)) == len(ids)
    assert max(ids) < 10**15
