"""The captioner that comes with the package gives the answers of release 2, from made-up vectors for SigLIP's."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

import deixis
from deixis.api.defaults import shipped_model
from deixis.models.caption.constrained.generator import ConstrainedGenerator
from deixis.models.caption.constrained.settings import WINDOWS, ConstrainedSearchSettings
from deixis.models.few_shot.background import GaussianMixture
from deixis.serving.export.card import TRAINED_WEIGHTS


def test_the_shipped_captioner_captions_two_kinds_of_scene_from_its_background():
    trained = shipped_model("caption") / TRAINED_WEIGHTS
    features = np.tile(GaussianMixture.read(trained).centres[:2], 1 + len(WINDOWS))
    outputs = ConstrainedGenerator(trained, ConstrainedSearchSettings()).caption(features)
    expected = [b"a bunch of apples in a basket", b"a man and a woman playing a video game"]
    assert outputs["captions"].numpy().tolist() == expected
    np.testing.assert_allclose(outputs["log_probs"], [-9.3150, -6.8874], atol=1e-3)


def test_the_default_export_gets_a_new_folder_when_the_source_changes(tmp_path):
    shutil.copytree(Path(deixis.__file__).parent, tmp_path / "deixis", ignore=shutil.ignore_patterns("__pycache__"))
    script = "import deixis.api.defaults as d; d._set_up = lambda *_: None; print(d.default_model('refexp'))"

    def folder():
        return subprocess.check_output([sys.executable, "-c", script], env=os.environ | {"PYTHONPATH": str(tmp_path)})

    first, again = folder(), folder()
    with (tmp_path / "deixis/models/refexp/grounding/colours.py").open("a") as source:
        source.write("SIDE = 48\n")
    assert first == again != folder()
