"""One real run on drawn scenes, with the pretrained backbone and detector, and all that users do with it."""

import csv
import json
import shutil
import subprocess
import sys
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import deixis as api
from deixis.api.asking import model_for
from deixis.api.training import example_query
from deixis.data.reading.sources import read_grounding
from deixis.data.splitting.splits import Splitting
from deixis.data.stored.records import read_records
from deixis.demo.datasets import write_refexp_data
from deixis.models.refexp.mmi.grounder import MmiGrounder, RecordReader
from deixis.models.refexp.mmi.storage import TrainedSpeaker
from deixis.models.settings import SearchSettings
from deixis.serving.export.card import read_card
from deixis.serving.runtime.predictor import open_model
from deixis.serving.runtime.status import Code, ServingError
from tests.browser import chromium_page
from tests.end_to_end.commands import box_options, deixis, deixis_in_new_process, deixis_json, sets
from tests.serving.harness import assert_agreement, serve

pytestmark = [pytest.mark.large, pytest.mark.xdist_group("refexp")]

SETTINGS = {
    "speaker.embedding_size": 32,
    "speaker.hidden_size": 32,
    "speaker.dropout": 0,
    "training.batch_size": 16,
    "training.learning_rate": 0.02,
    "training.epochs": 2,
    "training.steps_per_epoch": 60,
    "detector.short_side": 128,
}
MARKUP = "<script>document.title='run'</script>"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("refexp") / "café [1]"
    data, out = folder / "data", folder / "my run"
    photo, scene = write_refexp_data(data, {"train": 24, "val": 3, "test": 3})
    (data / "images/0003.jpg").unlink()
    command = ["run", "refexp-small", "--data", data, "--out", out, *sets(SETTINGS)]
    code, stdout, stderr = deixis_in_new_process(*command)
    assert code == 0, stderr
    boxes = [toy.box for toy in scene.toys]
    return SimpleNamespace(
        data=data, out=out, photo=photo, scene=scene, boxes=boxes, command=command, stdout=stdout, stderr=stderr
    )


@pytest.fixture(scope="module")
def model(run):
    return model_for(run.out, "refexp", "locate")


def artifact(out, stage):
    return out / json.loads((out / "run.json").read_text())["artifacts"][stage]


def metrics(out):
    return json.loads((out / "metrics.json").read_text())


def test_the_run_learns_publishes_and_says_only_its_own_words(run):
    figures = metrics(run.out)
    scores = figures["scores"]["test"]["toys"]["true_boxes"]
    assert scores["human"]["precision_at_1"]["value"] > scores["chance"]["value"] + 0.25
    assert (figures["evaluation"]["photos_checked"], figures["evaluation"]["photos_differing"]) == (6, 0)
    assert [problem["kind"] for problem in figures["problems"]] == ["missing photos"]
    assert f"Published: {run.out / 'serving/refexp/1'}" in run.stdout
    assert [line for line in run.stderr.splitlines() if not line.startswith(("[", "  "))] == []
    card = read_card(run.out / "serving/refexp/1")
    assert (card["scores"], card["data"]) == (figures["scores"], figures["data"])
    assert card["licences"]["timm/resnet18.a1_in1k"] == "Apache-2.0"


