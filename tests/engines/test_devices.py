import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from benchmarks.training_steps import Steps
from tests.end_to_end.commands import sets
from tests.end_to_end.small_runs import outcome
from tests.engines.conftest import FAMILIES

ROOT = Path(__file__).parents[2]
WITHOUT_TENSORFLOW = (
    "import runpy, sys; sys.modules['tensorflow'] = None; sys.path[0] = 'benchmarks'; "
    "runpy.run_path('benchmarks/accelerator.py', run_name='__main__')"
)


def python(*arguments, **environment):
    command = [sys.executable, *map(str, arguments)]
    result = subprocess.run(command, cwd=ROOT, env=os.environ | environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[-3000:]
    return result


def losses(*program, precision="float32", **environment):
    figures = json.loads(python(*program, "--sizes=tiny", "--steps=4", f"--only={precision}", **environment).stdout)
    return np.array([figures["models"][name]["losses"] for name in Steps.NAMES])


def test_every_model_trains_alike_on_jax_without_tensorflow_and_nearly_so_in_mixed_precision():
    expected = losses("benchmarks/accelerator.py")
    assert (expected[:, -1] < expected[:, 0]).all()
    np.testing.assert_allclose(losses("-c", WITHOUT_TENSORFLOW, KERAS_BACKEND="jax"), expected, rtol=1e-3)
    mixed = losses("-c", WITHOUT_TENSORFLOW, precision="mixed", KERAS_BACKEND="jax")
    np.testing.assert_allclose(mixed, expected, rtol=2e-2)
    assert (np.abs(mixed / expected - 1).max(axis=1) > 2e-6).all()


def test_two_devices_make_the_update_that_one_does():
    steps = json.loads(python("-m", "tests.engines.two_devices", "steps", *Steps.NAMES).stdout)
    for name in Steps.NAMES:
        one, two = steps[name]
        assert (one["copies"], two["copies"]) == (1, 2)
        np.testing.assert_allclose(two["losses"], one["losses"], rtol=1e-4, err_msg=name)
        assert np.linalg.norm(np.subtract(two["change"], one["change"])) < 1e-3 * np.linalg.norm(one["change"]), name


@pytest.mark.parametrize("family", FAMILIES)
def test_a_model_trained_on_two_devices_in_mixed_precision_passes_the_gates_on_one(family, request, tmp_path):
    local = request.getfixturevalue(family)
    mixed = sets({f"{'decoder.' * (family == 'caption')}training.mixed_precision": "true"})
    result = python("-m", "tests.engines.two_devices", "run", *local.arguments, *mixed, "--out", tmp_path)
    assert ("training on CPU:0, CPU:1" in result.stderr, outcome(tmp_path)["version"]) == (True, 1)
    for name, training in outcome(tmp_path)["training"].items():
        expected = outcome(local.out)["training"][name]["history"][-1]["val_loss"]
        assert training["history"][-1]["val_loss"] == pytest.approx(expected, rel=0.15)


def test_the_dense_head_trains_on_jax_without_tensorflow():
    losses = json.loads(python("-m", "tests.engines.dense_on_jax", KERAS_BACKEND="jax").stdout)
    assert losses[-1] < 0.7 * losses[0]
