"""`deixis train` on a YOLO folder of drawn toys, with a tiny random DINOv2. It sees colours, so each class has one."""

import csv
import json
import random
import shutil
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
from PIL import Image, ImageDraw

import deixis as api
from deixis.api import images
from deixis.api.defaults import shipped_model
from deixis.components.artifacts import Examples
from deixis.data.boxes import iou
from deixis.demo.datasets import write_caption_data
from deixis.demo.scenes import HEIGHT, WIDTH, Toy, ToyScene, arrange, paint
from deixis.models.detectors.dense.settings import DINOV2, DINOV2_BASE
from deixis.pipeline.graph import in_order
from deixis.pipeline.local_runner import LocalRunner
from deixis.serving.export.card import read_card
from deixis.serving.export.held_out import new_to, trained_on
from deixis.serving.export.trial import try_model
from deixis.serving.runtime.predictor import open_model
from deixis.serving.runtime.queries import PhotoQueries
from deixis.serving.runtime.status import Code, ServingError
from tests.end_to_end.broken_exports import verdicts_by_fault
from tests.end_to_end.commands import box_options, deixis, deixis_json, sets
from tests.end_to_end.published import files_with_traces
from tests.models.tiny_dinov2 import tiny_dinov2
from tests.models.tiny_owl import tiny_owl
from tests.models.tiny_siglip import tiny_siglip

pytestmark = [pytest.mark.large, pytest.mark.xdist_group("train")]

TOYS = {"RB": ("ball", "red"), "Kites": ("kite", "blue"), "white-block": ("block", "white"), "star": ("star", "purple")}
OLD = ["RB", "Kites", "white-block"]
SHELF = [("RB", (20, 60, 44, 44)), ("Kites", (85, 120, 60, 60)), ("RB", (160, 40, 70, 70)), ("RB", (250, 140, 50, 50))]


def draw(path, labelled):
    path.parent.mkdir(parents=True, exist_ok=True)
    paint(ToyScene("grass", tuple(Toy(*TOYS[label], api.Box(*box)) for label, box in labelled))).save(path)
    return path


def scenes(labels, counts):
    chance = random.Random(str(labels))
    for split, count in counts.items():
        for number in range(count):
            shown = chance.choices(labels, k=chance.randint(4, 5))
            yield (
                split,
                f"{split}{number}",
                list(zip(shown, (toy.box for toy in arrange(shown, chance).toys), strict=True)),
            )


def write_yolo(folder, labels, **counts):
    for split, name, labelled in scenes(labels, counts):
        draw(folder / "images" / split / f"{name}.png", labelled)
        rows = [
            [labels.index(label), (x + w / 2) / WIDTH, (y + h / 2) / HEIGHT, w / WIDTH, h / HEIGHT]
            for label, (x, y, w, h) in labelled
        ]
        (folder / "labels" / split).mkdir(parents=True, exist_ok=True)
        np.savetxt(folder / "labels" / split / f"{name}.txt", rows, "%g")
    (folder / "data.yaml").write_text(json.dumps({split: f"images/{split}" for split in counts} | {"names": labels}))
    return folder


def train(*arguments, **settings):
    with mock.patch("deixis.serving.export.validation._trial_faults", try_model):
        code, out, err = deixis("train", *arguments, *sets(settings))
    assert code == 0, err
    return out, err


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("train")
    data = write_yolo(folder / "my toys", OLD, train=24, val=6, test=6)
    (names := folder / "names.yaml").write_text("rb: [red ball, ball]")
    settings = {"detector.weights": tiny_dinov2(folder / "dinov2"), "stock_detector": "null", "looks": False}
    settings |= {"detector.grid": 16, "detector.views": 1, "detector.steps": 300}
    arguments = [data, "--out", folder / "run", "--names", names]
    out, err = train(*arguments, **settings)
    photo = draw(folder / "shelf.png", SHELF)
    return SimpleNamespace(**locals(), model=folder / "run")


