import json
import os
import sys
from pathlib import Path

import kfp
import kfp.local
import pytest
import yaml

from deixis.pipeline.recipe_files import built_in_recipes
from tests.end_to_end.commands import deixis
from tests.engines.conftest import FAMILIES, outcome


def compiled(folder, *arguments):
    code, _, err = deixis("compile", *arguments, "--out", folder / "pipeline.yaml")
    assert code == 0, err
    return next(yaml.safe_load_all((folder / "pipeline.yaml").read_text()))


@pytest.mark.parametrize("family", FAMILIES)
def test_kubeflow_gets_the_local_runners_results(family, request, tmp_path, monkeypatch):
    local = request.getfixturevalue(family)
    spec = compiled(tmp_path, *local.arguments, "--run-folder", tmp_path / "run")
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    kfp.local.init(kfp.local.SubprocessRunner(use_venv=False), pipeline_root=str(tmp_path / "kubeflow"))
    kfp.components.load_component_from_file(str(tmp_path / "pipeline.yaml"))()

    assert outcome(tmp_path / "run") == outcome(local.out)
    stages = json.loads((local.out / "run.json").read_text())["artifacts"]
    assert {task["taskInfo"]["name"] for task in spec["root"]["dag"]["tasks"].values()} == set(stages)
    outputs = json.loads(next(tmp_path.glob("kubeflow/*/reporter/executor_output.json")).read_text())["artifacts"]
    artifact, metrics, report = (outputs[name]["artifacts"][0] for name in ("artifact", "metrics", "report"))
    assert Path(report["uri"]).read_bytes() == Path(artifact["uri"], "report.html").read_bytes()
    assert metrics["metadata"]["published"] == 1
    assert any(name.startswith("val/") and name.endswith("cider") for name in metrics["metadata"])


@pytest.mark.parametrize("recipe", built_in_recipes())
def test_every_recipe_compiles_with_gpus_only_where_they_help(recipe, tmp_path, bucket):
    spec = compiled(tmp_path, recipe, "--gpus", 4, "--accelerator", "NVIDIA_L4", "--init-from", bucket / "absent")
    containers = {name: each["container"] for name, each in spec["deploymentSpec"]["executors"].items()}
    gpus = {name: each["resources"]["accelerator"] for name, each in containers.items() if "resources" in each}
    assert {each["resourceType"] for each in gpus.values()} == {"NVIDIA_L4"}
    assert {name for name, each in gpus.items() if each["resourceCount"] == "4"} <= {
        name for name in containers if "trainer" in name or "tuner" in name
    }
    assert {each["resourceCount"] for each in gpus.values()} == {"1", "4"}
    assert "exec-pusher" in containers.keys() - gpus.keys()
    parameters = spec["root"]["inputDefinitions"]["parameters"]
    assert sorted(name for name, each in parameters.items() if not each.get("isOptional")) == ["data", "run_folder"]
