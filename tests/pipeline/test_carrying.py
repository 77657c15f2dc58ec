"""Features reach later stages through the run's folder, where each stage has a cache of its own."""

import shutil

import numpy as np
import pytest

from deixis.components.artifacts import Report
from deixis.components.stage import Stage
from deixis.core.storage import files_below
from deixis.data.stored.cache import PhotoCache
from deixis.models.detectors.dense import cached
from deixis.models.detectors.dense.encoder import view_pixels
from deixis.pipeline import local_runner
from deixis.pipeline.graph import RunInputs, in_order
from deixis.pipeline.local_runner import RESULTS, LocalRunner, run_in_folder
from deixis.pipeline.recipe_files import load_recipe, training_graph
from tests.end_to_end.test_train import OLD, write_yolo
from tests.models.tiny_dinov2 import tiny_dinov2

encoded = []


class Encode(Stage[Report]):
    produces = Report
    photo: str = "ab12"
    after: Stage[Report] | None = None

    def run(self, context, output):
        cache = PhotoCache.of("toy")
        if not cache.get(self.photo):
            encoded.append(self.name)
            cache.put(self.photo, {"features": np.ones(3)})
        for name in RESULTS:
            (output.path / name).write_text(self.photo)


@pytest.fixture
def on_new_machines(tmp_path, monkeypatch):
    """Runs each stage alone, as Kubeflow does, with an empty cache that is lost afterwards."""
    monkeypatch.setattr(local_runner, "code_version", lambda *_: "")
    monkeypatch.setenv("DEIXIS_CACHE", str(tmp_path / "cache"))
    encoded.clear()

    def run(last, folder):
        keys, digests = {}, {}
        for stage in in_order(last):
            (runner := LocalRunner(folder)).run_alone(stage, dict(keys), digests)
            keys[stage.name], digests[stage.name] = runner.made[stage.name].key, runner.made[stage.name].digest
            shutil.rmtree(tmp_path / "cache", ignore_errors=True)

    return run


def carried(run):
    return [name for name in files_below(run) if name.endswith(".npz")]


@pytest.mark.parametrize("is_in_bucket", [False, True])
def test_a_photo_is_encoded_once_and_carried_once(on_new_machines, tmp_path, bucket, is_in_bucket):
    run = bucket if is_in_bucket else tmp_path / "run"
    on_new_machines(Encode(role="c", after=Encode(role="b", photo="cd34", after=Encode(role="a"))), run)
    assert encoded == ["encode.a", "encode.b"]
    assert len(carried(run)) == 2


def test_on_one_machine_features_are_linked_and_a_finished_run_keeps_none(on_new_machines, tmp_path):
    LocalRunner(tmp_path / "run").run(Encode())
    (name,), (cached,) = carried(tmp_path / "run"), (tmp_path / "cache").rglob("*.npz")
    assert (tmp_path / "run" / name).samefile(cached)
    run_in_folder(Encode(), tmp_path / "run", "", ())
    assert carried(tmp_path / "run") == []


def test_carried_features_are_pruned_with_their_artifact(on_new_machines, tmp_path):
    on_new_machines(Encode(), tmp_path / "run")
    for photo, left in (("cd34", 1), ("ef56", 1), ("ab78", 0)):
        run_in_folder(Encode(photo=photo), tmp_path / "run", "", ())
        assert len(carried(tmp_path / "run")) == left


@pytest.mark.large
def test_train_encodes_each_view_once(on_new_machines, tmp_path, monkeypatch):
    monkeypatch.setattr(cached, "view_pixels", lambda *given: encoded.append(given[1]) or view_pixels(*given))
    settings = {"weights": str(tiny_dinov2(tmp_path / "dinov2")), "grid": 8, "views": 1, "steps": 1}
    recipe = load_recipe("refexp-classes", {"detector": settings, "stock_detector": None})
    data = write_yolo(tmp_path / "toys", OLD, train=3, val=1, test=1)
    on_new_machines(training_graph(recipe, RunInputs((data,), tmp_path)).scores.records, tmp_path / "run")
    assert len(encoded) == 3 * 2 + 2
