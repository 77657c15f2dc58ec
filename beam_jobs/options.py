"""The user's Beam options, with the defaults and checks that each runner needs."""

import re
import uuid
from collections.abc import Sequence
from pathlib import Path

from apache_beam.options.pipeline_options import GoogleCloudOptions, PipelineOptions, StandardOptions

from deixis.formats.errors import DeixisError
from deixis.formats.storage import in_bucket

_ON_THIS_MACHINE = ("fnapi", "direct", "bundlebaseddirect", "prism")
_DASK_RUNNER = "apache_beam.runners.dask.dask_runner.DaskRunner"
_WAYS_TO_INSTALL = ("--sdk_container_image", "--extra_package", "--setup_file", "--requirements_file")


def options_for(label: str, scratch: Path, given: Sequence[str]) -> PipelineOptions:
    runner, defaults = _runner(given), []
    if not _named_runner(given):
        defaults = ["--runner=FnApiRunner"]  # Beam's own default would first try to download a runner.
    elif runner == "dask":
        given = [*given, f"--runner={_DASK_RUNNER}"]  # Beam doesn't know it by its short name.
        if not _has(given, "--dask_npartitions"):
            defaults = ["--dask_partition_size=1"]  # Otherwise one worker gets the first 128 shards.
    elif runner == "dataflow":
        _check_for_dataflow(scratch, given)
        defaults = [f"--temp_location={scratch / 'beam'}"]
    options = PipelineOptions([*defaults, *given])
    if runner == "dataflow":
        # A run has several jobs, and no two that are running may share a name.
        cloud = options.view_as(GoogleCloudOptions)
        cloud.job_name = f"{cloud.job_name or 'deixis'}-{re.sub('[^a-z]+', '-', label)}-{uuid.uuid4().hex[:8]}"
    return options


def workers_are_local(given: Sequence[str]) -> bool:
    return _runner(given) in _ON_THIS_MACHINE


def unknown_options(options: PipelineOptions) -> list[str]:
    """Beam passes over them in silence. Ask once the runner is loaded, which may add options of its own."""
    return sorted(options.get_all_options(retain_unknown_options=True).keys() - options.get_all_options().keys())


def _named_runner(given: Sequence[str]) -> str | None:
    return PipelineOptions(list(given)).view_as(StandardOptions).runner


def _runner(given: Sequence[str]) -> str:
    return (_named_runner(given) or "fnapi").rpartition(".")[2].lower().removesuffix("runner")


def _has(given: Sequence[str], *names: str) -> bool:
    return any(option.startswith(names) for option in given)


def _check_for_dataflow(scratch: Path, given: Sequence[str]) -> None:
    if not in_bucket(scratch):
        raise DeixisError("Dataflow's workers can't reach this machine. Use gs:// paths for --out and the photos.")
    if not _has(given, *_WAYS_TO_INSTALL):
        raise DeixisError(
            "Dataflow's workers need deixis. Add --sdk_container_image=IMAGE, built from deploy/Dockerfile, "
            "or --extra_package=WHEEL."
        )
