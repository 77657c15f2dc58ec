"""Runs a stage graph in this process, redoing only what has changed, and puts the results at the top of its folder."""

import time
from collections.abc import Mapping, Sequence
from itertools import starmap
from pathlib import Path
from typing import Any, cast

from pydantic_core import to_jsonable_python

from deixis.components.artifacts import Examples, Report, TrainedModel
from deixis.components.stage import A, Context, Stage
from deixis.core.errors import DeixisError
from deixis.core.files import atomically, digest_of, lock_folder, read_stored, write_stored, write_text
from deixis.core.memory import release_memory
from deixis.core.places import Places
from deixis.core.progress import say
from deixis.core.settings import Settings
from deixis.core.storage import copy_file
from deixis.pipeline.carrying import carrying, drop_cached
from deixis.pipeline.code_version import code_version
from deixis.pipeline.graph import in_order
from deixis.pipeline.places import arrivals, by_name, carried_over, places_in_settings, places_of_photos
from deixis.pipeline.pruning import prune_run
from deixis.pipeline.store import Stored, artifact_folder, now, open_store


class LocalRunner:
    """Runs stages on the artifact store in one run's folder."""

    def __init__(self, folder: Path, beam_options: Sequence[str] = ()) -> None:
        self._folder = folder
        self._store = open_store(folder)
        self._beam_options = tuple(beam_options)
        self.made: dict[str, Stored] = {}
        """The latest run's artifacts, by stage."""

    def run(self, last: Stage[A]) -> A:
        self.made = {}
        stages = in_order(last)
        with self._store.in_use():
            for number, stage in enumerate(stages, start=1):
                self._update(stage, f"[{number}/{len(stages)}] {stage.name}")
        return self.artifact(last)

    def run_alone(self, stage: Stage[A], keys: Mapping[str, str], digests: Mapping[str, str]) -> A:
        """Runs one stage on the artifacts that other processes made, whose `keys` and `digests` are by stage."""
        with self._store.in_use():
            names = {upstream.name for upstream in stage.inputs.values()}
            self.made = {name: self._given(name, keys[name], digests[name]) for name in names}
            self._update(stage, stage.name, keys)
        return self.artifact(stage)

    def artifact(self, stage: Stage[A]) -> A:
        return cast(A, stage.produces(self.made[stage.name].path))

    def _given(self, name: str, key: str, digest: str) -> Stored:
        with self._store.locked(name):
            stored = self._store.get(name, key)
        if stored is None or stored.digest != digest:
            raise DeixisError(
                f"{self._folder / artifact_folder(name, key)} is missing, damaged or replaced. "
                "Use a run's folder that every task can reach and no other run uses, and run the pipeline again."
            )
        return stored

    def _update(self, stage: Stage[Any], label: str, keys_before: Mapping[str, str] | None = None) -> None:
        inherited = (self.made[upstream.name].places for upstream in stage.inputs.values())
        places = {label: path for some in inherited for label, path in some.items()} | places_in_settings(stage)
        origin = self._origin(stage, places)
        key = digest_of(origin)
        with self._store.locked(stage.name):
            if found := self._find(stage, key, places):
                say(f"{label}: up to date")
            else:
                say(label + _why_again(self._store.latest(stage.name, key), origin, places))
                keys = keys_before or {name: stored.key for name, stored in self.made.items()}
                needs = list(starmap(artifact_folder, keys.items()))
                is_distributed = keys_before is not None or bool(self._beam_options)
                with carrying(self._folder, artifact_folder(stage.name, key), needs, is_distributed):
                    found = self._execute(stage, key, origin, places, needs=needs)
            self.made[stage.name] = found

    def _find(self, stage: Stage[Any], key: str, places: Places) -> Stored | None:
        if not (found := self._store.find(stage.name, key, places)):
            return None
        if (places := carried_over(stage.name, found.places, places)) == found.places:
            return found
        if (arrived := arrivals(found.places, places)) and not stage.outlasts_move(arrived):
            return None
        return self._store.relocate(stage.name, found, places)

    def _origin(self, stage: Stage[Any], places: Places) -> dict[str, Any]:
        settings = [value for value in stage.parameters.values() if isinstance(value, Settings)]  # A method is code.
        return {
            "type": stage.produces.__name__,
            "component": type(stage).__name__,
            "code_version": code_version(*{type(part).__module__ for part in (stage, *settings)}),
            "settings": by_name(to_jsonable_python(stage.parameters, fallback=str), places),
            "inputs": {name: self.made[upstream.name].digest for name, upstream in stage.inputs.items()},
        }

    def _execute(self, stage: Stage[Any], key: str, origin: dict[str, Any], places: Places, needs: list[str]) -> Stored:
        started = time.monotonic()
        # A job's finished shards hold photos' paths, so after a move only training resumes.
        attempt = key if issubclass(stage.produces, TrainedModel) else digest_of(key, places)
        context = Context(
            inputs={upstream.name: self.artifact(upstream) for upstream in stage.inputs.values()},
            key=key,
            scratch=self._store.scratch(stage.name, attempt),
            logs=self._store.logs(stage.name, key),
            beam_options=self._beam_options,
            run=self._folder,
        )
        note = {"code_version": origin["code_version"], "needs": needs}
        with self._store.drafting(stage.name, key, context.scratch, note) as draft:
            stage.run(context, output := stage.produces(draft))
            if isinstance(output, Examples) and stage.finds_photos:
                places = places | places_of_photos(stage, output)
            seconds = round(time.monotonic() - started, 1)
            history = {
                "made_at": now(),
                "seconds": seconds,
                "input_folders": {
                    name: artifact_folder(upstream.name, self.made[upstream.name].key)
                    for name, upstream in stage.inputs.items()
                },
            }
            stored = self._store.seal(draft, stage.name, key, origin | history, context.watched, places)
        if seconds >= 5:
            say(f"  done in {seconds:.0f} s")
            release_memory()
        return stored


