"""Captions with the user's classes, from a detector whose answers are set by hand."""

import io
from contextlib import closing

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from deixis.api.images import picture_in
from deixis.core.errors import DeixisError
from deixis.data.language.class_names import class_names
from deixis.models.detectors.detector import Detections
from deixis.serving.export.caption import ClassCaptionGraph
from deixis.serving.export.saved_model import write_saved_model
from deixis.serving.runtime.predictor import inspect_model, open_model, require_signature
from deixis.web.forms import CaptionForm
from tests.serving.harness import serve

SIDES = {"fish": 2.0, "eel": 20.0, "safety_clothes": 1.0, "Shark": 10.0}
FISH, EEL, CLOTHES, SHARK = ((label, 0.9) for label in SIDES)
SCENES = {
    "nothing that the model knows": [],
    "a fish": [FISH, ("fish", 0.3), ("eel", 0.1)],
    "an eel and three fish": [FISH, FISH, FISH, EEL],
    "two sharks, many fish and safety clothes": [CLOTHES, CLOTHES, SHARK, SHARK, *[FISH] * 12],
    "two fish and a shark": [FISH, FISH, ("Shark", 0.3)],
}


def detect(photo):
    """The first pixel is the number of a scene."""
    rows = [(number, *each) for number, scene in enumerate(SCENES.values()) for each in scene]
    is_shown = tf.constant([row[0] for row in rows], tf.uint8) == photo[0, 0, 0]
    boxes, labels, confidences = (
        tf.constant(column)[is_shown]
        for column in zip(*(([0, 0, SIDES[label], SIDES[label]], label, sure) for _, label, sure in rows), strict=True)
    )
    return Detections(boxes, labels, confidences, None, tf.math.count_nonzero(confidences > 0.4, dtype=tf.int32))


def photo_of(scene, is_blank=False):
    picture = Image.new("L", (64, 64), list(SCENES).index(scene))
    if not is_blank:
        picture.paste(255, (20, 20, 40, 40))
    picture.save(file := io.BytesIO(), "PNG")
    return file.getvalue()


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    write_saved_model(ClassCaptionGraph(class_names(list(SIDES)), detect, folder, None), folder / "refexp/1")
    return folder


@pytest.fixture(scope="module")
def model(run):
    with closing(open_model(run, "caption")) as opened:
        yield opened


def caption(model, *photos):
    return model.predict("caption", {"image_bytes": np.array(photos, object)})


def test_the_classes_are_counted_and_listed_largest_first(model):
    assert [text.decode() for text in caption(model, *map(photo_of, SCENES))["captions"]] == list(SCENES)


def test_the_concepts_are_the_classes_with_their_best_confidences(model):
    said = caption(model, photo_of("two fish and a shark"))
    assert said["concepts"][0, :2].tolist() == [b"fish", b"Shark"]
    np.testing.assert_allclose(said["concept_scores"], [[0.9, 0.3, 0, 0]])
    np.testing.assert_allclose(said["log_probs"], [np.log(0.9 * 0.3)], rtol=1e-5)


def test_a_blank_photo_has_no_caption_unless_something_is_detected(model):
    photos = (photo_of(scene, is_blank=True) for scene in ("nothing that the model knows", "a fish"))
    assert caption(model, *photos)["captions"].tolist() == [b"", b"a fish"]


def test_a_clip_has_what_most_of_its_frames_have(model):
    frames = [photo_of(scene) for scene in ("an eel and three fish", "a fish", "two fish and a shark")]
    said = model.predict("caption_video", {"frames_bytes": np.array([frames], object), "num_frames": np.int32([3])})
    assert said["captions"].tolist() == [b"two fish"]


@pytest.mark.large
def test_a_server_with_no_captioner_asks_its_refexp_model(run):
    with serve(run) as server:
        address = server.url()
        with closing(open_model(address, "caption")) as remote:
            assert caption(remote, photo_of("a fish"))["captions"].tolist() == [b"a fish"]
        assert inspect_model(address, "caption").reference.endswith("/refexp@1")
        photo = picture_in(photo_of("a fish"), "photo.png")
        (answer,) = CaptionForm().answer(photo, lambda name, signature: open_model(f"{address}/{name}", signature))
        assert answer.text == "a fish"
        with pytest.raises(DeixisError, match="No model is called 'caption'"):
            open_model(f"{address}/caption", "caption")


def test_a_model_from_before_captions_is_told_how_to_get_them():
    with pytest.raises(DeixisError, match="run its `deixis train` command again"):
        require_signature("caption", ["locate", "describe"], "runs/old")