def test_a_second_run_publishes_nothing_and_never_loads_tensorflow(run):
    script = "import sys; from deixis.cli import main; sys.exit(main() or 'tensorflow' in sys.modules)"
    result = subprocess.run([sys.executable, "-c", script, *map(str, run.command)], capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (0, run.stdout)
    assert [path.name for path in (run.out / "serving/refexp").glob("[0-9]*")] == ["1"]


def test_a_moved_run_and_its_data_are_not_trained_exported_or_published_again(run, tmp_path, capsys):
    moved = shutil.copytree(run.out.parent, tmp_path / "moved")
    result = api.run("refexp-small", data=moved / "data", out=moved / "my run", settings=SETTINGS)
    again = [line.split()[1] for line in capsys.readouterr().err.splitlines() if ": again" in line]
    assert (again, result.model) == (["resolver:", "pusher:", "reporter:"], moved / "my run/serving/refexp/1")
    assert result.metrics["scores"] == metrics(run.out)["scores"]
    assert result.metrics["problems"][0]["where"] == str(moved / "data/images/0003.jpg")
    assert example_query(result)[1].startswith(str(moved))


def test_the_export_in_a_new_process_answers_as_the_trained_model(run):
    trained = TrainedSpeaker.load(artifact(run.out, "trainer"))
    *_, record = read_records(sorted(artifact(run.out, "feature_gen").glob("test-*")))
    reader = RecordReader(MmiGrounder(trained.speaker, trained.words, SearchSettings()), record)
    boxes, (expected,) = reader.rank(["the red okapi on the left"], among_detected=False)
    code, out, err = deixis_in_new_process(
        "locate", record.photo.path, "The RED okapi, on the left!", *box_options(boxes), "--model", run.out, "--json"
    )
    assert (code, err) == (0, "The model does not know: okapi\n")
    scores = {tuple(each["box"]): each["score"] for each in json.loads(out)[0]["candidates"]}
    np.testing.assert_allclose([scores[box] for box in boxes], expected, atol=1e-4)
    described = api.describe(record.photo.path, boxes, model=run.out)
    assert [each.text for each in described] == reader.describe(range(len(boxes)))


def request(run, rows=1):
    return {
        "image_bytes": np.array([run.photo.read_bytes()] * rows, object),
        "texts": np.array([[b"left ball", b"the red kite"]] * rows, object),
        "boxes": np.float32([run.boxes[:3]] * rows),
        "num_boxes": np.int32([3] * rows),
        "num_targets": np.int32([2] * rows),
    }


def ask(model, signature, inputs):
    return model.predict(signature, {name: inputs[name] for name in model.signatures()[signature].inputs})


def test_padding_scores_nothing_and_rows_are_independent(run, model):
    plain, padded = request(run), request(run, rows=2)
    padded["boxes"] = np.pad(padded["boxes"], [(0, 0), (0, 2), (0, 0)], constant_values=np.nan)
    padded["texts"] = np.array([[b"left ball", b"", b"the red kite"]] * 2, object)
    padded["num_boxes"], padded["num_targets"] = np.int32([0, 3]), np.int32([0, 2])

    alone, scores = ask(model, "locate", plain)["scores"][0], ask(model, "locate", padded)["scores"]
    np.testing.assert_allclose(alone.sum(axis=1), 1, rtol=1e-5)
    expected = np.zeros((2, 3, 5))
    expected[1, ::2, :3] = alone
    np.testing.assert_allclose(scores, expected, atol=1e-5)

    alone, together = ask(model, "describe", plain), ask(model, "describe", padded)
    assert together["texts"].tolist() == [[b""] * 5, [*alone["texts"][0, :2], b"", b"", b""]]
    np.testing.assert_allclose(together["clarity"], [[0] * 5, [*alone["clarity"][0, :2], 0, 0, 0]], atol=1e-5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"image_bytes": np.array([b"not a photo"], object)}, "photo"),
        ({"num_boxes": np.int32([4])}, "num_boxes must be"),
        ({"num_boxes": np.int32([3, 3])}, "one row for each photo"),
        ({"boxes": np.ones((1, 3, 7), "float32")}, "shape"),
        ({"boxes": np.full((1, 3, 4), 0.2, "float32")}, "fractions"),
        ({"boxes": np.full((1, 3, 4), 900, "float32")}, "no area"),
        ({"boxes": np.full((1, 2001, 4), 9, "float32")}, "at most 2000 boxes"),
        ({"texts": np.array([[b"a" * 2000]], object)}, "at most 1000 bytes"),
    ],
)
def test_the_graph_refuses_a_bad_request(run, model, change, message):
    with pytest.raises(ServingError, match=message) as refusal:
        ask(model, "locate", request(run) | change)
    assert refusal.value.code == Code.INVALID_ARGUMENT


def test_boxes_come_from_the_detector_when_none_is_given(run, tmp_path):
    described = deixis_json("describe", run.photo, "--model", run.out, "--plot", tmp_path / "all.png")
    (location,) = deixis_json("locate", run.photo, "left ball", "--model", run.out, "--plot", tmp_path / "one.png")
    assert sorted(each["box"] for each in described) == sorted(each["box"] for each in location["candidates"]) != []
    assert (np.array(Image.open(tmp_path / "one.png").convert("RGB")) == (255, 32, 48)).all(axis=-1).any()
    (lone,) = api.describe(run.photo, [(0, 0, 20, 20)], model=run.out)
    assert lone.clarity < 1


def test_a_photo_with_no_detection_gets_an_empty_answer(run, model, tmp_path):
    Image.new("RGB", (200, 150), "grey").save(blank := tmp_path / "blank.png")
    assert api.describe(blank, model=run.out) == []
    assert api.locate(blank, "the ball", model=run.out)[0].box is None


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["?!"], "has no word in it"),
        (["ball", "--box", "1,2,3"], "1,2,3"),
        (["ball", "--box", "0.1,0.1,0.5,0.5"], "fraction"),
        (["ball", "--model", "nowhere"], "nowhere"),
    ],
)
def test_a_users_mistake_is_a_short_message_and_exit_code_2(run, arguments, message):
    code, out, err = deixis("locate", run.photo, "--model", run.out, *arguments)
    assert (code, out) == (2, "")
    assert message in err
    assert len(err.splitlines()) <= 2


