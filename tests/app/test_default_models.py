"""The heads that come with the package give the answers of release 1. Made-up vectors stand in for SigLIP's."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import tensorflow as tf

import deixis
from deixis.api.defaults import shipped_model
from deixis.models.caption.constrained.generator import ConstrainedGenerator
from deixis.models.caption.constrained.settings import WINDOWS, ConstrainedSearchSettings
from deixis.models.few_shot.background import GaussianMixture
from deixis.models.refexp.pragmatic.describer import Describer
from deixis.models.refexp.pragmatic.locator import Locator
from deixis.models.refexp.pragmatic.settings import ChoiceSettings
from deixis.models.refexp.pragmatic.storage import Heads
from deixis.serving.export.card import TRAINED_WEIGHTS


def test_the_shipped_refexp_heads_locate_and_describe_two_dogs_and_a_man():
    heads = Heads.load(shipped_model("refexp") / TRAINED_WEIGHTS)
    whitening = heads.whitening
    vectors = dict(zip(whitening.words, whitening.vectors.numpy(), strict=True))
    locator = Locator(heads, lambda texts: np.stack([vectors[t.decode().split()[-1]] for t in texts.numpy()]), None)
    views = [whitening.box_mean + 0.1 * (vectors[noun] - whitening.word_mean.numpy()) for noun in ("dog", "dog", "man")]
    features = np.float32([np.append(each, whitening.colour_mean.numpy()) for each in views])
    boxes = np.float32([[10, 120, 90, 80], [200, 110, 100, 90], [120, 10, 70, 200]])
    scene = locator.encode(features, boxes, np.float32([320, 224]))

    phrases = tf.constant(["left dog", "the right dog", "tall man", "the pizza"])
    scores, match = locator.rank(scene, phrases, np.ones(3, np.float32), None)
    expected = [[0.9909, 0.005, 0.0041], [0.0051, 0.9864, 0.0085], [0.0015, 0.0034, 0.9951], [0.3432, 0.4173, 0.2395]]
    np.testing.assert_allclose(scores, expected, atol=5e-4)
    np.testing.assert_allclose(match, [0.0877, 0.0812, 0.9905, 0.0025], atol=5e-4)

    described = Describer(locator, ChoiceSettings()).describe(scene, [0, 1, 2])
    assert described.texts.numpy().tolist() == [b"left", b"right", b"man"]
    np.testing.assert_allclose(described.log_probs, [-3.0815, -3.1996, -2.7359], atol=1e-3)
    np.testing.assert_allclose(described.clarity, [0.6986, 0.8348, 0.9973], atol=5e-4)


def test_the_shipped_captioner_captions_two_kinds_of_scene_from_its_background():
    trained = shipped_model("caption") / TRAINED_WEIGHTS
    features = np.tile(GaussianMixture.read(trained).centres[:2], 1 + len(WINDOWS))
    outputs = ConstrainedGenerator(trained, ConstrainedSearchSettings()).caption(features)
    expected = [b"a bunch of apples in a basket", b"a group of people playing a game of frisbee"]
    assert outputs["captions"].numpy().tolist() == expected
    np.testing.assert_allclose(outputs["log_probs"], [-9.3150, -5.1959], atol=1e-3)


def test_the_default_export_gets_a_new_folder_when_the_source_changes(tmp_path):
    shutil.copytree(Path(deixis.__file__).parent, tmp_path / "deixis", ignore=shutil.ignore_patterns("__pycache__"))
    script = "import deixis.api.defaults as d; d._set_up = lambda *_: None; print(d.default_model('refexp'))"

    def folder():
        return subprocess.check_output([sys.executable, "-c", script], env=os.environ | {"PYTHONPATH": str(tmp_path)})

    first, again = folder(), folder()
    with (tmp_path / "deixis/models/refexp/pragmatic/colours.py").open("a") as source:
        source.write("SIDE = 48\n")
    assert first == again != folder()
