"""Loads the built-in server with `locate` requests, over loopback, and fails if a target is missed.

The targets: with a push and a rollback in the middle, no good request is lost or answered differently, each
bad one gets INVALID_ARGUMENT and memory ends flat; and the server adds under 10% to the median latency.
"""

import argparse
import io
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from PIL import Image

from deixis.core.progress import progress, say
from deixis.serving.runtime.client import Client
from deixis.serving.runtime.predictor import Predictor, find_saved_model, open_model
from deixis.serving.runtime.status import ServingError
from deixis.serving.runtime.versions import publish, roll_back

Arrays = dict[str, np.ndarray]

MAX_OVERHEAD = 0.10
MAX_MEMORY_GROWTH = 0.05
PHOTOS = 40
PHRASES = (b"the one on the left", b"person on the right", b"the red thing in front")
SPOILERS: dict[str, Callable[[Arrays], Arrays]] = {
    "not a photo": lambda good: good | {"image_bytes": np.array([b"not a photo"], object)},
    "a cut-off photo": lambda good: good | {"image_bytes": np.array([good["image_bytes"][0][:100]], object)},
    "num_boxes too large": lambda good: good | {"num_boxes": good["num_boxes"] + 5},
    "a missing input": lambda good: {name: array for name, array in good.items() if name != "texts"},
    "a wrong type": lambda good: good | {"boxes": good["boxes"].astype(np.int32)},
}


@dataclass(frozen=True)
class Outcome:
    spoiler: str | None
    result: str  # OK, WRONG_ANSWER or a gRPC status.
    version: int | None
    seconds: float
    megabytes: float  # The server's resident memory afterwards.


def good_requests(folder: Path) -> list[Arrays]:
    """One for each photo: a phrase, and its left half or both halves as boxes."""
    paths = [path for path in sorted(folder.rglob("[!.]*")) if path.suffix.lower() in (".jpg", ".jpeg", ".png")]
    requests = []
    for i, path in enumerate(paths[:PHOTOS]):
        photo = path.read_bytes()
        width, height = Image.open(io.BytesIO(photo)).size
        boxes = [[0, 0, width / 2, height], [width / 2, 0, width / 2, height]][: 2 - i % 2]
        requests.append(
            {
                "image_bytes": np.array([photo], object),
                "texts": np.array([[PHRASES[i % len(PHRASES)]]], object),
                "boxes": np.array([boxes], np.float32),
                "num_boxes": np.array([len(boxes)], np.int32),
            }
        )
    return requests or sys.exit(f"{folder} holds no JPEG or PNG photo.")