def test_grpc_rest_and_in_process_agree_for_every_signature(run):
    model = model_for(run.out, "refexp", "locate")
    with serve(run.out) as server:
        for signature in ("locate", "describe", "detect", "find"):
            inputs = {name: request(run)[name] for name in model.signatures()[signature].inputs}
            assert_agreement(server, "refexp", model, signature, inputs)
        query = ["locate", run.photo, "left ball", *box_options(run.boxes), "--model"]
        assert deixis(*query, server.url()) == deixis(*query, run.out)
        with closing(open_model(server.url("refexp@1"), "describe")) as remote:
            assert "find" in remote.signatures()


def test_evaluate_gives_the_runs_figures_from_the_model_and_from_its_result_file(run, tmp_path):
    expected = metrics(run.out)["scores"]["test"]["toys"]
    for boxes in ("true", "detected"):
        common = ["evaluate", "--data", run.data, "--boxes", boxes]
        from_model = deixis_json(*common, "--model", run.out, "--write", tmp_path / "boxes.json")
        from_file = deixis_json(*common, "--results", tmp_path / "boxes.json")
        for figures in (from_model, from_file):
            assert figures["scores"]["toys"][f"{boxes}_boxes"]["human"] == expected[f"{boxes}_boxes"]["human"]


def test_generated_sentences_are_scored_and_put_before_raters(run, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")  # No Java.
    expected, results = metrics(run.out)["scores"]["test"]["toys"], tmp_path / "sentences.json"
    deixis_json("evaluate", "--data", run.data, "--model", run.out, "--sentences", "generated", "--write", results)
    scores = deixis_json("evaluate", "--data", run.data, "--results", results, "--model", run.out)["scores"]["toys"]
    assert scores["true_boxes"]["generated"] == expected["true_boxes"]["generated"]
    assert scores["text"]["cider"] == pytest.approx(expected["text"]["cider"])
    assert "METEOR" in scores["text"]["notes"][0]
    code, out, _ = deixis("rate", "page", "--data", run.data, "--results", results, "--out", tmp_path / "rate.html")
    assert (code, "rate.key.json" in out, (tmp_path / "rate.html").exists()) == (0, True, True)


@pytest.fixture(scope="module")
def refused(run, tmp_path_factory):
    """A fine-tuning on the user's own table, whose training phrases are on the wrong boxes."""
    folder = tmp_path_factory.mktemp("refused")
    shutil.copytree(run.out / "serving", folder / "served")
    with (folder / "mine.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["image", "x", "y", "width", "height", "text", "split"])
        for photo in read_grounding([run.data], Splitting()).photos:
            for region, opposite in zip(photo.regions, reversed(photo.regions), strict=True):
                right, wrong = region.sentences[-1].text, opposite.sentences[-1].text
                text = {"train": f"{wrong} okapi", "val": right, "test": f"{right} {MARKUP}"}[photo.split]
                table.writerow([photo.path, *region.box, text, photo.split])
    result = api.run(
        "refexp-small",
        data=folder / "mine.csv",
        out=folder / "run",
        init_from=run.out,
        push_to=folder / "served",
        settings={key: value for key, value in SETTINGS.items() if "detector" not in key}
        | {"detector": None, "training.epochs": 1, "gate.min_score": 0.99},
    )
    return SimpleNamespace(result=result, served=folder / "served/refexp")


def test_a_worse_model_is_refused_with_its_reasons_and_the_served_one_stays(refused):
    assert refused.result.model is None
    assert ["gate.min_score" in r or "below served version 1" in r for r in refused.result.refusals] == [True, True]
    assert [path.name for path in refused.served.glob("[0-9]*")] == ["1"]


def test_init_from_keeps_the_old_words_and_adds_the_new(run, refused):
    old, new = (TrainedSpeaker.load(artifact(out, "trainer")).words for out in (run.out, refused.result.folder))
    assert new == [*old, "okapi"]


def test_the_report_stands_alone_and_shows_users_text_as_text(refused):
    with chromium_page() as page:
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto((refused.result.folder / "report.html").as_uri())
        text = page.inner_text("body")
        assert (page.title(), MARKUP in text, "Not published" in text) == ("deixis report: refexp", True, True)
        assert page.locator("figure image").count() > 0
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True]
        assert len([url for url in requests if not url.startswith("data:")]) == 1