RESULTS = ("metrics.json", "report.html")


def _why_again(earlier: dict[str, Any] | None, origin: dict[str, Any], places: Places) -> str:
    """How what made a stage's `earlier` artifact differs from `origin`, to follow the stage's name."""
    if earlier is None:
        return ""
    if earlier["code_version"] != origin["code_version"]:
        return ": again, since deixis or a library that it uses has changed"
    for part in ("settings", "inputs"):
        if changed := sorted({name for name, value in origin[part].items() if earlier[part].get(name) != value}):
            return f": again, since its {part} have changed ({', '.join(changed)})"
    if arrivals(earlier.get("places", {}), places):
        return ": again, since a folder that it uses is in another place"
    return ": again, since a file that it read or wrote has changed"


def run_first(stage: Stage[A], folder: Path) -> A:
    """Runs a stage that has no inputs in the run's `folder`, ahead of the graph that it will be part of."""
    refuse_another_folder(folder)
    with lock_folder(folder, "run"):
        return LocalRunner(folder).run_alone(stage, {}, {})


def run_in_folder(graph: Stage[Report], folder: Path, recipe_yaml: str, beam_options: Sequence[str]) -> Report:
    """Runs what has changed in `graph`, holding the folder's lock, and writes the results at its top."""
    refuse_another_folder(folder)
    with lock_folder(folder, "run"):
        runner = LocalRunner(folder, beam_options)
        report = runner.run(graph)
        keys = {name: stored.key for name, stored in runner.made.items()}
        write_results(folder, report, keys, recipe_yaml)
        drop_cached(folder, starmap(artifact_folder, keys.items()))
        prune_run(folder, keys, runner.made[graph.name].places)
    return report


def refuse_another_folder(folder: Path) -> None:
    """Fails if a run there would replace files that no run wrote, or that a newer format did."""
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
