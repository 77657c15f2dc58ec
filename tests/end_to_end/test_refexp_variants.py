"""The paper's own recipe, and semi-supervised training."""

import json

import keras
import numpy as np
import pytest

import deixis
from deixis.data.stored.records import read_records
from deixis.demo.datasets import write_refexp_data
from deixis.models.encoders.cnn import IMAGENET_MEAN, Backbone, crop
from deixis.models.encoders.settings import BackboneSettings
from deixis.models.refexp.mmi.grounder import MmiGrounder, RecordReader
from deixis.models.refexp.mmi.storage import TrainedSpeaker
from deixis.models.settings import SearchSettings
from deixis.pipeline.graph import RunInputs
from deixis.pipeline.local_runner import LocalRunner
from deixis.pipeline.recipe_files import load_recipe, training_graph

pytestmark = pytest.mark.large


def test_the_papers_recipe_runs_through_vgg_with_the_users_own_detections(tmp_path):
    keras.utils.set_random_seed(0)
    vgg = keras.applications.VGG16(weights=None)
    vgg.save_weights(weights := tmp_path / "vgg16.weights.h5")
    write_refexp_data(tmp_path / "data", {"train": 2, "val": 1})
    boxes = json.loads((tmp_path / "data/toys/instances.json").read_text())["annotations"]
    detections = [{"image_id": box["image_id"], "bbox": box["bbox"], "score": 0.9} for box in boxes]
    (tmp_path / "detections.json").write_text(json.dumps(detections))
    settings = {"backbone.weights": weights, "vocabulary.min_count": 1, "training.epochs": 1, "detector": None}
    settings |= {"proposals": {"source": "file", "file": tmp_path / "detections.json"}, "search.max_words": 3}

    result = deixis.run("refexp-paper", data=tmp_path / "data", out=tmp_path / "run", settings=settings)

    assert result.refusals == []
    assert result.metrics["scores"]["val"]["toys"]["detected_boxes"]["coverage"]["value"] == 1
    speaker = TrainedSpeaker.load(result.model / "assets.extra/trained").speaker
    visual_size = speaker.photo_gates.kernel.shape[0] + speaker.region_gates.kernel.shape[0]
    assert (speaker.feature_size, visual_size, speaker.settings.hidden_size) == (4096, 2005, 1024)
    change = np.abs(speaker.last_layer.bias.numpy() - vgg.get_layer("predictions").bias.numpy()).max()
    assert change > 0
    np.testing.assert_allclose(speaker.last_layer.kernel, vgg.get_layer("predictions").kernel, atol=0.01)

    record = next(read_records(list((tmp_path / "run/artifacts/feature_gen").glob("*/val-*"))))
    pixels = np.uint8(keras.utils.img_to_array(keras.utils.load_img(record.photo.path)))
    crops = keras.applications.vgg16.preprocess_input(crop(pixels, np.float32([record.photo.regions[0].box])).numpy())
    fc7 = keras.Model(vgg.input, vgg.get_layer("fc2").output)(crops).numpy()[0]
    np.testing.assert_allclose(record.box_features[0], fc7, atol=0.01 * fc7.max())


def test_resnet50_gives_pretrained_features_that_tell_pictures_apart():
    stripes = np.zeros((224, 224, 3), "float32")
    stripes[:, ::8] = 255
    crops = np.stack([stripes, np.roll(stripes, 3, axis=1), np.full_like(stripes, IMAGENET_MEAN)])
    features = Backbone(BackboneSettings(name="resnet50")).embed(crops).numpy()
    similarity = np.corrcoef(features)
    assert features.shape == (3, 2048)
    assert similarity[0, 1] > similarity[0, 2] + 0.2


def test_a_file_of_other_weights_is_refused(tmp_path):
    (weights := tmp_path / "other.weights.h5").write_text("not weights")
    with pytest.raises(deixis.DeixisError, match="not a Keras weights file for resnet18"):
        Backbone(BackboneSettings(weights=weights))


def test_semi_supervised_training_keeps_only_what_the_ensemble_resolves(tmp_path):
    write_refexp_data(tmp_path / "described", {"train": 5, "val": 2})
    write_refexp_data(tmp_path / "boxes", {"train": 14})  # Its first seven photos are the same.
    settings = {"detector": None, "vocabulary.min_count": 1, "speaker": {"embedding_size": 16, "hidden_size": 16}}
    settings |= {"training": {"epochs": 1, "steps_per_epoch": 25, "batch_size": 8, "learning_rate": 0.02}}
    settings |= {"semi_supervised": {"boxes": tmp_path / "boxes/toys/instances.json", "ensemble": 2, "min_area": 0}}
    graph = training_graph(load_recipe("refexp-small", settings), RunInputs((tmp_path / "described",), tmp_path)).scores
    runner = LocalRunner(tmp_path / "run")
    runner.run(graph.trained)

    verifier = graph.trained.self_labelled
    generated, kept = (runner.artifact(stage) for stage in (verifier.records, verifier))
    assert [problem.kind for problem in kept.problems] == ["boxes-only photos that are in val or test"] * 2
    speakers = [TrainedSpeaker.load(runner.artifact(member).path) for member in verifier.ensemble]
    grounders = [MmiGrounder(trained.speaker, trained.words, SearchSettings()) for trained in speakers]
    outcomes = []
    for before, after in zip(*(read_records(each.shards("train")) for each in (generated, kept)), strict=True):
        for index, region in enumerate(before.photo.regions):
            for sentence in region.sentences:
                choices = {RecordReader(g, before).rank([sentence.text], False)[1].argmax() for g in grounders}
                outcomes.append(choices == {index})
                assert after.photo.regions[index].sentences == ((sentence,) if outcomes[-1] else ())
    assert set(outcomes) == {True, False}
