"""One run of `refexp` on drawn scenes, with a tiny random SigLIP, and what its model promises."""

import itertools
import json
import re
import shutil
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import deixis as api
from deixis.components.artifacts import TrainedModel
from deixis.data.formats.tabular import write_csv
from deixis.data.reading.sources import read_grounding
from deixis.data.splitting.splits import Splitting
from deixis.demo.datasets import write_refexp_data
from deixis.models.detectors.detector import Detections
from deixis.models.detectors.settings import OpenDetectorSettings
from deixis.models.graph_functions import unoptimised
from deixis.models.refexp.grounding.model import EncoderHeads
from deixis.pipeline.graph import RunInputs
from deixis.pipeline.local_runner import LocalRunner
from deixis.pipeline.recipe_files import load_recipe, training_graph
from deixis.serving.export.card import TRAINED_WEIGHTS
from deixis.serving.export.detector import GraphDetector
from deixis.serving.export.refexp import RefexpGraph
from deixis.serving.runtime.bundle import Bundle
from deixis.serving.runtime.predictor import open_model
from tests.end_to_end.commands import box_options, deixis
from tests.models.tiny_owl import tiny_owl
from tests.models.tiny_siglip import WIDTH, tiny_siglip

pytestmark = [pytest.mark.large, pytest.mark.xdist_group("pragmatic")]

