"""Running a Beam pipeline: the user's options, progress, and staging files for workers on other machines."""

import difflib
import json
import re
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar, cast

import apache_beam as beam
from apache_beam.options.pipeline_options import GoogleCloudOptions, PipelineOptions, StandardOptions

from deixis.core.errors import DeixisError
from deixis.core.files import atomically, digest_of, fingerprint, write_json, write_text
from deixis.core.progress import progress, say
from deixis.core.storage import copy_file, copy_folder, in_bucket, link_or_copy, states
from deixis.models.encoders.settings import BackboneSettings
from deixis.models.pretrained import PretrainedSettings

_ON_THIS_MACHINE = ("fnapi", "direct", "bundlebaseddirect", "prism")
_DASK_RUNNER = "apache_beam.runners.dask.dask_runner.DaskRunner"
_WAYS_TO_INSTALL = ("--sdk_container_image", "--extra_package", "--setup_file", "--requirements_file")
_MISTYPED = 0.85
"""How alike an unknown option and a known one must be."""
_EXCEPTION = re.compile(r"[\w.]+(Error|Exception): ")


def options_for(label: str, scratch: Path, given: Sequence[str]) -> PipelineOptions:
    """The user's Beam options, with the defaults that their runner needs for the job `label`."""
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
    """Whether Beam options name a runner that works on this machine."""
    return _runner(given) in _ON_THIS_MACHINE


def is_dataflow(given: Sequence[str]) -> bool:
    """Whether Beam options name Google's service, whose workers have none of this machine's files."""
    return _runner(given) == "dataflow"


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


_SECONDS_BETWEEN_LOOKS = {False: 1, True: 10}
"""By whether the outputs are in a bucket."""


# Under IPython, Beam would load its notebook tools to number the steps by cell. They fail without pandas.
beam.pipeline.alter_label_if_ipython = lambda _transform, _inputs: None


@contextmanager
def pipeline(label: str, scratch: Path, beam_options: Sequence[str]) -> Iterator[beam.Pipeline]:
    """Yields a pipeline to build, then runs it to the end."""
    try:
        built = beam.Pipeline(options=options_for(label, scratch, beam_options))
    except (ValueError, ImportError) as error:
        raise DeixisError(f"Beam refused its options ({' '.join(str(error).split())[:200]}).") from error
    _check_spelling(built.options)
    yield built
    try:
        _run(built)
    except DeixisError as error:
        # Beam appends the name of the failed step, which means nothing to a user.
        raise DeixisError(str(error).partition(" [while running")[0]) from error
    except RuntimeError as error:
        # What the local runner makes of Ctrl-C in the middle of a step.
        if str(error).startswith(KeyboardInterrupt.__name__):
            raise KeyboardInterrupt from error
        raise


def _check_spelling(options: PipelineOptions) -> None:
    """One that is like none of Python's may be meant for a runner in another language, so it is passed on."""
    for name in unknown_options(options):
        if alike := difflib.get_close_matches(name, options.get_all_options(), n=1, cutoff=_MISTYPED):
            raise DeixisError(f"Beam has no option --{name}. Did you mean --{alike[0]}?")
        say(f"  Beam has no option --{name}. Check the spelling.")


def _console_link(result: Any, options: PipelineOptions) -> str | None:
    """Of a job that Dataflow has taken. Beam only logs it, and its logs are silenced."""
    if not getattr(result, "has_job", False):
        return None
    cloud = options.view_as(GoogleCloudOptions)
    return f"https://console.cloud.google.com/dataflow/jobs/{cloud.region}/{result.job_id()}?project={cloud.project}"


def _run(built: beam.Pipeline) -> None:
    result = built.run()
    if link := _console_link(result, built.options):
        say(f"  {link}")
    try:
        result.wait_until_finish()
    except KeyboardInterrupt:
        result.cancel()  # A cluster would go on working, and charging.
        raise
    except Exception as error:
        if link is None:
            raise
        # The message holds a worker's whole traceback.
        last_words = [line for line in str(error).splitlines() if _EXCEPTION.match(line)] or str(error).splitlines()
        raise DeixisError(
            f"The Dataflow job failed. Its logs are at {link}\n"
            f"Finished shards are kept for the same command. The error was: {''.join(last_words[-1:])}"
        ) from error
    finally:
        if client := getattr(result, "client", None):  # Dask's runner leaves its connection open.
            client.close()


def collect(values: beam.PCollection, path: Path) -> Callable[[], list[Any]]:
    """Has a small collection written to `path` as JSON; call the result afterwards to read it, in no order.

    Beam's own sinks would take brackets in the path for a pattern, and rename their files into place.
    """
    _ = values | beam.combiners.ToList() | "Write" >> beam.Map(lambda gathered: write_json(path, gathered))

    def read() -> list[Any]:
        require_outputs([path])
        return list(json.loads(path.read_text("utf-8")))

    return read


def require_outputs(outputs: Sequence[Path]) -> None:
    """Fails, naming the likely cause, unless a job wrote all of these files."""
    if missing := [path for path, state in states(outputs).items() if state is None]:
        raise DeixisError(
            f"The Beam job ended without writing {missing[0]}. "
            "If its workers are other machines, use a gs:// path for --out."
        )


@contextmanager
def showing_progress(label: str, outputs: Sequence[Path]) -> Iterator[None]:
    """Counts the files that have appeared, which works wherever the workers are."""
    bar: Any = progress(label, total=len(outputs), unit="shard")
    stop = threading.Event()

    def follow() -> None:
        while not stop.wait(_SECONDS_BETWEEN_LOOKS[in_bucket(outputs[0])]):
            bar.update(sum(map(bool, states(outputs).values())) - bar.n)

    follower = threading.Thread(target=follow, daemon=True)
    follower.start()
    try:
        yield
    finally:
        stop.set()
        follower.join()
        bar.close()


Pretrained = TypeVar("Pretrained", bound=BackboneSettings | PretrainedSettings)


class Staging:
    """Everything goes through `scratch`, which both can reach."""

    def __init__(self, scratch: Path, beam_options: Sequence[str]) -> None:
        self._scratch = scratch
        self._uploads = in_bucket(scratch) and not workers_are_local(beam_options)
        self._fingerprints: list[str] = []

    def share(self, path: Path, *beside: str) -> Path:
        """Where workers find a file or folder. The files called `beside` go with it, if they are there."""
        self._fingerprints.append(name := fingerprint(path))
        if in_bucket(path) or not self._uploads:
            return path
        folder = self._scratch / "shared" / name
        if not (folder / ".whole").exists():
            for each in filter(Path.exists, (path, *map(path.with_name, beside))):
                (copy_folder if each.is_dir() else copy_file)(each, folder / each.name)
            write_text(folder / ".whole", "")
        return folder / path.name

    def share_weights(self, settings: Pretrained) -> Pretrained:
        """Only a user's own weights need it. Workers download published ones by name, or have them in their image."""
        if not settings.own_weights:
            return settings
        if isinstance(settings, PretrainedSettings):
            shared: Path | str = str(self.share(settings.own_weights, *settings.network.other_files))
        else:
            shared = self.share(settings.own_weights)
        return cast(Pretrained, settings.model_copy(update={"weights": shared}))

    def results(self) -> Path:
        """A folder for the workers' output. It is an earlier attempt's, if the files shared so far are the same."""
        return self._scratch / f"results-{digest_of(self._fingerprints)[:12]}"


def hand_over(result: Path, target: Path) -> None:
    """Puts `result` at `target`. It stays where it is too, so that an attempt killed after this can use it."""
    with atomically(target) as draft:
        link_or_copy(result, draft)
