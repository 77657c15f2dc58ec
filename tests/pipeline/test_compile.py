"""What `deixis compile` writes. tests/engines runs it."""

import pytest
import yaml

from deixis.pipeline.recipe_files import built_in_recipes
from tests.end_to_end.commands import deixis


def compiled(folder, *arguments):
    code, _, err = deixis("compile", *arguments, "--out", folder / "pipeline.yaml")
    assert code == 0, err
    return next(yaml.safe_load_all((folder / "pipeline.yaml").read_text()))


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
