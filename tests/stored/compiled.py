"""Running a pipeline that an earlier release compiled."""

import json
import sys
import types
from graphlib import TopologicalSorter
from pathlib import Path

import pytest
import yaml

import deixis as api


class Pipeline:
    """Runs a compiled pipeline's own source as Kubeflow would, with a stand-in for the `kfp` that it imports."""

    def __init__(self, name):
        spec = next(yaml.load_all(Path(f"pipelines/{name}.yaml").read_text(), yaml.CSafeLoader))
        parameters = spec["root"]["inputDefinitions"]["parameters"]
        self.parameters = {name: each.get("defaultValue", []) for name, each in parameters.items()}
        self.folder = Path(self.parameters["run_folder"])
        self._spec, self.tasks = spec, spec["root"]["dag"]["tasks"]
        self.plan = self.tasks["reporter"]["inputs"]["parameters"]["plan"]["runtimeValue"]["constant"]
        self.made, self.figures = {}, {}

    def stage(self, task):
        return self.tasks[task]["taskInfo"]["name"]

    def leading_to(self, last):
        """In an order that they can run in, with `last` itself at the end."""
        needs, waiting = {}, [last]
        while waiting:
            if (task := waiting.pop()) not in needs:
                needs[task] = self.tasks[task].get("dependentTasks", [])
                waiting += needs[task]
        return list(TopologicalSorter(needs).static_order())

    def run(self, last):
        for task in self.leading_to(last):
            self.run_task(task)
        return Path(self.made[last].metadata["location"])

    def run_task(self, task):
        component = self._spec["components"][self.tasks[task]["componentRef"]["name"]]
        container = self._spec["deploymentSpec"]["executors"][component["executorLabel"]]["container"]
        inputs = {
            port: self.made[each["taskOutputArtifact"]["producerTask"]]
            for port, each in self.tasks[task]["inputs"].get("artifacts", {}).items()
        }
        outputs = {
            port: types.SimpleNamespace(
                uri=None, path=f"{self.folder}.{port}", metadata={}, log_metric=self.figures.__setitem__
            )
            for port in component["outputDefinitions"]["artifacts"]
        }
        kfp, names = types.ModuleType("kfp"), {}
        # These are only annotations, for which anything that takes a subscript will do.
        kinds = ["Input", "Output", "Artifact", "Dataset", "Model", "Metrics", "HTML"]
        vars(kfp).update(dict.fromkeys(kinds, list), dsl=kfp)
        with pytest.MonkeyPatch.context() as patch:
            patch.setitem(sys.modules, "kfp", kfp)
            patch.setitem(sys.modules, "kfp.dsl", kfp)
            exec(container["command"][-1], names)
        names[container["args"][-1]](plan=self.plan, **self.parameters, **inputs, **outputs)
        assert [each.uri for each in outputs.values()] == [None] * len(outputs)  # A cluster refuses a changed one.
        self.made[task] = outputs["artifact"]


def assert_every_task_names_a_stage(name):
    """A task that knows its stage and inputs goes on to look for the inputs' artifacts, which here are made up."""
    pipeline = Pipeline(name)
    for task in pipeline.leading_to("reporter"):
        *earlier, _ = upto = pipeline.leading_to(task)
        if earlier:
            with pytest.raises(api.DeixisError, match="is missing, damaged or replaced"):
                pipeline.run_task(task)
        else:
            assert pipeline.run(task).parent == pipeline.folder / "artifacts" / pipeline.stage(task)
        keys = json.dumps({pipeline.stage(each): "0" * 64 for each in upto})
        pipeline.made[task] = types.SimpleNamespace(
            metadata={"stage": pipeline.stage(task), "digest": "", "keys": keys}
        )
