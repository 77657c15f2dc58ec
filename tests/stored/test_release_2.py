"""What users stored with release 2, which every later release must open."""

import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import deixis as api
from deixis.data.boxes import iou
from deixis.models.detectors.dense.detector import DenseDetector
from deixis.models.detectors.dense.encoder import DenseEncoder
from deixis.models.detectors.dense.settings import DenseSettings
from deixis.serving.export.card import TRAINED_WEIGHTS
from tests.app.ui.driving import ask, rows_of, served, sheets
from tests.end_to_end.commands import deixis_json
from tests.end_to_end.test_train import write_yolo
from tests.stored import release_2 as old
from tests.stored.compiled import assert_every_task_names_a_stage
from tests.stored.release_2 import MODELS, RELEASE
from tests.stored.releases import assert_holds, plain, serving, signatures_of, succeed, working_in

pytestmark = pytest.mark.xdist_group("release_2")

ANSWERS, SIGNATURES, SHEETS = map(RELEASE.pinned, ("answers", "signatures", "sheets"))
COMET = "words/comet/0.png", [(40, 20, 190, 190)]


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    return RELEASE.unpack(tmp_path_factory.mktemp("release-2"))


@pytest.fixture
def root(unpacked):
    """Shared, so a test may add to it but change nothing that another reads."""
    with working_in(unpacked):
        yield unpacked


@pytest.fixture
def own_root(tmp_path):
    with working_in(RELEASE.unpack(tmp_path / "release-2")) as root:
        yield root


@pytest.fixture
def _without_the_trial(monkeypatch):
    """Loading a new export as TF Serving would takes a minute, and other tests do it for each of these recipes."""
    monkeypatch.setattr("deixis.serving.export.validation._trial_faults", lambda model, is_quick: [])


def assert_same_signatures(model, kind):
    new = signatures_of(model)
    for name, signature in SIGNATURES[kind].items():
        assert new[name]["inputs"] == signature["inputs"], name
        assert new[name]["outputs"].keys() >= signature["outputs"].keys(), name


def classes_found(model):
    return [each.label for each in sorted(api.detect(old.PHOTO, model=model), key=lambda each: each.box.x)]


def files_named(name, folder):
    return list(Path(folder).rglob(name))


@pytest.mark.large
def test_old_models_are_served_with_their_old_answers(root, tmp_path):
    for kind, model in MODELS.items():
        shutil.copytree(model, tmp_path / kind / "1")
    with serving(tmp_path) as (address, _):
        for kind, answers in ANSWERS["served"].items():
            with api.Client(address, kind) as client:
                for signature, answer in answers.items():
                    inputs = old.request_for(SIGNATURES[kind][signature]["inputs"])
                    assert_holds(plain(client.predict(signature, inputs)), answer, where=f"{kind} {signature}")


@pytest.mark.large
@pytest.mark.parametrize("line", ANSWERS["commands"], ids=lambda line: f"{line.split()[0]} {line.split()[-1]}")
def test_a_command_prints_the_json_that_it_printed(root, line):
    expected = json.loads(RELEASE.moved(json.dumps(ANSWERS["commands"][line]), root))
    if line.startswith("locate") and "runs/sentences" in line:
        # Release 2 called a box that the open detector had added by one of the trained classes, which was wrong.
        expected[-1]["rivals"] = [{"box": each["box"]} for each in expected[-1]["rivals"]]
    assert_holds(deixis_json(*shlex.split(line)), expected)


@pytest.mark.parametrize("name", MODELS)
def test_every_task_of_a_compiled_pipeline_still_names_a_stage(root, name):
    assert_every_task_names_a_stage(name)


@pytest.mark.parametrize("data", SHEETS)
def test_a_review_opens_with_every_change(root, data):
    with served(data, "--model", "runs/classes") as address:
        assert_holds(sheets(address), SHEETS[data])
        assert not [note for note in ask(address, "start")[1]["notes"] if "you worked on" in note]


