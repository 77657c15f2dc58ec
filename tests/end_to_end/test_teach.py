"""One run of the `caption` recipe on drawn scenes with a tiny random SigLIP, and teaching the result."""

import random
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from PIL import Image

import deixis as api
from deixis.core.files import file_digest
from deixis.demo.datasets import write_caption_data, write_refexp_data
from deixis.demo.scenes import GROUNDS, arrange, paint
from deixis.models.caption.constrained.decoder import Decoder
from deixis.models.few_shot.words import read_taught
from deixis.pipeline.graph import RunInputs
from deixis.pipeline.local_runner import LocalRunner
from deixis.pipeline.recipe_files import load_recipe, training_graph
from deixis.serving.export.card import EXTRAS, TRAINED_WEIGHTS, read_card, write_card
from deixis.serving.export.private import TAUGHT_EXAMPLES
from tests.end_to_end.commands import deixis, deixis_json
from tests.end_to_end.published import files_with_traces
from tests.end_to_end.test_caption import run_without_a_trial_process, write_clip
from tests.end_to_end.test_pragmatic import SETTINGS as PRAGMATIC
from tests.models.tiny_siglip import tiny_siglip

pytestmark = [pytest.mark.large, pytest.mark.xdist_group("teach")]


def write_photos(folder, colour, count):
    """Random weights see little but colour, so that is what tells the things to be taught apart."""
    folder.mkdir(parents=True)
    draw = random.Random(folder.name)
    with pytest.MonkeyPatch.context() as patch:
        for ground in GROUNDS:
            patch.setitem(GROUNDS, ground, colour)
        for index in range(count):
            paint(arrange(["ball"], draw)).save(folder / f"{index}.jpg")
    return folder