def test_it_says_what_it_read_how_long_it_takes_how_good_it_is_and_what_to_try(run):
    assert "YOLO: 36 photos (24 in train, 6 in val, 6 in test)" in run.err
    assert ("| white-block |" in run.err, "This should take about" in run.err) == (True, True)
    assert ("Phrases made from the boxes, located from the photo alone" in run.out, "Warning" in run.out) == (
        True,
        False,
    )
    assert "deixis serve" in run.out.splitlines()[-1]
    scores = json.loads((run.model / "metrics.json").read_text())["scores"]["test"]
    assert min(scores["detection"]["ap50"], scores["detection"]["naming"]) > 0.9
    assert scores["made from boxes"]["detected_boxes"]["human"]["precision_at_1"]["value"] > 0.7
    assert "Confusions on test" in (run.model / "report.html").read_text()


def test_detect_gives_the_users_classes_and_skips_a_bad_photo(run, tmp_path):
    (tmp_path / "bad.jpg").write_text("not a photo")
    code, out, err = deixis("detect", run.photo, tmp_path, "--model", run.model, "--json", "--plot", tmp_path / "a.png")
    assert (code, "bad.jpg" in err, "1 of 2 files" in err) == (2, True, True)
    found = sorted(json.loads(out), key=lambda each: each["box"][0])
    assert [each["label"] for each in found] == [label for label, _ in SHELF]
    assert iou([each["box"] for each in found], [box for _, box in SHELF]).diagonal().min() > 0.5
    assert Image.open(tmp_path / "a.png").width > WIDTH


def test_a_second_phrase_about_a_folder_needs_neither_the_networks_nor_the_photos(run, monkeypatch):
    folder, reads, read = run.data / "images/test", [], images.read_photo
    first = api.detect(folder, model=run.model)
    alone = [api.locate(each.path, ["the leftmost ball", "the blue kites"], model=run.model) for each in first]
    monkeypatch.setattr(images, "read_photo", lambda path: reads.append(path) or read(path))
    # Colours need each photo's pixels once.
    for number, (phrase, photos_read) in enumerate([("the leftmost ball", 0), *[("the blue kites", 6)] * 2]):
        survey = api.locate(folder, phrase, model=run.model)
        assert [replace(each[0], rivals=()) for each in survey] == [
            replace(a[min(number, 1)], rivals=()) for a in alone
        ]
        assert len(reads) == photos_read


def test_what_one_caller_says_was_seen_reaches_nobody_else(run):
    shelf, other = run.photo.read_bytes(), (run.data / "images/test/test0.png").read_bytes()

    def search(content, kept=(b"", b"")):
        inputs = {"image_bytes": [content], "texts": [[b"balls"]], "kept": [list(kept)]}
        return model.predict("search", {name: np.array(value, object) for name, value in inputs.items()})

    with closing(open_model(run.model, "search")) as model:
        true, kept = search(shelf)["boxes"], search(other)["kept"][0]
        assert not np.array_equal(search(shelf, kept)["boxes"], true)
        np.testing.assert_array_equal(search(shelf)["boxes"], true)
        for content, wrong in ((b"", (b"", b"")), (shelf, (b"junk", b""))):
            with pytest.raises(ServingError) as refusal:
                search(content, wrong)
            assert refusal.value.code == Code.INVALID_ARGUMENT


def test_thresholds_come_from_the_held_out_photos_and_the_report_shows_them(run):
    code, out, err = deixis("detect", run.photo, "--model", run.model, "--recall", "0.8")
    assert (code, "Thresholds for a recall of 80%" in err, "| white-block |" in err) == (0, True, True)
    assert 0 < len(out.splitlines()) <= len(api.detect(run.photo, model=run.model, min_confidence=0))
    report = (run.model / "report.html").read_text()
    assert (report.count('alt="Precision and recall"'), ">test0.png<" in report) == (len(OLD), True)


