"""One real captioning run on drawn scenes, with "star" held out, and all that users do with it."""

import csv
import json
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import av
import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO

import deixis as api
from deixis.api.asking import model_for
from deixis.data.reading.sources import read_captions
from deixis.data.splitting.splits import Splitting
from deixis.demo.datasets import write_caption_data
from deixis.models.caption.dcc.model import Captioner
from deixis.models.encoders.cnn import Backbone
from deixis.models.encoders.settings import FINE_TUNED_WEIGHTS, BackboneSettings
from deixis.serving.export.trial import try_model
from tests.end_to_end.commands import deixis, deixis_json
from tests.serving.harness import assert_agreement, serve

pytestmark = [pytest.mark.large, pytest.mark.xdist_group("caption")]
DEMO_RECIPE = Path(api.__file__).parent / "demo/caption.yaml"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    data = tmp_path_factory.mktemp("caption")
    star = write_caption_data(data, {"train": 64, "val": 8, "test": 12}, sentences=1_500, examples=4)
    result = api.run(
        DEMO_RECIPE, data=data / "captions", text=data / "text.txt", objects=data / "objects", out=data / "run"
    )
    return SimpleNamespace(data=data, star=star, result=result, out=result.folder)


def run_without_a_trial_process(*arguments, **options):
    """The servability gate still loads and warms up the model, but here, where TensorFlow is loaded already."""
    with mock.patch("deixis.serving.export.validation._trial_faults", try_model):
        return api.run(*arguments, **options)


def write_clip(path, photos):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("mpeg4", rate=2, width=320, height=224, options={"qscale": "1"})
        stream.bit_rate = 2_000_000
        for photo in photos:
            container.mux(stream.encode(av.VideoFrame.from_image(Image.open(photo))))
        container.mux(stream.encode())
    return path


def test_transfer_teaches_a_word_that_no_training_caption_had(run):
    scores = run.result.metrics["scores"]["test"]
    assert (scores["without_transfer"]["f1"], run.result.refusals) == ({"star": 0}, [])
    assert scores["final"]["f1"]["star"] >= 0.8
    assert scores["final"]["cider"] > scores["without_transfer"]["cider"]
    report = (run.out / "report.html").read_text()
    assert all(part in report for part in ("<dt>before</dt>", "<dt>after</dt>", "<td>star</td>"))


def test_photos_and_clips_are_captioned_with_the_new_word(run, tmp_path):
    captions = api.caption([run.star, write_clip(tmp_path / "star.mp4", [run.star] * 3)], model=run.out)
    assert ["star" in each.text and "star" in each.concepts for each in captions] == [True, True]


def test_a_folders_captions_load_in_pycocotools_and_a_bad_file_costs_only_itself(run, tmp_path):
    (folder := tmp_path / "photos").mkdir()
    (folder / f"COCO_val2014_{run.star.stem:0>12}.jpg").write_bytes(run.star.read_bytes())
    (folder / "000000000001.jpg").write_bytes(run.star.read_bytes()[:500])
    (folder / "._0001.jpg").write_bytes(b"junk")
    code, out, err = deixis("caption", folder, "--model", run.out, "--coco", tmp_path / "results.json")
    assert (code, len(out.splitlines()), "0001.jpg" in err, "1 of 2 files" in err) == (2, 1, True, True)
    results = COCO(run.data / "captions/captions_test.json").loadRes(str(tmp_path / "results.json"))
    assert [entry["image_id"] for entry in results.anns.values()] == [int(run.star.stem)]


