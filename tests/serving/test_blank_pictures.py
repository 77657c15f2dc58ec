import io
from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image, ImageDraw, ImageFilter

from deixis.preprocessing.blankness import is_blank
from deixis.serving.export.caption import CaptionGraph

CHANCE = np.random.default_rng(0)
ACROSS, DOWN = np.meshgrid(np.linspace(-1, 1, 640), np.linspace(-1, 1, 480))


def encoded(picture, format="JPEG"):
    if isinstance(picture, np.ndarray):
        picture = Image.fromarray(picture.clip(0, 255).astype(np.uint8))
    picture.convert("RGB").save(file := io.BytesIO(), format)
    return file.getvalue()


def sky(box=None, colour="black"):
    picture = Image.new("RGB", (640, 480), "skyblue")
    if box:
        ImageDraw.Draw(picture).ellipse(box, colour)
    return picture


BLANK = {
    "one colour": sky(),
    "one pixel": Image.new("RGB", (1, 1)),
    "a gradient": 128 + 100 * DOWN,
    "a vignette": 220 - 60 * (ACROSS**2 + DOWN**2),
    "a lens cap": CHANCE.normal(12, 4, (480, 640, 3)),
    "static": CHANCE.uniform(0, 255, (224, 224, 3)),
}
SHOWING = {
    "a speck": sky((300, 200, 304, 204)),
    "a faint shape": sky((100, 100, 300, 300), (125, 194, 223)),
    "a blur": sky((200, 100, 400, 300)).filter(ImageFilter.GaussianBlur(25)),
    "stripes": 128 + 100 * np.sign(np.sin(200 * ACROSS)),
    "a shape in static": CHANCE.uniform(0, 150, (480, 640)) + 100 * (ACROSS**2 + DOWN**2 < 0.2),
}


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
def test_what_is_blank(format):
    pictures = {
        name: np.array(Image.open(io.BytesIO(encoded(each, format)))) for name, each in (BLANK | SHOWING).items()
    }
    assert [name for name, pixels in pictures.items() if is_blank(pixels)] == list(BLANK)


def test_a_blank_photo_or_clip_gets_no_caption():
    class Graph(CaptionGraph):
        def features(self, photo):
            return tf.ones([1])

    def caption(features):
        woman = tf.constant(["woman"])
        return {"captions": woman, "log_probs": -features[0], "concepts": woman[None], "concept_scores": features}

    clips = Graph(SimpleNamespace(layers=[], tables=[], caption=caption), []).signatures()["caption_video"]
    nothing, something = encoded(sky()), encoded(SHOWING["a speck"])
    frames = tf.constant([[nothing, something]] * 2)
    said = clips(frames_bytes=frames, num_frames=tf.constant([1, 2]))
    assert said["captions"].numpy().tolist() == [b"", b"woman"]
    assert said["concept_scores"].numpy().tolist() == [[0], [1]]
