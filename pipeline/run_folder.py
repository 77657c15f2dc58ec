"""A run's folder: one run at a time, its results at the top, and a record of what made them."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from deixis.components.artifacts import Report
from deixis.components.stage import Stage
from deixis.formats.errors import DeixisError
from deixis.formats.files import atomically, read_stored, write_stored, write_text
from deixis.formats.locking import lock_folder
from deixis.formats.storage import copy_file
from deixis.pipeline.local_runner import LocalRunner
from deixis.pipeline.store import artifact_folder

RESULTS = ("metrics.json", "report.html")


def run_in_folder(graph: Stage[Report], folder: Path, recipe_yaml: str, beam_options: Sequence[str]) -> Report:
    refuse_another_folder(folder)
    with lock_folder(folder, "run"):
        runner = LocalRunner(folder, beam_options)
        report = runner.run(graph)
        write_results(folder, report, {name: stored.key for name, stored in runner.made.items()}, recipe_yaml)
    return report


def refuse_another_folder(folder: Path) -> None:
    if (folder / "run.json").exists():
        read_stored(folder / "run.json")
    elif taken := [name for name in (*RESULTS, "recipe.yaml") if (folder / name).exists()]:
        raise DeixisError(
            f"{folder} is not a run's folder, and a run would replace its {taken[0]}. Choose another --out."
        )


def write_results(folder: Path, report: Report, keys: Mapping[str, str], recipe_yaml: str) -> None:
    """`keys` are those of every stage's artifact."""
    write_stored(folder / "run.json", {"artifacts": {name: artifact_folder(name, key) for name, key in keys.items()}})
    write_text(folder / "recipe.yaml", recipe_yaml)
    for name in RESULTS:
        with atomically(folder / name) as draft:
            copy_file(report.path / name, draft)