def test_evaluate_gives_the_runs_figures_from_the_model_and_from_its_result_file(run, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")  # No Java.
    expected = run.result.metrics["scores"]["test"]["final"]
    common = ["evaluate", "--captions", "--words", "star", "--data", run.data / "captions"]
    from_model = deixis_json(*common, "--model", run.out, "--write", tmp_path / "results.json")
    for figures in (from_model, deixis_json(*common, "--results", tmp_path / "results.json")):
        assert (figures["scores"]["f1"], figures["scores"]["cider"]) == (expected["f1"], expected["cider"])
    (tmp_path / "results.json").write_text("")
    assert deixis_json(*common, "--results", tmp_path / "results.json")["entries_missing"] == 12


def test_grpc_rest_and_in_process_agree_and_padding_frames_change_nothing(run):
    model, photo = model_for(run.out, "caption", "caption"), run.star.read_bytes()
    still = {"image_bytes": np.array([photo], object)}
    padded = {"frames_bytes": np.array([[photo, b"padding"]], object), "num_frames": np.int32([1])}
    np.testing.assert_allclose(
        model.predict("caption_video", padded)["concept_scores"], model.predict("caption", still)["concept_scores"]
    )
    with serve(run.out) as server:
        assert_agreement(server, "caption", model, "caption", still)
        assert_agreement(server, "caption", model, "caption_video", padded)
        (served,), (local,) = (deixis_json("caption", run.star, "--model", each) for each in (server.url(), run.out))
    # One photo is captioned without the graph optimiser, which changes the rounding.
    assert served == local | {name: pytest.approx(local[name], abs=1e-4) for name in ("log_prob", "concepts")}


def test_a_photo_model_is_trained_further_on_clips_and_a_folder_of_clips_teaches_a_word(run, tmp_path):
    photos = read_captions([run.data / "captions"], Splitting()).photos
    photos = [photo for photo in photos if "star" not in photo.captions[0].text][:9]
    with (tmp_path / "clips.csv").open("w", newline="") as file:
        clips = [write_clip(tmp_path / f"{photo.id}.avi", [photo.path] * 2) for photo in photos]
        rows = [(clip, f"{c.text} today") for clip, photo in zip(clips, photos, strict=True) for c in photo.captions]
        csv.writer(file).writerows([("clip", "text"), *rows])
    (tmp_path / "objects/Comets").mkdir(parents=True)
    write_clip(tmp_path / "objects/Comets/1.mp4", [run.star])
    brief = {"epochs": 1, "steps_per_epoch": 2}
    settings = {"hold_out": [], "sources.comet": "ball", "transfer.method": "direct", "captioner.training": brief}
    settings |= {"classifier.training": brief, "language_model.training": brief}

    result = run_without_a_trial_process(
        DEMO_RECIPE,
        data=tmp_path / "clips.csv",
        objects=tmp_path / "objects",
        init_from=run.out,
        out=tmp_path / "run",
        name="clips",
        settings=settings,
    )

    assert (result.refusals, result.model.parent.name) == ([], "clips")
    old, new = (Captioner.read(each.model / "assets.extra/trained") for each in (run.result, result))
    assert new.words[: len(old.words)] == old.words
    assert {"today", "comet", "comets"} <= set(new.words[len(old.words) :])
    assert [concept.word for concept in new.concepts if concept.is_new] == ["comet"]
    assert "on the" in api.caption(clips[0], model=result.model)[0].text  # Two steps alone could not teach that.


def test_the_papers_recipe_fine_tunes_the_cnn_and_exports_the_tuned_one(tmp_path):
    write_caption_data(tmp_path, {"train": 8, "val": 2}, sentences=1, examples=0)
    brief = {"epochs": 1, "steps_per_epoch": 1, "batch_size": 2}
    settings = {f"{part}.training": brief for part in ("classifier", "language_model", "captioner")}
    settings |= {"backbone.name": "resnet18", "hold_out": "star", "meteor": False, "search.max_words": 4}
    settings |= {"classifier.training": brief | {"steps_per_epoch": 2, "learning_rate": 0.01}}

    result = run_without_a_trial_process(
        "caption-paper", data=tmp_path / "captions", out=tmp_path / "run", settings=settings
    )

    assert result.refusals == []  # So the export and the stored features came from the same CNN.
    tuned = BackboneSettings(weights=result.model / "assets.extra/trained" / FINE_TUNED_WEIGHTS)
    first_kernels = [Backbone(each).network.weights[0].numpy() for each in (tuned, BackboneSettings())]
    assert 0 < np.abs(first_kernels[0] - first_kernels[1]).max() < 0.1
    assert json.loads((result.model / "assets.extra/trained/captioner.json").read_text())["width"] == 512
