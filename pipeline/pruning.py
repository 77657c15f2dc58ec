"""Removes the artifacts in a run's folder that its last few runs did not use."""

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from deixis.core.errors import DeixisError
from deixis.core.files import read_stored, write_stored
from deixis.core.places import Places
from deixis.core.progress import say
from deixis.core.storage import files_below, is_file, remove
from deixis.pipeline.carrying import FEATURES
from deixis.pipeline.store import ATTEMPT, SCRATCH, artifact_folder, now, open_store, read_manifest

RUNS_KEPT = 3
"""Runs that differ. With more than one, going back to the settings before costs nothing."""
_HISTORY = "artifacts/history.json"
_OURS = re.compile(rf"artifacts/(?P<stage>[^/]+)/(?P<key>[0-9a-f]{{16}})(?P<scratch>{re.escape(SCRATCH)})?(?=/|$)")


def prune_run(run: Path, keys: Mapping[str, str], places: Places) -> None:
    """After a finished run, whose artifacts have `keys`, by stage, and whose settings named `places`."""
    store, used = open_store(run), {stage: artifact_folder(stage, key) for stage, key in keys.items()}
    runs, named = _remember(run, sorted(used.values()), places)
    code = {stage: (read_manifest(run / name) or {}).get("code_version") for stage, name in used.items()}
    needed = {*named, *(name for each in runs for name in each["artifacts"])}
    # What was made since the oldest of those runs may belong to one that never finished.
    cutoff = runs[0]["finished_at"] if len(runs) == RUNS_KEPT else ""

    def is_outdated(stage: str, origin: Mapping[str, Any]) -> bool:
        """Its key can't come up again."""
        return bool(code.get(stage, origin["code_version"]) != origin["code_version"])

    files = [f"artifacts/{name}" for name in files_below(run / "artifacts")]
    found, unwanted = {match[0]: match for match in filter(None, map(_OURS.match, files))}, []
    for name, match in found.items():
        if match["scratch"] and (attempt := _attempt(run / name)):
            if is_outdated(match["stage"], attempt) or len(files_below(run / name)) == 1:
                unwanted.append(match)
            else:
                needed.update(attempt["needs"])
    for name, match in found.items():
        manifest = None if match["scratch"] or name in needed else read_manifest(run / name)
        if manifest and (manifest["made_at"] < cutoff or is_outdated(match["stage"], manifest)):
            unwanted.append(match)

    removed = 0
    for match in unwanted:
        with store.locked_if_idle(match["stage"]) as is_idle:
            if is_idle and match["scratch"]:
                remove(run / match[0])
            elif is_idle:
                removed += store.discard(match["stage"], match["key"])
    for name in {path.partition(f"{FEATURES}/")[0] for path in files if f"{FEATURES}/" in path}:
        if (ours := _OURS.fullmatch(name)) and not read_manifest(run / name):  # Features whose artifact is gone.
            with store.locked_if_idle(ours["stage"]) as is_idle:
                if is_idle:
                    remove(run / f"{name}{FEATURES}")
    if removed:
        say(f"  removed {removed} of the artifacts that earlier runs left")


def _remember(run: Path, used: list[str], places: Places) -> tuple[list[dict[str, Any]], list[str]]:
    """Adds this run. Returns the runs to keep, oldest first, and the artifacts that a user has ever named."""
    history: dict[str, Any] = {"runs": [], "named": []}
    with suppress(DeixisError):  # Without it, less is pruned for a few runs.
        history = read_stored(run / _HISTORY)
    inside = (_OURS.match(path.removeprefix(f"{run}/")) for path in places.values())
    named = sorted({*history["named"], *(match[0] for match in inside if match)})
    others = [each for each in history["runs"] if each["artifacts"] != used]
    runs = [*others, {"finished_at": now(), "artifacts": used}][-RUNS_KEPT:]
    write_stored(run / _HISTORY, {"runs": runs, "named": named})
    return runs, named


def _attempt(scratch: Path) -> dict[str, Any] | None:
    return read_stored(scratch / ATTEMPT) if is_file(scratch / ATTEMPT) else None