TRAINING = {"epochs": 1, "steps_per_epoch": 120, "batch_size": 16, "learning_rate": 0.02}
SETTINGS = {
    "detector": None,
    "composition.made_phrases": 6,
    "listener": {"members": 2, "width": 16, "rounds": 1, "dropout": 0},
    "speaker": {"width": 16, "dropout": 0},
    "choice": {"beam_width": 8, "clarity_weight": 4, "enough_clarity": 0.9},
    "listener_training": TRAINING,
    "speaker_training": TRAINING,
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pragmatic")
    write_refexp_data(folder / "data", {"train": 30, "val": 5, "test": 5})
    settings = SETTINGS | {"backbone.weights": str(tiny_siglip(folder / "siglip"))}
    result = api.run("refexp", data=folder / "data", out=folder / "run", settings=settings)
    assert result.refusals == []
    photo = read_grounding([folder / "data"], Splitting()).photos[-1]
    boxes = [region.box for region in photo.regions]
    return SimpleNamespace(result=result, data=folder / "data", settings=settings, photo=photo, boxes=boxes)


@pytest.fixture(scope="module")
def model(run):
    from deixis.api.asking import model_for

    return model_for(run.result.model, "refexp", "locate")


def ask(model, signature, run, texts=(), boxes=None, counts=None, targets=None):
    boxes = np.float32([run.boxes] if boxes is None else boxes)
    counts = np.int32([boxes.shape[1]] * len(boxes) if counts is None else counts)
    inputs = {
        "image_bytes": np.array([Path(run.photo.path).read_bytes()] * len(boxes), object),
        "texts": np.array([[text.encode() for text in texts]] * len(boxes), object),
        "boxes": boxes,
        "num_boxes": counts,
        "num_targets": counts if targets is None else np.int32(targets),
    }
    return model.predict(signature, {name: inputs[name] for name in model.signatures()[signature].inputs})


def test_the_run_learns_and_its_export_answers_as_the_trained_heads(run):
    metrics = run.result.metrics
    scores = metrics["scores"]["test"]["toys"]["true_boxes"]
    assert scores["human"]["precision_at_1"]["value"] > scores["chance"]["value"] + 0.2
    assert (metrics["evaluation"]["photos_checked"], metrics["evaluation"]["photos_differing"]) == (10, 0)
    assert metrics["match"]["test"]["true_boxes"]["absent"] > 0
    given = read_grounding([run.data], Splitting()).photos
    sentences = sum(len(region.sentences) for photo in given if photo.split == "train" for region in photo.regions)
    assert metrics["data"]["train"]["sentences"] == sentences  # Made-up phrases aren't counted as data.


def test_padding_and_other_phrases_change_nothing(run, model):
    count, texts = len(run.boxes), ["the ball on the left", "", "a wombat next to the big red kite on the right"]
    alone = [ask(model, "locate", run, [text]) for text in texts[::2]]
    padded = np.pad(np.float32([run.boxes] * 2), [(0, 0), (0, 2), (0, 0)], constant_values=np.nan)
    together = ask(model, "locate", run, texts, padded, [0, count])
    scores, match = np.zeros((2, 3, count + 2)), np.zeros((2, 3))
    scores[1, ::2, :count] = [each["scores"][0, 0] for each in alone]
    match[1, ::2] = [each["match"][0, 0] for each in alone]
    np.testing.assert_allclose(scores[1, ::2].sum(axis=1), 1, rtol=1e-5)
    np.testing.assert_allclose(together["scores"], scores, atol=1e-4)
    np.testing.assert_allclose(together["match"], match, atol=1e-4)

    alone = ask(model, "describe", run, targets=[2])
    together = ask(model, "describe", run, boxes=padded, counts=[0, count], targets=[0, 2])
    assert together["texts"].tolist() == [[b""] * (count + 2), [*alone["texts"][0, :2]] + [b""] * count]
    np.testing.assert_allclose(together["checks"][1, :count, :count], alone["checks"][0], atol=1e-5)
    np.testing.assert_allclose(together["checks"].sum(axis=2), [[0] * (count + 2), [1, 1] + [0] * count], atol=1e-5)


def test_even_a_flock_of_one_box_gets_a_phrase_each(run, model):
    texts = ask(model, "describe", run, boxes=[[run.boxes[0]] * 12])["texts"][0]
    assert len(set(texts)) == 12
    assert any(re.fullmatch(rb"the second \w+ from the left", text) for text in texts)


def test_a_second_box_around_the_best_object_is_no_rival(run, model):
    outputs = ask(model, "locate", run, ["the ball"], [[run.boxes[0]] * 2])
    assert (outputs["within_margin"].tolist(), outputs["rivals"].any()) == ([[[True, True]]], False)


def test_a_long_or_foreign_phrase_gets_a_warning(run):
    phrases = ["the ball " * 32, "the ball " * 32 + "left", "la pelota a la izquierda"]
    whole, long, foreign = api.locate(run.photo.path, phrases, run.boxes, model=run.result.model)
    assert (whole.warnings, "first 64 words" in long.warnings[0], "English" in foreign.warnings[0]) == ((), True, True)
    assert (long.verdict, long.unknown_words, foreign.verdict) == ("not_understood", ("left",), "not_understood")
    code, _, err = deixis("locate", run.photo.path, phrases[2], *box_options(run.boxes), "--model", run.result.model)
    assert (code, "Warning about 'la pelota a la izquierda': It may not be English" in err) == (0, True)


def test_evaluate_scores_the_sets_that_locate_gives(run, tmp_path):
    texts = ["the balls", "all the kites", "the block on the left", "the wombat"]
    located = api.locate(run.photo.path, texts, run.boxes, model=run.result.model)
    meant = {each.phrase: [c.box for c in each.candidates if c.fits >= 0.5] for each in located}
    rows = [[run.photo.path, *box, text, "test"] for box in run.boxes for text in texts if box in meant[text]]
    rows += [[run.photo.path, *box, "", "test"] for box in run.boxes if not any(box in each for each in meant.values())]
    write_csv(tmp_path / "sets.csv", ["image", "x", "y", "width", "height", "text", "split"], rows)
    [scores] = api.evaluate(tmp_path / "sets.csv", model=run.result.model, sets=True).to_dict()["scores"].values()
    assert (scores["precision_at_f1_1"]["value"], scores["mean_f1"]["count"]) == (1, sum(map(bool, meant.values())))


def test_find_adds_boxes_for_each_phrase_apart_even_where_the_detector_has_none(run, tmp_path):
    """A random open detector's boxes mean nothing, but they must stay with their own nouns."""

    class Detector:
        """Has one box, or none in a black photo."""

        max_boxes, classes, layers = 2, (), ()

        def encode(self, photo):
            return {"count": tf.cast(tf.reduce_max(photo) > 0, tf.int32)}

        def detect(self, encoded, size):
            count = encoded["count"]
            boxes = tf.constant([run.boxes[0]], tf.float32)[:count]
            return Detections(boxes, tf.fill([count], "toy"), tf.ones([count]), boxes[:, :0], count)

        def classify(self, encoded, size, boxes):
            return boxes[:, :0]

    recipe = load_recipe("refexp-fast", run.settings)
    method = training_graph(recipe, RunInputs((), tmp_path)).scores.method
    owl = OpenDetectorSettings(weights=str(tiny_owl(tmp_path)), side=128)
    grounding, detector = method.grounding.model_copy(update={"boxes_per_noun": 2}), GraphDetector(Detector())
    method = method.model_copy(update={"open_detector": owl, "grounding": grounding})
    answerer = method.answerer(TrainedModel(run.result.model / TRAINED_WEIGHTS), detector, method.encoder())
    Image.new("RGB", (90, 60)).save(tmp_path / "black.png")
    photos = tf.constant([Path(path).read_bytes() for path in (run.photo.path, tmp_path / "black.png")])
    with unoptimised():
        find = RefexpGraph(answerer, detector).signatures()["find"]
        both, nounless, *alone = (
            {name: part.numpy() for name, part in find(photos, tf.constant([texts] * 2)).items()}
            for texts in (["the lamp", "a wombat"], ["", "the one on the left"], ["the lamp"], ["a wombat"])
        )

    def scored(outputs, row, phrase):
        pairs = zip(outputs["boxes"][row].round(2).tolist(), outputs["scores"][row, phrase], strict=True)
        return {tuple(box): score for box, score in pairs if score > 0}

    assert (both["boxes"].shape, both["num_detected"].tolist()) == ((2, 16, 4), [1, 0])
    assert set(both["labels"][0, 1 : both["num_boxes"][0]]) == {b"lamp", b"wombat"}
    np.testing.assert_allclose(both["scores"].sum(axis=2), 1, rtol=1e-5)
    assert (nounless["num_boxes"].tolist(), nounless["scores"].sum(axis=2).tolist()) == ([1, 0], [[0, 1], [0, 0]])
    for row, phrase in itertools.product((0, 1), repeat=2):
        assert scored(both, row, phrase) == pytest.approx(scored(alone[phrase], row, 0), abs=1e-4)


def test_the_command_asks_which_one_and_says_not_here(run, model, monkeypatch, tmp_path):
    predict = model.predict

    def doubting(signature, inputs):
        outputs = predict(signature, inputs)
        if signature == "locate":
            outputs["match"][0] = [0.9, 0.1, 0.9]
            outputs["rivals"][0] = False
            outputs["rivals"][0, 0, np.argsort(outputs["scores"][0, 0])[-2]] = True
        return outputs

    monkeypatch.setattr(model, "predict", doubting)
    phrases = ["the toy", "the wombat", "left ball"]
    options = [*box_options(run.boxes), "--model", run.result.model, "--plot", tmp_path / "found.png"]
    code, out, err = deixis("locate", run.photo.path, *phrases, *options)
    asked, first, second, absent, found = (line.split("\t")[:3] for line in out.splitlines())
    assert (code, err, asked, absent) == (0, "", ["which one?", "", "the toy"], ["not here", "", "the wombat"])
    assert (first[0] != second[0], first[2] != second[2], found[2]) == (True, True, "left ball")
    verdicts = [
        (each.verdict, each.box is None)
        for each in api.locate(run.photo.path, phrases, run.boxes, model=run.result.model)
    ]
    assert verdicts == [("ambiguous", False), ("not_here", True), ("found", False)]


def test_phrases_with_the_same_rivals_share_their_descriptions(run, model, monkeypatch):
    predict, asked = model.predict, []

    def torn(signature, inputs):
        asked.append(signature)
        outputs = predict(signature, inputs)
        if signature == "locate":
            outputs["match"][0], outputs["rivals"][0], outputs["scores"][0] = 1, True, [[0.6, 0.4], [0.4, 0.6]]
        return outputs

    monkeypatch.setattr(model, "predict", torn)
    one, other = api.locate(run.photo.path, ["the toy", "a toy"], run.boxes[:2], model=run.result.model)
    assert (asked, one.rivals) == (["locate", "describe"], other.rivals[::-1])
    assert (one.rivals[0].box, other.rivals[0].box) == (one.box, other.box)


def test_a_taught_word_names_its_box_and_finds_it(run, tmp_path):
    from deixis.models.encoders.cached import CachedEncoder
    from deixis.models.encoders.settings import ImageTextSettings
    from deixis.models.few_shot.words import TaughtWord, write_taught

    siglip = CachedEncoder(ImageTextSettings(weights=run.settings["backbone.weights"]))
    parts = np.float32(run.boxes) / np.float32([run.photo.width, run.photo.height] * 2)
    vectors = siglip.towers.pool(siglip.patches_of([run.photo])[0][0], parts).numpy()
    wanted = np.where(np.arange(len(parts)) == 1, 20, -20)
    weights = np.linalg.lstsq(np.c_[vectors, np.ones(len(parts))], wanted)[0]
    assert weights.shape == (WIDTH + 1,)
    taught = shutil.copytree(run.result.model, tmp_path / "taught")
    write_taught(taught / "assets", [TaughtWord("sea otter", "sea otters", "a", "ball", weights)])

    with closing(open_model(taught, "locate")) as otters:
        texts = ask(otters, "describe", run)["texts"][0]
        phrases = ["The sea otter", "sea otters", "the toy next to the sea otter"]
        after = ask(otters, "locate", run, phrases)
    assert [text.count(b"sea otter") for text in texts] == [index == 1 for index in range(len(texts))]
    assert (after["scores"][0, :2].argmax(axis=1).tolist(), after["match"][0, 0] > 0.99) == ([1, 1], True)
    assert (after["fits"][0, 1] >= 0.5).tolist() == [index == 1 for index in range(len(texts))]
    assert after["scores"][0, 2, 1] < 0.5  # It is only the landmark.


def test_init_from_keeps_the_heads_and_adds_words_and_a_table_without_categories_learns_no_absence(run, tmp_path):
    rows = [
        {"image": photo.path, **region.box._asdict(), "text": f"{region.sentences[-1].text} okapi"}
        for photo in read_grounding([run.data], Splitting()).photos[:6]
        for region in photo.regions
    ]
    (tmp_path / "mine.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    standing_still = {"epochs": 1, "steps_per_epoch": 1, "learning_rate": 1e-9}
    settings = run.settings | {"listener_training": standing_still, "speaker_training": standing_still}
    settings["composition"] = None
    fusion = training_graph(
        load_recipe("refexp-fast", settings), RunInputs((tmp_path / "mine.jsonl",), tmp_path, run.result.model)
    ).scores.trained
    old = EncoderHeads.load(run.result.model / "assets.extra/trained")
    new = EncoderHeads.load(LocalRunner(tmp_path / "run").run(fusion).path)
    assert (new.whitening.words, new.weights.match) == ((*old.whitening.words, "okapi"), None)
    (old_listener, old_speaker), (listener, speaker) = old.listeners.layers, new.listeners.layers
    np.testing.assert_allclose(listener.embeddings[:, :-1], old_listener.embeddings, atol=1e-3)
    np.testing.assert_allclose(speaker.next_word.kernel[:, :-1], old_speaker.next_word.kernel, atol=1e-3)


def test_a_bfloat16_export_is_held_to_the_score_and_answers_nearly_alike(run, model, tmp_path):
    out = shutil.copytree(run.result.folder, tmp_path / "run", symlinks=True)
    result = api.run("refexp", data=run.data, out=out, settings=run.settings | {"precision": "bfloat16"})
    evaluation = result.metrics["evaluation"]
    assert (result.refusals, evaluation["photos_checked"]) == ([], 0)
    assert evaluation["bfloat16_val_score"] == pytest.approx(evaluation["val_score"], abs=0.05)
    assert tf.bfloat16.as_datatype_enum in {each.dtype for each in Bundle(result.model).tensors.values()}
    with closing(open_model(result.model, "locate")) as rounded:
        scores = [ask(each, "locate", run, ["the ball on the left"])["scores"] for each in (model, rounded)]
    np.testing.assert_allclose(*scores, atol=0.05)