def digests(folder):
    return {path: file_digest(path) for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    data = tmp_path_factory.mktemp("teach")
    star = write_caption_data(data, {"train": 48, "val": 4}, sentences=300, examples=0)
    training = {"epochs": 1, "steps_per_epoch": 120, "batch_size": 16, "learning_rate": 0.02}
    settings = {"backbone.weights": str(tiny_siglip(data / "siglip")), "meteor": False}
    settings |= {"decoder": {"width": 32, "training": training}}
    write_photos(data / "objects/Ice cubes", "#b0f0ff", 6)
    inputs = {"data": data / "captions", "text": data / "text.txt", "objects": data / "objects"}
    result = run_without_a_trial_process(
        "caption", **inputs, out=data / "run", settings=settings | {"hold_out": "star"}
    )
    return SimpleNamespace(data=data, star=star, result=result, model=result.model, settings=settings)


@pytest.fixture
def shipped(run, tmp_path, monkeypatch):
    """The run's heads as the default model, with an empty cache."""
    shutil.copytree(run.model / EXTRAS, tmp_path / "shipped/caption" / EXTRAS)
    monkeypatch.setattr("deixis.api.defaults._SHIPPED", tmp_path / "shipped")
    monkeypatch.setenv("DEIXIS_CACHE", str(tmp_path / "cache"))
    return tmp_path / "shipped/caption"


@pytest.fixture(scope="module")
def taught(run):
    before = digests(run.model)
    folder = write_photos(run.data / "photos/Orange_Otters", "#ff6a00", 6)
    (folder / "broken.jpg").write_bytes(b"junk")
    code, out, err = deixis("teach", folder, "--model", run.result.folder, "--out", run.data / "my [models]")
    assert code == 0, err
    assert digests(run.model) == before
    return SimpleNamespace(out=out, err=err, models=run.data / "my [models]")


def test_the_recipe_says_a_word_that_has_neither_pairs_nor_text(run, tmp_path):
    assert run.result.refusals == []
    (photo,) = write_photos(tmp_path / "new", "#b0f0ff", 1).iterdir()
    cube, other = api.caption([photo, run.star], model=run.model)
    assert ("ice cube" in cube.text, "ice cube" in other.text, " on the " in other.text) == (True, False, True)
    assert list(run.result.metrics["scores"]["val"]["final"]["f1"]) == ["star", "ice cube"]


def test_a_taught_word_is_used_for_photos_and_clips_and_nowhere_else(run, taught, tmp_path):
    assert ("| orange otter |" in taught.out, "100%" in taught.out, "broken.jpg" in taught.err) == (True, True, True)
    (photo,) = write_photos(tmp_path / "new", "#ff6a00", 1).iterdir()
    *otters, other = api.caption([photo, write_clip(tmp_path / "a.mp4", [photo] * 2), run.star], model=taught.models)
    assert [each.text.count("orange otter") for each in otters] == [1, 1]
    assert other.text == api.caption(run.star, model=run.model)[0].text
    card = read_card(taught.models / "caption/1")
    assert card["id"] != card["taught_from"] == read_card(run.model)["id"]


def test_no_version_has_a_vector_of_a_training_photo_or_of_a_taught_one(run, taught):
    photos = [photo for photo in run.data.rglob("*.jpg") if photo.name != "broken.jpg"]
    assert files_with_traces(taught.models / "caption", photos, run.data) == []
    assert files_with_traces(taught.models / "private", photos, run.data) == sorted(TAUGHT_EXAMPLES.names)


def test_running_the_command_again_carries_the_taught_word_into_the_new_model(run, taught, tmp_path):
    folder, models = (shutil.copytree(each, tmp_path / each.name) for each in (run.result.folder, taught.models))
    inputs = {"data": run.data / "captions", "text": run.data / "text.txt", "objects": run.data / "objects"}
    settings = run.settings | {"hold_out": "star", "search.beam_width": 2, "gate.max_drop": None}
    result = run_without_a_trial_process("caption", **inputs, out=folder, push_to=models, settings=settings)
    assert result.model == models / "caption/2"
    assert read_card(result.model)["recipe"]["search"]["beam_width"] == 2
    assert "orange otter" in api.caption(run.data / "photos/Orange_Otters/0.jpg", model=models)[0].text
    assert [(each.word, each.photos) for each in api.taught_words(models)] == [("orange otter", 6)]


def test_it_is_taught_further_from_a_clip_and_keeps_its_words(run, taught, tmp_path):
    shutil.copytree(taught.models, models := tmp_path / "models")
    (photo,) = write_photos(tmp_path / "new", "#101010", 1).iterdir()
    (tmp_path / "clips").mkdir()
    write_clip(tmp_path / "clips/1.mp4", [photo] * 2)
    options = ["--word", "Umbra", "--like", "kite", "--not", run.data / "objects", "--model", models, "--out", models]
    (result,) = deixis_json("teach", tmp_path / "clips", *options)
    assert (result["like"], result["recall"], Path(result["model"]).name) == ("kite", None, "2")
    assert "unchecked" in result["warnings"][-1]
    captions = api.caption([photo, run.data / "photos/Orange_Otters/0.jpg"], model=models)
    assert ("umbra" in captions[0].text, "orange otter" in captions[1].text) == (True, True)


def test_words_are_listed_and_forgotten_one_at_a_time(run, taught, tmp_path):
    shutil.copytree(taught.models, models := tmp_path / "models")
    dark = write_photos(tmp_path / "umbra", "#101010", 2)
    api.teach(dark, word="umbra", models=models, out=models)
    listed = deixis_json("teach", "--list", "--out", models)
    assert [(each["word"], each["photos"]) for each in listed] == [("orange otter", 6), ("umbra", 2)]

    code, out, _ = deixis("teach", "--forget", "Umbra", "--out", models)
    assert (code, out) == (0, f"orange otter\t6\t{models / 'caption/3'}\n")
    before, after = models / "caption/1", models / "caption/3"
    assert (
        len({file_digest(TAUGHT_EXAMPLES.find(each) / "taught_examples.safetensors") for each in (before, after)}) == 1
    )
    (first,), (again,) = read_taught(before / "assets"), read_taught(after / "assets")
    # The stored vectors are float16.
    assert again.weights == pytest.approx(first.weights, abs=0.05)
    with pytest.raises(api.DeixisError, match="Did you mean 'orange otter'"):
        api.forget("orange oter", out=models)

    assert api.forget("Orange otters", out=models) == []
    photo = run.data / "photos/Orange_Otters/0.jpg"
    assert api.caption(photo, model=models)[0].text == api.caption(photo, model=run.model)[0].text
    assert len(api.taught_words(models / "caption/2")) == 2
    assert [
        each.word for each in api.teach(map(Image.open, dark.iterdir()), word="umbra", models=models, out=models)
    ] == ["umbra"]


def test_evaluate_without_a_model_scores_the_default_one(run, monkeypatch):
    monkeypatch.setattr("deixis.api.asking.default_model", {"caption": run.model}.get)
    monkeypatch.setattr("shutil.which", lambda _: None)  # METEOR would start Java.
    options = ["evaluate", "--data", run.data / "captions", "--captions"]
    assert deixis_json(*options) == deixis_json(*options, "--model", run.model)


def test_the_default_model_is_exported_once_and_in_another_process(run, shipped, monkeypatch, capsys):
    monkeypatch.setattr("tensorflow.saved_model.save", lambda *_: pytest.fail("A server would keep the memory."))
    assert [api.caption(run.star)[0].text for _ in range(2)] == [api.caption(run.star, model=run.model)[0].text] * 2
    assert capsys.readouterr().err.count("This happens once") == 1


def test_a_taught_default_model_moves_to_the_new_default_with_its_words(run, taught, shipped, tmp_path, monkeypatch):
    models, upgraded = shutil.copytree(taught.models, tmp_path / "models"), shutil.copytree(run.model, tmp_path / "new")
    write_card(upgraded, read_card(upgraded) | {"id": "a later release's"}, "")
    monkeypatch.setattr("deixis.api.teaching.TASKS", ["caption"])
    monkeypatch.setattr("deixis.api.teaching.default_model", lambda _: upgraded)
    api.teach(run.data / "objects", out=models)
    assert read_card(models / "caption/2")["export_id"] == "a later release's"
    assert [(each.word, each.photos) for each in api.taught_words(models)] == [("orange otter", 6), ("ice cube", 6)]


def test_a_default_model_that_cannot_be_exported_gives_the_reason(run, shipped, tmp_path):
    shutil.rmtree(shipped / TRAINED_WEIGHTS)
    with pytest.raises(api.DeixisError, match=Path(TRAINED_WEIGHTS).name):
        api.caption(run.star)
    assert not list(tmp_path.rglob("saved_model.pb"))


def test_without_a_model_both_defaults_are_taught_and_later_words_add_up(run, taught, tmp_path, monkeypatch):
    write_refexp_data(tmp_path / "data", {"train": 12, "val": 2})
    training = {"epochs": 1, "steps_per_epoch": 10, "batch_size": 8}
    settings = PRAGMATIC | {"listener_training": training, "speaker_training": training, "composition": None}
    settings["backbone.weights"] = run.settings["backbone.weights"]
    refexp = run_without_a_trial_process("refexp-fast", data=tmp_path / "data", out=tmp_path / "run", settings=settings)
    monkeypatch.setattr("deixis.api.teaching.default_model", {"caption": run.model, "refexp": refexp.model}.get)
    assert deixis("teach", run.data / "objects", "--model", "default", "--out", tmp_path / "models")[0] == 0
    api.teach(run.data / "photos", out=tmp_path / "models")
    for task in ("caption", "refexp"):
        version = tmp_path / "models" / task / "2"
        assert read_card(version)["task"] == task
        assert [each.word for each in read_taught(version / "assets")] == ["ice cube", "orange otter"]

    photo, boxes = Image.new("RGB", (200, 100), "#b0f0ff"), [(0, 0, 100, 100), (100, 0, 100, 100)]
    photo.paste("#ff6a00", (100, 0, 200, 100))
    photo.save(tmp_path / "both.png")
    found = api.locate(tmp_path / "both.png", ["ice cube", "orange otter"], boxes, model=tmp_path / "models")
    cube, otter = api.describe(tmp_path / "both.png", boxes, model=tmp_path / "models")
    assert [each.candidates[0].box for each in found] == boxes
    assert found[1].verdict == "found"
    assert ("orange otter" in cube.text, "orange otter" in otter.text) == (False, True)


def test_training_further_keeps_the_words_and_the_grammar(run, taught, tmp_path):
    recipe = load_recipe("caption", run.settings | {"decoder.training.steps_per_epoch": 1})
    inputs = RunInputs((run.data / "captions",), tmp_path, init_from=taught.models / "caption/1")
    trained = LocalRunner(tmp_path).run(training_graph(recipe, inputs).scores.trained)
    assert [each.word for each in read_taught(trained.path)] == ["orange otter"]
    assert "ice cube" in [concept.word for concept in Decoder.read(trained.path).concepts]
    first = run.result.metrics["training"]["decoder_trainer"]["history"][-1]["train_loss"]
    assert trained.summary["history"][0]["train_loss"] < 2 * first


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--like", "kyte"], "Did you mean 'kite'"),
        (["--word", "?!"], "letters or digits"),
        (["--not", "{data}/objects"], "is the same file as"),
        (["--not", "{data}/siglip"], "holds no photos"),
        (["--model", "grpc://localhost:1"], "needs the model's folder"),
        (["--out", "{data}/text.txt"], "is not a folder"),
    ],
)
def test_a_mistake_is_named_and_publishes_nothing(run, tmp_path, options, message):
    options = [option.format(data=run.data) for option in options]
    code, _, err = deixis("teach", run.data / "objects", "--model", run.model, "--out", tmp_path / "out", *options)
    assert (code, message in err, (tmp_path / "out").exists()) == (2, True, False)


def test_a_model_without_a_table_of_words_is_refused(run, tmp_path):
    shutil.copytree(run.model, tmp_path / "model", ignore=shutil.ignore_patterns("taught_words.txt"))
    with pytest.raises(api.DeixisError, match="can't be taught"):
        api.teach(run.data / "objects", models=tmp_path / "model", out=tmp_path / "out")