def test_models_are_set_side_by_side_on_the_same_photos(run):
    version = run.model / "serving/refexp/1"
    compared = api.evaluate(run.data, model=[run.model, version])
    assert compared.figures["differences"][str(version)]["AP50"] == {"value": 0, "low": 0, "high": 0}
    assert "| AP50: Kites " in str(compared)


WITHOUT_TENSORFLOW = """
import json, sys
sys.modules.update(tensorflow=None, keras=None, deixis=None)
import numpy, onnxruntime
from PIL import Image
session = onnxruntime.InferenceSession(sys.argv[1])
names = json.loads(session.get_modelmeta().custom_metadata_map["names"])
for path in sys.argv[2:]:
    boxes, ids, confidences = session.run(None, {"pixels": numpy.asarray(Image.open(path).convert("RGB"))})
    print(json.dumps([boxes.tolist(), [names[each] for each in ids], confidences.tolist()]))
"""


def test_an_onnx_file_detects_the_same_without_tensorflow(run, tmp_path):
    assert deixis("export", run.model, "--to", "onnx", "--out", tmp_path / "toys.onnx")[0] == 0
    Image.open(run.photo).resize((5 * WIDTH, 4 * HEIGHT)).save(large := tmp_path / "large.png")
    Image.new("RGB", (1, 1)).save(dot := tmp_path / "dot.png")
    command = [sys.executable, "-c", WITHOUT_TENSORFLOW, tmp_path / "toys.onnx", *(photos := [run.photo, large, dot])]
    for photo, line in zip(photos, subprocess.check_output(command).splitlines(), strict=True):
        sure = [each for each in zip(*json.loads(line), strict=True) if each[2] > 0.4]
        expected = api.detect(photo, model=run.model)
        assert len(sure) == len(expected) >= 4 * (photo != dot)
        for box, label, confidence in sure:
            twin = max(expected, key=lambda each, box=box: iou(each.box, box)[0, 0])
            assert (iou(twin.box, box)[0, 0] > 0.97, label) == (True, twin.label)
            assert confidence == pytest.approx(twin.confidence, abs=0.02)


@pytest.mark.parametrize("boxes", [None, [box for _, box in SHELF]], ids=["found", "given"])
def test_classes_are_words(run, boxes):
    meant = {
        "the kite": 1,
        "the leftmost red ball": 0,
        "largest ball": 2,
        "the second ball from the right": 2,
        "the last rb": 3,
    }
    *found, absent, unknown, plural, vague = api.locate(
        run.photo, [*meant, "the white block", "the dog", "all the balls", "the ball"], boxes, model=run.model
    )
    assert iou([each.box for each in found], [box for _, box in SHELF]).argmax(axis=1).tolist() == list(meant.values())
    assert (absent.verdict, absent.match < 0.2, absent.boxes) == ("not_here", True, ())
    assert (unknown.verdict, unknown.unknown_words) == ("not_understood", ("dog",))
    assert (plural.verdict, len(plural.boxes)) == ("found", 3)
    assert (vague.verdict, len(vague.rivals)) == ("ambiguous", 3)


def test_describe_names_the_class_and_its_phrases_lead_back(run):
    described = deixis_json("describe", run.photo, "--model", run.model, *box_options(box for _, box in SHELF))
    texts = [each["text"] for each in described]
    assert (texts[1], ["red ball" in text for text in texts]) == ("the kite", [True, False, True, True])
    located = api.locate(run.photo, texts, [box for _, box in SHELF], model=run.model)
    assert [each.box for each in located] == [box for _, box in SHELF]


def test_a_small_model_judges_colours_reports_other_looks_and_captions_plainly(run):
    blue, green, striped = api.locate(
        run.photo, ["the blue kite", "the green kite", "the striped kite"], model=run.model
    )
    assert [blue.verdict, green.verdict, striped.verdict] == ["found", "not_here", "not_understood"]
    assert api.caption(run.photo, model=run.model)[0].text == "three red balls and a kite"


