"""The serve command's options, its hand-over to the stock binary, and deploy/."""

import json
import os
import re
import sys
from pathlib import Path

import pytest
import yaml

from deixis.cli import parse
from deixis.core.errors import DeixisError
from deixis.serving.server.launch import BINARY, usable_binary
from deixis.serving.server.repository import WatchedConfig, read_server_config
from deixis.serving.server.settings import METRICS_PATH, ServerSettings
from tests.serving.harness import eventually, serve

DEPLOY = Path(__file__).parents[2] / "deploy"


def fake_model(folder):
    folder.mkdir(parents=True)
    (folder / "saved_model.pb").touch()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("", "Name the folders"),
        ("a --config empty", "Name the folders"),
        ("a --upstream grpc://localhost:8500", "Name the folders"),
        ("--upstream http://localhost:8500", "--upstream can't be"),
        ("--upstream grpc://localhost:8500/refexp", "--upstream can't be"),
        ("a b", "both called 'refexp'"),
        ("a/refexp/1", "is one SavedModel"),
        ("a --port 70000", "--port is 70000"),
        ("a --port 8501", "both 8501"),
        ("a --tls-cert empty", "needs both"),
        ("a --tls-cert empty --tls-key empty", "not a PEM file"),
        ("--config empty", "at least one model"),
        ("--config absent", "not a readable"),
    ],
)
def test_mistakes(tmp_path, monkeypatch, arguments, words):
    monkeypatch.chdir(tmp_path)
    for run in "ab":
        fake_model(tmp_path / run / "refexp" / "1")
    (tmp_path / "empty").touch()
    parsed = parse(["serve", *arguments.split()])
    with pytest.raises(DeixisError, match=words):
        parsed.command(parsed)


def test_tf_servings_bad_config_is_refused(shared_data):
    with pytest.raises(DeixisError, match=r"bad_model_config\.txt is not a readable"):
        read_server_config(shared_data / "serving" / "bad_model_config.txt")


def test_a_config_spoilt_while_serving_is_reported_once_and_ignored(tmp_path, capsys):
    path = tmp_path / "models.config"
    path.write_text((DEPLOY / "models.config").read_text())
    config = WatchedConfig(lambda: read_server_config(path))
    path.write_text(path.read_text().replace('"/models/', '"models/'))
    assert config() == config() == read_server_config(DEPLOY / "models.config")
    assert capsys.readouterr().err.count("must be absolute") == 1


@pytest.fixture
def fake_binary(tmp_path, monkeypatch):
    """Stands in for the stock binary: it opens no socket, and writes down its flags."""
    binary = tmp_path / "bin" / BINARY
    binary.parent.mkdir()
    binary.write_text(
        f"#!{sys.executable}\nimport json, os, signal, sys\n"
        "with open(sys.argv[0] + '.draft', 'w') as file:\n"
        "    json.dump(dict((flag.split('=', 1) for flag in sys.argv[1:]), pid=os.getpid()), file)\n"
        "os.rename(file.name, sys.argv[0] + '.json')\nsignal.pause()\n"
    )
    binary.chmod(0o755)
    monkeypatch.setenv("PATH", f"{binary.parent}{os.pathsep}{os.environ['PATH']}")
    return binary


def test_the_stock_binary_is_not_used_for_loopback(fake_binary, capsys):
    assert usable_binary(ServerSettings()) is None
    assert "can only listen on every interface" in capsys.readouterr().err


@pytest.mark.large
def test_the_stock_binary_gets_the_models_and_is_stopped(fake_binary, tmp_path):
    fake_model(tmp_path / "models" / "refexp" / "1")
    with serve(tmp_path / "models", "--host", "0.0.0.0") as server:
        eventually(fake_binary.with_suffix(".json").exists)
        flags = json.loads(fake_binary.with_suffix(".json").read_text())
        assert server.grpc_address.endswith(f":{flags['--port']}")
        assert METRICS_PATH in Path(flags["--monitoring_config_file"]).read_text()

        def served():
            models = read_server_config(Path(flags["--model_config_file"])).model_config_list.config
            return [Path(model.base_path).relative_to(tmp_path).as_posix() for model in models]

        assert served() == ["models/refexp"]
        fake_model(tmp_path / "models" / "caption" / "1")
        eventually(lambda: served() == ["models/caption", "models/refexp"])
    assert server.process.returncode == 0
    with pytest.raises(ProcessLookupError):
        os.kill(flags["pid"], 0)


def test_the_compose_file_names_its_configs_and_publishes_on_loopback():
    service = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]["serving"]
    flags = dict(flag.split("=", 1) for flag in service["command"])
    assert "./:/config:ro" in service["volumes"]
    for flag in ("--model_config_file", "--monitoring_config_file"):
        assert (DEPLOY / Path(flags[flag]).relative_to("/config")).is_file()
    assert service["ports"] == [f"127.0.0.1:{flags[flag]}:{flags[flag]}" for flag in ("--port", "--rest_api_port")]


def test_the_compose_file_serves_with_the_release_that_exports():
    (release,) = re.findall(r"tensorflow ~= (\d+\.\d+)", (DEPLOY.parent / "setup.cfg").read_text())
    assert f"TF_SERVING_VERSION:-{release}." in (DEPLOY / "compose.yaml").read_text()
