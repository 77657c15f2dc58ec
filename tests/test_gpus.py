import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from deixis.core import gpus


@pytest.mark.skipif(sys.platform != "linux", reason="the gpu extra is for Linux")
@pytest.mark.parametrize("is_whole", [True, False])
def test_importing_deixis_loads_the_library_that_tensorflow_would_miss(tmp_path, is_whole):
    (library := tmp_path / "nvidia/cusolver/lib/libcusolver.so.11").parent.mkdir(parents=True)
    (tmp_path / "nvidia/__init__.py").touch()  # So that it hides the real wheels, where they are installed.
    stand_in = next(Path(np.__file__).parent.glob("fft/*.so")).read_bytes()
    library.write_bytes(stand_in if is_whole else b"damaged")
    script = "import sys; sys.path.insert(0, sys.argv[1]); import deixis; print(open('/proc/self/maps').read())"
    assert (str(library) in subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True)) == is_whole


@pytest.mark.parametrize(
    ("seen", "has_driver", "has_extra", "chosen", "said"),
    [
        ([], False, False, None, ["the CPU"]),
        (["/device:GPU:0"], True, True, None, ["/device:GPU:0"]),
        ([], True, False, None, ["the CPU", "pip install '.[gpu]'"]),
        ([], True, True, None, ["the CPU", "TF_CPP_MAX_VLOG_LEVEL=1."]),
        ([], True, True, "-1", ["the CPU", "CUDA_VISIBLE_DEVICES is '-1'."]),
    ],
)
def test_training_names_its_device_and_an_idle_gpu(
    tmp_path, monkeypatch, capsys, seen, has_driver, has_extra, chosen, said
):
    from deixis.models.training import devices

    monkeypatch.setattr(devices, "training_devices", lambda: seen)
    monkeypatch.setattr(gpus, "DRIVER_FILES", [tmp_path if has_driver else tmp_path / "absent"])
    monkeypatch.setattr(gpus, "_cusolvers", lambda: [tmp_path] * has_extra)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if chosen:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", chosen)
    capsys.readouterr()
    devices.on_all_devices()
    lines = capsys.readouterr().err.splitlines()
    assert [line[-len(end) :] for line, end in zip(lines, said, strict=True)] == said
