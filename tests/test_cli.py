import os
import subprocess
import sys

import deixis
from deixis.cli import main, parse


def test_help_loads_nothing_heavy():
    script = "import sys, deixis.cli; deixis.cli.build_parser(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert {"numpy", "tensorflow", "pydantic", "apache_beam", "grpc"}.isdisjoint(loaded)


def test_what_follows_two_dashes_goes_to_beam():
    arguments = parse(["run", "r", "--data", "a", "b", "--data", "c", "--out", "o", "--", "--runner=X", "--out=Y"])
    assert (arguments.data, arguments.out, arguments.beam_options) == (["a", "b", "c"], "o", ["--runner=X", "--out=Y"])


def test_every_public_name_resolves_to_its_namesake():
    assert [getattr(deixis, name).__name__ for name in deixis.__all__] == deixis.__all__


def test_a_lone_bad_photo_is_refused_before_a_model_is_opened(tmp_path, capsys):
    (photo := tmp_path / "notes.jpg").write_text("not a photo")
    assert main(["caption", str(photo), "--model", str(tmp_path / "no-such-model")]) == 2
    assert "notes.jpg" in capsys.readouterr().err


def test_a_letter_that_the_terminal_lacks_is_escaped(tmp_path):
    environment = os.environ | {"DEIXIS_CACHE": str(tmp_path / "café"), "PYTHONIOENCODING": "ascii"}
    shown = subprocess.check_output([sys.executable, "-m", "deixis.cli", "cache"], env=environment)
    assert rb"caf\xe9" in shown