def test_an_old_review_is_exported_with_its_changes(root, tmp_path):
    ((name, sheet),) = [(name, each) for name, each in SHEETS["toys"].items() if each["status"] == "accepted"]
    with served("toys", "--model", "runs/classes") as address:
        assert ask(address, "export", to="table", out=str(tmp_path / "out"))[0] == 200
    (table,) = (tmp_path / "out").glob("*.csv")
    written = sorted([*(float(row[key]) for key in ("x", "y", "width", "height"))] for row in rows_of(table))
    assert written == [pytest.approx(box, abs=0.01) for box in sorted(each["box"] for each in sheet["boxes"].values())]
    assert {Path(row["image"]).name for row in rows_of(table)} == {Path(name).name}


@pytest.mark.parametrize(
    ("line", "folder", "table", "done"),
    [(old.LABEL, "labelled", "model-labelled.csv", "3 of 3"), (old.AUDIT, "audited", "audit.csv", "2 of 2")],
    ids=["label", "audit"],
)
def test_a_job_resumes_in_its_old_folder_and_keeps_what_was_edited(own_root, line, folder, table, done):
    before = rows_of(Path(folder, table))
    assert f"{done} photos were done" in succeed(f"{line} --out {folder}")
    assert rows_of(Path(folder, table)) == before


@pytest.mark.large
def test_old_taught_words_outlast_another(root):
    shutil.copytree("taught", "more")
    shutil.copytree("toys/images/train", "words/meadow")
    (taught,) = api.teach("words/meadow", out="more")
    assert Path(taught.model) == root / "more/composed/2"
    assert "comet" in api.describe(*COMET, model="more")[0].text


@pytest.mark.large
def test_an_old_detectors_weights_give_its_old_boxes_in_todays_head(root):
    served = api.detect(old.PHOTO, model=MODELS["classes"])
    detector = DenseDetector.load(Path(MODELS["classes"]) / TRAINED_WEIGHTS)
    encoder = DenseEncoder.pretrained(DenseSettings(weights="networks/dinov2"), detector.settings.grid)
    pixels = np.asarray(Image.open(old.PHOTO).convert("RGB"))
    boxes, class_probs, confidences = map(np.asarray, detector.detect(encoder.encode(pixels), pixels.shape[:2]))
    overlaps = iou([each.box for each in served], boxes)
    same = overlaps.argmax(1)
    assert (len(served), overlaps.max(1).min() > 0.9) == (len(old.SHELF), True)
    assert [detector.classes[each] for each in class_probs[same].argmax(1)] == [each.label for each in served]
    assert confidences[same] == pytest.approx([each.confidence for each in served], abs=0.05)


@pytest.mark.large
@pytest.mark.usefixtures("_without_the_trial")
def test_an_old_model_gains_a_class_and_keeps_those_that_the_new_photos_lack(root):
    write_yolo(Path("stars"), ["star", "white-block"], train=8, val=3)
    succeed(f"train stars --init-from runs/classes {old.TRAIN_OPTIONS} --set looks=false --out runs/stars")
    assert classes_found("runs/stars") == [label for label, _ in old.SHELF]
    assert_same_signatures("runs/stars/serving/refexp/1", "classes")
    assert files_named("memory.safetensors", "runs/stars/serving") == []


@pytest.mark.large
@pytest.mark.usefixtures("_without_the_trial")
def test_an_old_run_is_run_again_with_its_taught_word_and_without_the_crops_that_its_owner_deleted(own_root):
    published = Path("runs/sentences/serving/refexp")
    for crops in files_named("memory.safetensors", published):
        crops.unlink()
    # The new model must meet the old one at the gate, and needn't beat it.
    said = succeed(f"train sentences {old.SENTENCES_OPTIONS} --set gate.max_drop=1 --out runs/sentences")
    assert "damaged" not in said
    assert sorted(path.name for path in published.iterdir() if path.is_dir()) == ["1", "2", "3"]
    assert files_named("memory.safetensors", published) == []
    assert files_named("taught_examples.*", published / "3") == []
    assert_same_signatures(published / "3", "sentences")
    assert "comet" in succeed(f"teach --list --out {published.parent}")
    photo, boxes = COMET
    assert api.locate(photo, "the comet", [(240, 20, 70, 70), *boxes], model=published / "3")[0].box == boxes[0]
    assert "version 2" in succeed("rollback runs/sentences")
