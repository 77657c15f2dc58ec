import json
import os
import sys
from pathlib import Path

import kfp
import kfp.local
import pytest

from tests.end_to_end.small_runs import outcome
from tests.engines.conftest import FAMILIES
from tests.pipeline.test_compile import compiled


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
    assert Path(artifact["uri"]).is_relative_to(tmp_path / "kubeflow")
    assert Path(report["uri"]).read_bytes() == Path(artifact["metadata"]["location"], "report.html").read_bytes()
    assert metrics["metadata"]["published"] == 1
    assert any(name.startswith("val/") and name.endswith("cider") for name in metrics["metadata"])
