"""A run's folder: one run at a time, its results at the top, and a record of what made them."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from deixis.components.artifacts import Report
from deixis.components.stage import Stage
from deixis.formats.errors import DeixisError
from deixis.formats.files import atomically, read_stored, write_stored, write_text
from deixis.formats.locking import lock_folder
from deixis.pipeline.local_runner import LocalRunner

RESULTS = ("metrics.json", "report.html")


def run_in_folder(graph: Stage[Report], folder: Path, recipe_yaml: str, beam_options: Sequence[str]) -> Report:
    record = folder / "run.json"
    if record.exists():
        read_stored(record)
    elif taken := [name for name in (*RESULTS, "recipe.yaml") if (folder / name).exists()]:
        raise DeixisError(
            f"{folder} is not a run's folder, and a run would replace its {taken[0]}. Choose another --out."
        )
    folder.mkdir(parents=True, exist_ok=True)
    with lock_folder(folder, "run"):
        runner = LocalRunner(folder, beam_options)
        report = runner.run(graph)
        artifacts = {name: stored.path.relative_to(folder).as_posix() for name, stored in runner.made.items()}
        write_stored(record, {"artifacts": artifacts})
        write_text(folder / "recipe.yaml", recipe_yaml)
        for name in RESULTS:
            with atomically(folder / name) as draft:
                shutil.copyfile(report.path / name, draft)
    return report
