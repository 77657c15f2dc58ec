"""Real processes that are killed, interrupted or out of disk."""

import json
import os
import resource
import signal
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.end_to_end.small_runs import outcome, refexp  # noqa: F401

pytestmark = [pytest.mark.large, pytest.mark.xdist_group("faults")]


def start(refexp, folder, out="run", **options):
    command = [sys.executable, "-m", "deixis.cli", "run", *refexp.arguments, "--out", str(folder / out)]
    environment = os.environ | {"DEIXIS_CACHE": str(folder / "cache")}
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, env=environment, start_new_session=True, **pipes, **options)


def stop_when(process, folder, pattern, how=signal.SIGKILL):
    while not any(folder.glob(pattern)):
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.002)
    os.killpg(process.pid, how)
    return process.communicate()[1]


def test_a_run_killed_in_every_stage_ends_as_an_uninterrupted_one(refexp, tmp_path):
    midway = {
        "feature_gen": "*.scratch/results-*/[!.]*.done",
        "trainer": "*.scratch/checkpoint.npz",
        "exporter": ".draft-*/model/variables",
    }
    said = ""
    for stage in json.loads((refexp.out / "run.json").read_text())["artifacts"]:
        pattern = f"run/artifacts/{stage}/{midway.get(stage, '*')}"
        said += stop_when(start(refexp, tmp_path), tmp_path, pattern)
    last = start(refexp, tmp_path)
    said += last.communicate()[1]
    assert (last.returncode, outcome(tmp_path / "run")) == (0, outcome(refexp.out))
    assert ("resuming with 1 of 3 shards done" in said, said.count("epoch 1/3:")) == (True, 1)
    assert [path.name for path in (tmp_path / "run/serving/refexp").iterdir() if path.is_dir()] == ["1"]


def test_ctrl_c_a_full_disk_and_other_runs_each_end_in_a_message_and_then_the_same_model(refexp, tmp_path):
    # A shell's background job ignores Ctrl-C, and its children would inherit that.
    first = start(refexp, tmp_path, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    said = stop_when(first, tmp_path, "cache/v1/*/*/[!.]*.npz", signal.SIGINT)
    assert (first.returncode, said.splitlines()[-1], "Traceback" in said) == (130, "deixis: interrupted.", False)
    entry = next(tmp_path.glob("cache/v1/*/*/[!.]*.npz"))
    entry.write_bytes(entry.read_bytes()[:-100])

    for room in (30_000, 3_000_000):  # Too little for a shard, and for the export.
        cramped = start(refexp, tmp_path, preexec_fn=lambda n=room: resource.setrlimit(resource.RLIMIT_FSIZE, (n, n)))
        said = cramped.communicate()[1]
        assert (cramped.returncode, "The disk is full" in said, "Traceback" in said) == (2, True, False), said
        assert not (tmp_path / "run/serving").exists()

    runs = [start(refexp, tmp_path, out) for out in ("run", "run", "another")]
    messages = [each.communicate()[1] for each in runs]
    assert sorted(each.returncode for each in runs) == [0, 0, 2]
    assert sum("Another run is using" in message for message in messages) == 1
    assert outcome(tmp_path / "run") == outcome(tmp_path / "another") == outcome(refexp.out)


def test_a_download_that_breaks_off_gives_a_message_and_is_never_used(tmp_path):
    weights, is_broken = os.urandom(50_000), True

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.first = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").rstrip("-"))
            self.send_response(206 if self.first else 200)
            for header in {"Content-Length": len(weights) - self.first, "ETag": "1", "X-Repo-Commit": "c" * 40}.items():
                self.send_header(*header)
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(weights[self.first : 20_000 if is_broken else None])

    def fetch():
        script = (
            "import time; time.sleep = lambda _: None; from deixis.models.pretrained import PretrainedSource; "
            "print(PretrainedSource('maker/net', 'maker/net', 'backbone').fetch().stat().st_size)"
        )
        own = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HUB_CACHE": str(tmp_path), "no_proxy": "*"}
        return subprocess.run([sys.executable, "-c", script], env=os.environ | own, capture_output=True, text=True)

    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        assert "could not be downloaded" in fetch().stderr
        is_broken = False
        assert fetch().stdout == "50000\n"
        server.shutdown()