def test_a_photo_of_nothing_gets_nothing(run, tmp_path):
    empty = draw(tmp_path / "empty.png", [])
    assert api.describe(empty, model=run.model) == []
    assert api.locate(empty, "the kite", model=run.model)[0].verdict == "not_here"


def test_evaluate_gives_the_runs_figures_from_the_export(run):
    scores = deixis_json("evaluate", "--data", run.data, "--model", run.model)["scores"]
    stored = json.loads((run.model / "metrics.json").read_text())["scores"]["test"]
    for figure in ("ap50", "ap", "naming"):
        assert scores["detection"][figure] == pytest.approx(stored["detection"][figure], abs=0.02)


def test_the_export_loads_with_the_graph_optimiser_as_in_tf_serving(run):
    assert try_model(run.model / "serving/refexp/1") == []


def test_a_second_run_redoes_nothing(run):
    _, err = train(*run.arguments, **run.settings)
    redone = [line.split()[1].rstrip(":") for line in err.splitlines() if "again, since" in line]
    assert (redone, "detector_trainer: up to date" in err) == (["resolver"], True), "only what was published is new"


def test_the_gate_refuses_broken_exports(run, tmp_path):
    stopped = mock.patch("deixis.api.running.run_in_folder", side_effect=KeyboardInterrupt)
    with stopped as started, pytest.raises(KeyboardInterrupt):
        api.train(run.data, out=run.model, names=run.names, settings=run.settings | {"stock_detector": None})
    gate = started.call_args.args[0].blessing
    (runner := LocalRunner(run.model)).run(gate)
    verdicts = verdicts_by_fault(gate, runner.artifact, tmp_path)
    sound = verdicts.pop(None)
    assert (sound["refusals"], sound["photos_checked"]) == ([], 10)
    for fault, verdict in verdicts.items():
        assert "answers unlike the trained model" in "".join(verdict["refusals"]), fault
    assert "Given the bytes of 10 photos" in (run.model / "report.html").read_text()


def test_the_crops_of_training_photos_are_in_the_run_and_not_in_the_published_model(run):
    photos = list(run.data.rglob("*.png"))
    assert files_with_traces(run.model / "serving", photos, run.model) == []
    assert files_with_traces(run.model / "private", photos, run.model) == ["memory.safetensors"]


def test_a_model_away_from_its_run_is_trained_further_only_if_no_class_would_be_forgotten(run, tmp_path):
    copy = shutil.copytree(run.model / "serving/refexp/1", tmp_path / "deployed/models/refexp/1")
    data = write_yolo(tmp_path / "more", ["star", "white-block"], train=4, val=2)
    code, _, err = deixis("train", data, "--out", tmp_path / "run", "--init-from", copy, *sets(run.settings))
    assert code == 2
    assert "No new training photo has a box of Kites, RB, which would be forgotten" in err

    stopped = mock.patch("deixis.components.refexp.classes.ViewGen.run", side_effect=api.DeixisError("far enough"))
    with stopped:
        _, _, err = deixis("train", run.data, "--out", tmp_path / "run", "--init-from", copy, *sets(run.settings))
    assert "from the new photos alone" in err
    assert "far enough" in err