@contextmanager
def server_for(base: Path) -> Iterator[tuple[str, psutil.Process]]:
    command = [
        sys.executable,
        "-m",
        "deixis.cli",
        "serve",
        str(base),
        "--builtin",
        "--port",
        "0",
        "--no-rest",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout is not None
            url = process.stdout.readline().strip() or sys.exit("The server did not start.")
            yield url.removeprefix("grpc://"), psutil.Process(process.pid)
        finally:
            process.terminate()


def compare_latency(local: Predictor, remote: Predictor, requests: list[Arrays], pairs: int) -> dict[str, Any]:
    """Times each request both ways in turn, swapping which goes first, so that drift hits both alike."""
    times: dict[str, list[float]] = {"in_process": [], "server": []}
    ways = [("in_process", local), ("server", remote)]
    for i in progress("latency", range(pairs)):
        for way, predictor in ways[:: 1 if i % 2 else -1]:
            start = time.perf_counter()
            predictor.predict("locate", requests[i % len(requests)])
            times[way].append(1_000 * (time.perf_counter() - start))
    medians = {way: statistics.median(each) for way, each in times.items()}
    return {
        "pairs": pairs,
        "median_ms": {way: round(median, 2) for way, median in medians.items()},
        "overhead": round(medians["server"] / medians["in_process"] - 1, 4),
    }


def agree(found: np.ndarray, expected: np.ndarray) -> bool:
    return np.allclose(found, expected, atol=1e-4) if expected.dtype.kind == "f" else np.array_equal(found, expected)


class Load:
    """Clients that each send their next request as soon as the last is answered, and never retry."""

    def __init__(self, address: str, server: psutil.Process, cases: list[tuple[Arrays, Arrays]]) -> None:
        self._address, self._server, self._cases = address, server, cases
        self.outcomes: list[Outcome] = []

    def client(self, numbers: range) -> None:
        with Client(self._address, "refexp", retries=0) as client:
            for number in numbers:
                self.outcomes.append(self._ask(client, number))

    def _ask(self, client: Client, number: int) -> Outcome:
        inputs, expected = self._cases[number % len(self._cases)]
        spoiler = list(SPOILERS)[number // 10 % len(SPOILERS)] if number % 10 == 9 else None
        start, version = time.perf_counter(), None
        try:
            answer = client.prediction("locate", SPOILERS[spoiler](inputs) if spoiler else inputs)
            same = all(agree(answer.outputs[name], array) for name, array in expected.items())
            result, version = "OK" if same else "WRONG_ANSWER", answer.version
        except ServingError as error:
            result = error.code.name
        seconds = time.perf_counter() - start
        return Outcome(spoiler, result, version, seconds, self._server.memory_info().rss / 1e6)


def run_load(load: Load, model: Path, base: Path, clients: int, total: int) -> dict[str, Any]:
    with ThreadPoolExecutor(clients) as pool, progress("load", total=total) as bar:
        start = time.perf_counter()
        running = [pool.submit(load.client, range(i, total, clients)) for i in range(clients)]

        def wait_for(share: float, version: int) -> None:
            """Until `share` of the requests are answered, and one of them by `version`."""
            while not all(each.done() for each in running) and not (
                len(load.outcomes) >= share * total and any(each.version == version for each in load.outcomes)
            ):
                bar.update(len(load.outcomes) - bar.n)
                time.sleep(0.05)

        wait_for(0.3, version=1)
        publish(model, base)
        wait_for(0.5, version=2)
        roll_back(base)
        wait_for(1, version=1)
        for each in running:
            each.result()
        seconds = time.perf_counter() - start
    return summarise(load.outcomes, seconds) | {"clients": clients}


def summarise(outcomes: list[Outcome], seconds: float) -> dict[str, Any]:
    good = [each for each in outcomes if not each.spoiler]
    memory = [statistics.median(part) for part in np.array_split([each.megabytes for each in outcomes], 10)]
    versions = [each.version for each in good if each.version]
    return {
        "good": Counter(each.result for each in good),
        "bad": {name: Counter(each.result for each in outcomes if each.spoiler == name) for name in SPOILERS},
        "answers_by_version": Counter(versions),
        "last_version": versions[-1] if versions else None,
        "requests_per_second": round(len(outcomes) / seconds, 2),
        "good_ms": {f"p{q}": round(1_000 * np.percentile([each.seconds for each in good], q), 1) for q in (50, 99)},
        "median_mb_by_tenth": [round(each) for each in memory],
        "peak_mb": round(max(each.megabytes for each in outcomes)),
        # The third tenth is the last before the push.
        "memory_growth": round(memory[-1] / memory[2] - 1, 4),
    }


def misses(load: dict[str, Any], latency: dict[str, Any]) -> list[str]:
    met = {
        "a good request was lost or answered differently": set(load["good"]) == {"OK"},
        "a bad request did not get INVALID_ARGUMENT": all(
            set(results) == {"INVALID_ARGUMENT"} for results in load["bad"].values()
        ),
        "the push or the rollback did not take effect during the load": (
            2 in load["answers_by_version"] and load["last_version"] == 1
        ),
        f"memory grew by {MAX_MEMORY_GROWTH:.0%} or more": load["memory_growth"] < MAX_MEMORY_GROWTH,
        f"the server adds {MAX_OVERHEAD:.0%} or more to the median latency": latency["overhead"] < MAX_OVERHEAD,
    }
    return [miss for miss, is_met in met.items() if not is_met]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a run's folder or a SavedModel, which is copied and left alone")
    parser.add_argument("photos", type=Path, help="a folder of photos")
    parser.add_argument("--clients", type=int, default=8)
    parser.add_argument("--requests", type=int, default=2_000)
    parser.add_argument("--pairs", type=int, default=100, help="requests to time both ways, with one client")
    arguments = parser.parse_args()
    model, requests = find_saved_model(arguments.model, "refexp"), good_requests(arguments.photos)

    with tempfile.TemporaryDirectory() as scratch:
        base = Path(scratch, "refexp")
        publish(model, base)
        with server_for(base) as (address, server):
            with closing(open_model(model, "locate")) as local, Client(address, "refexp") as remote:
                cases = []
                for request in progress("warming up", requests):
                    remote.predict("locate", request)
                    cases.append((request, local.predict("locate", request)))
                # Only those with two boxes: the median of a mix would fall in the gap between its two costs.
                latency = compare_latency(local, remote, requests[::2], arguments.pairs)
            load = run_load(Load(address, server, cases), model, base, arguments.clients, arguments.requests)

    missed = misses(load, latency)
    print(json.dumps({"load": load, "latency": latency, "missed": missed}, indent=1))
    for miss in missed:
        say(f"Missed: {miss}.")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