def test_a_photo_of_too_many_boxes_is_refused_and_one_at_the_limit_is_read_whole(run, tmp_path):
    data = write_yolo(tmp_path / "crowd", ["RB"], train=2, val=1)
    rows = [[0, (number % 50 + 0.5) / 50, (number // 50 + 0.5) / 41, 0.015, 0.02] for number in range(2_001)]
    stopped = mock.patch("deixis.api.training.run", side_effect=api.DeixisError("far enough"))
    for count, said in ((2_001, "train0.png has 2,001 boxes, and this recipe takes 2,000"), (2_000, "far enough")):
        np.savetxt(data / "labels/train/train0.txt", rows[:count], "%g")
        with stopped, pytest.raises(api.DeixisError, match=said):
            api.train(data, out=tmp_path / "run")
    (examples,) = (tmp_path / "run/artifacts/example_gen").glob("????????????????")
    assert max(len(photo.regions) for photo in Examples(examples).photos()) == 2_000


@pytest.fixture(scope="module")
def with_looks(run, tmp_path_factory):
    """An earlier run that gained a class, and the real SigLIP and OWL-ViT."""
    tmp_path = tmp_path_factory.mktemp("looks")
    data = write_yolo(tmp_path / "more", ["star", "white-block"], train=12, val=4)
    moved = shutil.copytree(run.model, tmp_path / "moved", ignore=shutil.ignore_patterns("artifacts"))
    train(data, "--out", tmp_path / "run", "--init-from", moved, **run.settings | {"looks": True})
    return tmp_path / "run"


def test_an_earlier_run_gains_a_class_and_keeps_its_own_and_their_names(with_looks, tmp_path):
    assert list(read_card(with_looks / "serving/refexp/1")["classes"]) == ["Kites", "RB", "white-block", "star"]
    photo = draw(tmp_path / "both.png", [*SHELF[:3], ("star", SHELF[3][1])])
    located = api.locate(photo, ["the leftmost red ball", "the kite", "the star"], model=with_looks)
    assert iou([each.box for each in located], [box for _, box in SHELF]).argmax(axis=1).tolist() == [0, 1, 3]


def test_a_model_of_boxes_judges_looks_and_seeks_things_that_are_no_class(with_looks, tmp_path):
    photo = Image.open(draw(tmp_path / "photo.png", [("white-block", (left, 60, 90, 90)) for left in (30, 180)]))
    for left in range(185, 265, 16):
        ImageDraw.Draw(photo).rectangle((left, 62, left + 7, 148), "black")
    phrases = [
        "the striped block",
        "the block that is not striped",
        "the stolen block",
        "the block next to the giraffe",
    ]
    striped, plain, stolen, absent = api.locate(photo, phrases, [(30, 60, 90, 90), (180, 60, 90, 90)], model=with_looks)
    assert [striped.candidates[0].box.x, plain.candidates[0].box.x] == [180, 30]
    assert striped.verdict == "found"
    assert stolen.unknown_words == ("stolen",)
    assert (absent.verdict, absent.reading) == ("not_here", "the white block that is next to a giraffe")


def test_a_model_of_boxes_can_be_taught_and_its_versions_share_their_weights(run, with_looks, tmp_path):
    for number in range(5):
        draw(tmp_path / f"comet/{number}.png", [("star", (40 + 9 * number, 20, 190, 190))])
    [taught] = api.teach(tmp_path / "comet", out=with_looks / "serving", models=with_looks)
    photo = draw(tmp_path / "star.png", [("star", (60, 30, 170, 170))])
    assert api.locate(photo, "the comet", [(60, 30, 170, 170)], model=taught.model)[0].verdict == "found"
    assert api.locate(run.photo, "the comet", model=taught.model)[0].verdict == "not_here"
    files = [file.stat() for file in (with_looks / "serving").glob("refexp/*/variables/*")]
    assert sum({each.st_ino: each.st_size for each in files}.values()) < 0.51 * sum(each.st_size for each in files)


def test_a_zip_of_ten_photos_of_one_class_with_no_splits_is_enough(run, tmp_path):
    data = write_yolo(tmp_path / "balls", ["RB"], all=10)
    (data / "data.yaml").write_text("names: {0: ball}")
    archive = shutil.make_archive(data, "zip", data)
    settings = {key: value for key, value in run.settings.items() if key != "looks"} | {"detector.steps": 150}
    result = api.train(archive, out=tmp_path / "run", minutes=1, settings=settings | {"stock_detector": None})
    scores = result.metrics["scores"]["test"]["detection"]
    assert (result.warnings, scores["ap50"] > 0.8, read_card(result.model)["recipe"]["looks"]) == ([], True, False)

    # All ten photos reach the published model, and every score is of the detector that knew only six.
    record = trained_on(result.model)
    assert (len(record.before_scoring), len(record.after_scoring)) == (6, 4)
    assert not list(result.model.rglob("trained_on.json"))
    assert "held out for the scores" in str(result.summary)
    again = api.evaluate(archive, model=result.model).figures["scores"]["detection"]
    assert again["photos"] == scores["photos"] == {"scored": 2, "before_scoring": 0, "after_scoring": 2}
    assert again["ap"] == pytest.approx(scores["ap"], abs=1e-3)
    photo = next(Examples(next((tmp_path / "run/artifacts/example_gen").glob("*/summary.json")).parent).photos("test"))
    with new_to(result.model, [photo]) as scored:
        before, after = (api.detect(photo.path, model=each)[0].confidence for each in (scored, result.model))
    assert abs(before - after) > 1e-4

    balls = [each for each in SHELF if each[0] == "RB"]
    [found] = api.locate(draw(tmp_path / "balls.png", balls), "the largest ball", model=result.model)
    assert iou(found.box, [box for _, box in balls]).argmax() == 1


def test_a_fast_model_finds_things_and_stays_fast_when_it_is_trained_further(run, tmp_path, monkeypatch):
    settings = {key: run.settings[key] for key in ("detector.weights", "detector.views", "detector.steps")}
    result = api.train(run.data, out=tmp_path / "run", fast=True, minutes=1, settings=settings)
    recipe = read_card(result.model)["recipe"]
    assert (recipe["looks"], recipe["stock_detector"], recipe["detector"]["depth"]) == (False, None, 0.75)
    assert "were scored on 5 of the 6 photos" in str(result.summary)
    found = [each.box for each in api.detect(run.photo, model=result.model)]
    assert iou([box for _, box in SHELF], found).max(axis=1).min() > 0.6

    monkeypatch.setattr("deixis.api.training.run", lambda recipe, **given: given["settings"])
    keys = api.train(run.data, out=tmp_path / "further", init_from=result.model)
    assert (keys["looks"], keys["detector.depth"]) == (False, 0.75)
    with pytest.raises(api.DeixisError, match="not trained with --fast"):
        api.train(run.data, out=tmp_path / "faster", init_from=run.model, fast=True)


def test_with_an_hour_the_larger_backbone_is_trained_exported_and_kept(run, tmp_path):
    settings = {key: value for key, value in run.settings.items() if key != "detector.weights"}
    settings |= {"detector.grid": 10, "detector.views": 0, "detector.steps": 100, "stock_detector": None}
    result = api.train(run.data, out=tmp_path / "run", minutes=60, settings=settings)
    licences = read_card(result.model)["licences"]
    assert (licences[DINOV2_BASE], DINOV2 in licences) == ("Apache-2.0", False)
    found = [each.box for each in api.detect(run.photo, model=result.model)]
    assert iou([box for _, box in SHELF], found).max(axis=1).min() > 0.6

    stopped = mock.patch("deixis.api.running.run_in_folder", side_effect=KeyboardInterrupt)
    with stopped as started, pytest.raises(KeyboardInterrupt):
        api.train(run.data, out=tmp_path / "further", init_from=tmp_path / "run", settings=settings)
    (planner,) = (stage for stage in in_order(started.call_args.args[0]) if stage.name == "detector_planner")
    assert LocalRunner(tmp_path / "further").run(planner).summary["backbone"] == DINOV2_BASE


def test_captions_train_the_default_captioner_further(tmp_path):
    write_caption_data(tmp_path, {"train": 4, "val": 2, "test": 1}, sentences=0, examples=1)
    stopped = mock.patch("deixis.api.running.run_in_folder", side_effect=KeyboardInterrupt)
    with stopped as started, pytest.raises(KeyboardInterrupt):
        api.train(tmp_path / "captions", out=tmp_path / "run")
    stages = {stage.name: stage for stage in in_order(started.call_args.args[0])}
    assert (stages["importer"].model, "decoder_trainer" in stages) == (shipped_model("caption"), True)


def test_sentences_teach_words_that_no_class_has_and_a_poor_detector_is_announced(run, tmp_path):
    rows = [["image", "x", "y", "width", "height", "text", "category", "split"]]
    for split, name, labelled in scenes(OLD, {"train": 24, "val": 6}):
        draw(tmp_path / f"{name}.png", labelled)
        texts = ["the westernmost toy", *[""] * (len(labelled) - 2), "the easternmost toy"]
        rows += [[f"{name}.png", *box, text, label, split] for text, (label, box) in zip(texts, labelled, strict=True)]
    with (tmp_path / "toys.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    settings = run.settings | {
        "looks": True,
        "detector.steps": 1,
        "sentences.backbone.weights": tiny_siglip(tmp_path / "siglip"),
    }
    settings |= {"sentences.listener": "{members: 2, width: 16, rounds: 1}", "sentences.speaker.width": 8}
    settings |= {"sentences.listener_training": "{epochs: 1, steps_per_epoch: 150, learning_rate: 0.01}"}
    settings |= {
        "sentences.composition.open_detector": json.dumps({"weights": str(tiny_owl(tmp_path / "owl")), "side": 128})
    }
    settings |= {"sentences.speaker_training.epochs": 1, "sentences.choice.beam_width": 2}
    out, _ = train(tmp_path / "toys.csv", "--out", tmp_path / "run", **settings)

    assert ("Warning: The detector finds only" in out, "Box more photos" in out, "Published" in out) == (
        True,
        True,
        True,
    )
    assert "finds only" in (tmp_path / "run/report.html").read_text()
    boxes = [box for _, box in SHELF]
    located = api.locate(run.photo, ["the westernmost toy", "the easternmost toy"], boxes, model=tmp_path / "run")
    assert [(each.box, each.unknown_words) for each in located] == [(boxes[0], ()), (boxes[3], ())]

    with closing(open_model(tmp_path / "run", "find")) as model:
        found = PhotoQueries(model, run.photo.read_bytes()).find(["the lamp"])
    added = slice(found["num_detected"], found["num_boxes"])
    assert (set(found["labels"][added]), found["scores"][0, added].min() > 0) == ({b"lamp"}, True)
    assert str(tmp_path / "owl") in read_card(tmp_path / "run/serving/refexp/1")["licences"]

    for number in range(5):
        draw(tmp_path / f"comet/{number}.png", [("star", (40 + 9 * number, 20, 190, 190))])
    [taught] = api.teach(tmp_path / "comet", out=tmp_path / "taught", models=tmp_path / "run")
    assert api.locate(run.photo, "the westernmost toy", boxes, model=taught.model)[0].box == boxes[0]
    assert files_with_traces(Path(taught.model), list(tmp_path.rglob("*.png")), tmp_path) == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--minutes", "0"], "--minutes can't be 0"),
        (["--names", "{folder}/absent.yaml"], "is not a file"),
        (["--names", "{names}"], "Did you mean 'Kites'"),
        (["--set", "detector.step=3"], "Did you mean 'detector.steps'"),
    ],
)
def test_a_mistake_is_named_before_any_training(run, tmp_path, options, message):
    (names := tmp_path / "names.yaml").write_text("Kite s: glider")
    options = [option.format(folder=tmp_path, names=names) for option in options]
    code, _, err = deixis("train", run.data, "--out", tmp_path / "run", *options)
    assert (code, message in err, (tmp_path / "run/artifacts/view_gen").exists()) == (2, True, False)


def test_a_recipe_that_needs_sentences_points_to_train(run, tmp_path):
    shutil.copytree(run.data, tmp_path / "data")
    with pytest.raises(api.DeixisError, match="Use `deixis train`"):
        api.run("refexp-small", data=tmp_path / "data", out=tmp_path / "run")
