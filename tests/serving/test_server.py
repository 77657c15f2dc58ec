"""What the built-in server promises beyond TF Serving's protocol, and the client's retries and TLS."""

import base64
import datetime
import http.client
import ipaddress
import json
import platform
import shutil
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager

import grpc
import numpy as np
import psutil
import pytest

from deixis.serving.export.card import write_card
from deixis.serving.runtime import protos
from deixis.serving.runtime.client import Client
from deixis.serving.runtime.status import Code, ServingError
from deixis.serving.runtime.tensors import write_tensors
from deixis.serving.runtime.versions import publish, roll_back
from deixis.serving.server.grpc_api import start_grpc
from deixis.serving.server.repository import Repository, config_for_folders
from deixis.serving.server.rest_api import start_rest
from deixis.serving.server.service import Service
from deixis.serving.server.settings import ServerSettings
from tests.serving.harness import DEIXIS, Server, as_json, assert_agreement, eventually, serve
from tests.serving.tiny_models import locate_inputs, photo_bytes, save_gated, save_stand_in

pytestmark = [pytest.mark.large, pytest.mark.xdist_group("serving")]
PREDICT, SPIN = "/v1/models/refexp:predict", b'{"signature_name": "spin", "inputs": [7]}'
BASE64 = base64.b64encode(photo_bytes()).decode()
ONE_STEP, FOR_EVER = ({"steps": np.array([steps])} for steps in (1, 10**15))


def code_of(function, *arguments):
    try:
        function(*arguments)
    except ServingError as error:
        return error.code
    return Code.OK


@pytest.fixture(scope="module")
def models(stand_in, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models é [1]")
    for name in ("refexp", "broken", "heavy"):
        publish(stand_in, folder / name)
    write_card(folder / "refexp/1", {}, "")  # As one of ours, whose rows are independent.
    return folder


@pytest.fixture(scope="module")
def server(models):
    with serve(models, "--builtin", "--workers", 1, "--max-request-mb", 1, "--max-rows", 5) as server:
        yield server


def test_it_listens_only_on_loopback(server):
    listening = [each for each in psutil.Process(server.process.pid).net_connections() if each.status == "LISTEN"]
    assert [each.laddr.ip.removeprefix("::ffff:") for each in listening] == ["127.0.0.1"] * 2


def test_a_deadline_frees_the_only_worker(server):
    with Client(server.grpc_address, "refexp", timeout=1) as slow, Client(server.grpc_address, "refexp") as client:
        assert code_of(slow.predict, "spin", FOR_EVER) == Code.DEADLINE_EXCEEDED
        assert code_of(client.predict, "locate", locate_inputs()) == Code.OK


def rows_of(count):
    rows = [locate_inputs(photo_bytes(40 * row), [b"left", b"right"][row % 2]) for row in range(count)]
    return {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}


def test_rows_asked_one_by_one_get_the_answers_of_the_whole_up_to_a_limit(server, models):
    assert len(set(assert_agreement(server, "refexp", models / "refexp", "locate", rows_of(5))["match"].flat)) == 5
    with Client(server.grpc_address, "refexp") as client:
        with pytest.raises(ServingError, match=r"has 6 rows, and the limit is 5\. .*--max-rows"):
            client.predict("locate", rows_of(6))
        assert code_of(client.predict, "locate", rows_of(2) | {"num_boxes": np.int32([2, 3])}) == Code.INVALID_ARGUMENT


def test_the_rows_of_another_makers_model_stay_together(server):
    body = {"signature_name": "spin", "inputs": [2, 3, 4, 5, 6, 7]}  # Every row gets the first one's answer.
    assert server.rest("/v1/models/heavy:predict", body) == (200, {"outputs": [2] * 6})


class Stalled:
    """A server in this process whose only worker is held, with `places` to wait in."""

    def __init__(self, models, cleanup, places):
        repository, self.spec = Repository(), protos.ModelSpec(name="refexp")
        repository.start(config_for_folders([models / "refexp"]))
        self.service, settings = Service(repository, 1, places), ServerSettings(port=0)
        grpc_server, port = start_grpc(self.service, settings)
        cleanup.callback(grpc_server.stop, 0)
        rest = start_rest(self.service, settings, 0)
        cleanup.callback(rest.drain, 0)
        self.server = Server(None, f"127.0.0.1:{port}", f"127.0.0.1:{rest.port}", None)
        self.release, self.ran, self.after_each = threading.Event(), [], lambda: None
        cleanup.enter_context(self.service.admitted(self.spec, "GRPC"))
        cleanup.enter_context(self.service.queued(self.spec, self._hold, None))
        cleanup.callback(self.release.set)

    def _hold(self, turn):
        predict = turn.session.predict

        def noted(signature, *rest):
            self.ran.append(signature)
            outputs = predict(signature, *rest)
            self.after_each()
            return outputs

        turn.session.predict = noted
        self.release.wait()

    def wait_for(self, status):
        """Until the metrics count a request with `status`."""
        eventually(lambda: f'status="{status}"' in self.service.metrics.page())

    def wait_for_jobs(self, count):
        """The held one counts too."""
        eventually(lambda: len(self.service.unfinished) == count)

    def signatures_run(self):
        """Frees the worker, and sends one `echo` after whatever waits."""
        self.release.set()
        assert self.server.rest(PREDICT, {"signature_name": "echo", "inputs": ["a"]})[0] == 200
        return self.ran


@pytest.fixture
def stalled(models, request):
    with ExitStack() as cleanup:
        yield Stalled(models, cleanup, places=getattr(request, "param", 1))


@contextmanager
def begun(server, *headers):
    """A socket on which a Predict request's headers have been sent, and its stream of answers."""
    host, port = server.rest_address.split(":")
    with socket.create_connection((host, port), timeout=120) as caller, caller.makefile("rb") as answers:
        caller.sendall("\r\n".join([f"POST {PREDICT} HTTP/1.1", f"Host: {host}", *headers, "", ""]).encode())
        yield caller, answers


@contextmanager
def calling(server):
    """Yields a function that begins a gRPC call, and returns its future."""
    with grpc.insecure_channel(server.grpc_address) as channel:

        def begin(signature, inputs, timeout=None):
            request = protos.PredictRequest(model_spec={"name": "refexp", "signature_name": signature})
            write_tensors(inputs, request.inputs)
            method = channel.unary_unary("/tensorflow.serving.PredictionService/Predict")
            return method.future(request.SerializeToString(), timeout)

        yield begin


@pytest.mark.parametrize("stalled", [2], indirect=True)
def test_a_request_of_many_rows_lets_others_in_between_them(stalled, monkeypatch):
    monkeypatch.setattr("deixis.serving.server.service._SLICE_SECONDS", 0)
    with calling(stalled.server) as begin:
        calls = []

        def send_another():
            stalled.after_each = lambda: None
            calls.append(begin("echo", {"texts": np.array([b"a"], object)}))
            stalled.wait_for_jobs(2)  # The held one is over.

        stalled.after_each = send_another
        stalled.release.set()
        stalled.wait_for_jobs(0)
        begin("locate", rows_of(3)).result()
        calls[0].result()
    assert stalled.ran == ["locate", "echo", "locate", "locate"]


def test_the_other_rows_of_a_cancelled_call_never_run(stalled):
    with calling(stalled.server) as begin:
        call = begin("locate", rows_of(3))
        stalled.wait_for_jobs(2)

        def cancel():
            stalled.after_each = lambda: None
            call.cancel()
            eventually(lambda: all(job.is_abandoned for job in set(stalled.service.unfinished)))

        stalled.after_each = cancel
        stalled.release.set()
        stalled.wait_for("CANCELLED")
    assert stalled.signatures_run() == ["locate", "echo"]


def test_a_full_queue_refuses(stalled):
    with calling(stalled.server) as begin:
        waiting = begin("spin", ONE_STEP)
        stalled.wait_for_jobs(2)
        assert begin("spin", ONE_STEP).code() == grpc.StatusCode.UNAVAILABLE
        assert stalled.server.rest(PREDICT, SPIN)[0] == 503
        stalled.release.set()
        assert waiting.code() == grpc.StatusCode.OK


@pytest.mark.parametrize("stalled", [4], indirect=True)  # A caller gives up a little before its place is free.
def test_work_whose_deadline_passes_in_the_queue_never_runs(stalled, monkeypatch):
    monkeypatch.setattr("deixis.serving.server.grpc_api._CLOCK_SLACK_SECONDS", 3_600)  # However late a call arrives.
    with calling(stalled.server) as begin:

        def expires_in_the_queue(seconds):
            call = begin("spin", ONE_STEP, seconds)
            eventually(lambda: call.done() or len(stalled.service.unfinished) == 2)
            return not call.done() and call.code() == grpc.StatusCode.DEADLINE_EXCEEDED

        assert any(map(expires_in_the_queue, (1, 8, 64)))  # On a busy machine, a short one may expire on its way.
    stalled.wait_for("DEADLINE_EXCEEDED")
    stalled.wait_for_jobs(1)
    with monkeypatch.context() as patch:
        patch.setattr("deixis.serving.server.rest_api._DEADLINE_SECONDS", 0.01)
        assert stalled.server.rest(PREDICT, SPIN)[0] == 504
    assert stalled.signatures_run() == ["echo"]


def test_the_work_of_a_caller_who_hangs_up_never_runs(stalled):
    with begun(stalled.server, f"Content-Length: {len(SPIN)}") as (caller, _):
        caller.sendall(SPIN)
        stalled.wait_for_jobs(2)
    stalled.wait_for("CANCELLED")
    assert stalled.signatures_run() == ["echo"]


def test_the_work_of_a_cancelled_call_never_runs(stalled):
    with calling(stalled.server) as begin:
        call = begin("spin", ONE_STEP)
        stalled.wait_for_jobs(2)
        call.cancel()
        stalled.wait_for("CANCELLED")
    assert stalled.signatures_run() == ["echo"]


def test_a_full_queue_refuses_before_the_body_is_sent(stalled):
    headers = f"Content-Length: {len(SPIN)}", "Expect: 100-continue"
    with begun(stalled.server, *headers) as (_, admitted):
        assert admitted.readline().split()[1] == b"100"
        with begun(stalled.server, *headers) as (_, refused):
            assert refused.readline().split()[1] == b"503"
        assert stalled.server.rest(PREDICT, b" " * 2**24)[0] == 503  # For a caller who listens only after sending.


def test_a_body_that_is_held_back_is_asked_for(server):
    with begun(server, f"Content-Length: {len(SPIN)}", "Expect: 100-continue", "Connection: close") as (
        caller,
        answers,
    ):
        assert answers.readline() == b"HTTP/1.1 100 Continue\r\n"
        caller.sendall(SPIN)
        assert answers.read().endswith(b'{"outputs": [7]}\n')


@pytest.mark.parametrize(("header", "body"), [("Content-Length: -1", b""), ("Transfer-Encoding: chunked", b"z\r\n")])
def test_a_malformed_length_is_refused_quietly(server, header, body):
    with begun(server, header) as (caller, answers):
        caller.sendall(body)
        assert answers.readline().split()[1] == b"400"
    assert "Traceback" not in server.log()


def test_a_malformed_chunk_is_refused_while_the_body_is_being_read(server):
    with begun(server, "Transfer-Encoding: chunked", "Expect: 100-continue") as (caller, answers):
        assert answers.readline() + answers.readline() == b"HTTP/1.1 100 Continue\r\n\r\n"
        caller.sendall(b"z\r\n")
        assert answers.readline().split()[1] == b"400"
    assert "Traceback" not in server.log()


def test_a_caller_who_falls_silent_is_given_up(stalled, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("deixis.serving.server.http_server._SILENCE_SECONDS", 0.01)
        with begun(stalled.server, "Content-Length: 9") as (_, answers):
            assert answers.readline().split()[1] == b"408"
    assert stalled.signatures_run() == ["echo"]


def test_connections_are_bounded(stalled, monkeypatch):
    monkeypatch.setattr("deixis.serving.server.http_server.MAX_CONNECTIONS", 3)
    with ExitStack() as cleanup:
        for _ in range(3):
            connection = cleanup.enter_context(closing(http.client.HTTPConnection(stalled.server.rest_address)))
            connection.request("GET", "/v1/models/refexp")
            assert connection.getresponse().status == 200
        with socket.create_connection((connection.host, connection.port), timeout=120) as one_more:
            assert one_more.recv(12) == b"HTTP/1.1 503"


def test_ipv6(stalled):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("there is no IPv6 loopback")
    rest = start_rest(stalled.service, ServerSettings(host="::1"), 0)
    try:
        assert Server(None, "", f"[::1]:{rest.port}", None).rest("/v1/models/refexp")[0] == 200
    finally:
        rest.drain(0)


def test_large_requests_are_refused(server):
    with Client(server.grpc_address, "refexp") as client:
        assert code_of(client.predict, "echo", {"texts": [b"a" * 2**21]}) == Code.RESOURCE_EXHAUSTED
    assert server.rest("/v1/models/refexp:predict", {"signature_name": "echo", "inputs": ["a" * 2**21]})[0] == 413
    assert server.rest(PREDICT, iter([b" " * 2**19] * 3)) == (413, {"error": "The body is over 1 MB."})


def test_a_large_body_waits_on_disk_and_is_refused_if_it_cannot(stalled, monkeypatch, tmp_path):
    stalled.release.set()
    body = {"signature_name": "echo", "inputs": ["a" * 2**19]}
    assert stalled.server.rest(PREDICT, body)[1]["outputs"]["lengths"] == [2**19]
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "absent"))
    status, content = stalled.server.rest(PREDICT, body)
    assert (status, "can't store the body" in content["error"]) == (503, True)


def test_chunked_bodies_on_a_kept_connection(server):
    with closing(http.client.HTTPConnection(server.rest_address)) as connection:
        for steps in (2, 3):
            pieces = iter([b'{"signature_name": "spin", ', b'"inputs": [%d]}' % steps])
            connection.request("POST", "/v1/models/refexp:predict", pieces)
            assert json.load(connection.getresponse()) == {"outputs": [steps]}


@pytest.mark.parametrize(
    "body",
    [
        {"signature_name": "spin", "inputs": [1.5]},
        {"signature_name": "spin", "inputs": [2**70]},
        {"signature_name": "spin", "inputs": [1, [1]]},
        {"signature_name": "echo", "inputs": [{"b64": "not base64!"}]},
        {"signature_name": "echo", "inputs": ["\ud800"]},
        {"signature_name": "echo", "inputs": None},
        b"[" * 100_000,
        b"\xff\xfe\xff",
    ],
    ids=lambda body: ascii(body)[:50],
)
def test_odd_json_is_the_callers_mistake(server, body):
    assert server.rest("/v1/models/refexp:predict", body)[0] == 400


@pytest.mark.parametrize(
    ("photo", "cause"),
    [
        (BASE64, "'image_bytes' holds base64 as plain text"),
        (f"data:image/jpeg;base64,{BASE64}", "'image_bytes' holds base64 as plain text"),
        ({"b64": BASE64.replace("/", "_").replace("+", "-")}, "the URL-safe kind"),
        ({"b64": f"data:image/jpeg;base64,{BASE64}"}, "a data URL"),
        ({"b64": BASE64[8:]}, None),
    ],
    ids=["bare", "bare URL", "URL-safe", "URL", "damaged"],
)
def test_a_mistake_with_base64_is_named(server, photo, cause):
    inputs = {name: as_json(array) for name, array in locate_inputs().items()} | {"image_bytes": [photo]}
    status, body = server.rest(PREDICT, {"inputs": inputs})
    assert status == 400
    assert cause in body["error"] if cause else "base64" not in body["error"]


def test_a_half_copied_version_is_not_served_until_it_is_whole(server, models, stand_in):
    shutil.copytree(stand_in, models / "broken" / "draft", ignore=shutil.ignore_patterns("*.data-*"))
    (models / "broken" / "draft").rename(models / "broken" / "2")
    publish(stand_in, models / "newcomer")
    with Client(server.grpc_address, "broken") as client:
        eventually(lambda: client.versions().get(2) == "END")
        assert client.prediction("locate", locate_inputs()).version == 1
        failure = server.rest("/v1/models/broken/versions/2")[1]["model_version_status"][0]["status"]
        assert "does not load" in failure["error_message"]
        shutil.copy(next(stand_in.glob("variables/*.data-*")), models / "broken/2/variables")
        eventually(lambda: client.versions() == {1: "END", 2: "AVAILABLE"})
    eventually(lambda: "Serving newcomer 1." in server.log())


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="arenas are glibc's")
def test_unloading_gives_the_memory_back(server, models, tmp_path):
    def megabytes():
        memory = psutil.Process(server.process.pid).memory_info()
        return (memory.rss - memory.shared) / 1e6  # The system pages libraries in and out as it likes.

    save_stand_in(tmp_path, ballast=25_000_000)  # 100 MB.
    with Client(server.grpc_address, "heavy") as client:
        before = megabytes()
        publish(tmp_path, models / "heavy")
        eventually(lambda: client.versions() == {1: "END", 2: "AVAILABLE"})
        assert megabytes() > before + 80
        roll_back(models / "heavy")
        eventually(lambda: client.versions() == {1: "AVAILABLE", 2: "END"})
        assert megabytes() < before + 20


def test_a_port_in_use_is_one_line(server, models):
    port = server.grpc_address.split(":")[1]
    command = [*DEIXIS, "serve", models / "refexp", "--port", port, "--no-rest", "--builtin"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert result.returncode == 2
    assert result.stderr.splitlines() == [
        "Serving refexp 1.",
        f"deixis: Could not listen on 127.0.0.1:{port}. Check --host, that --port is free.",
    ]


@pytest.fixture
def gated(tmp_path):
    """The folder of a model's two versions. Asked with 7, it makes `started` beside that and waits for `gate`."""
    model = save_gated(tmp_path / "model", tmp_path / "started", tmp_path / "gate")
    for _ in range(2):
        publish(model, tmp_path / "refexp")
    return tmp_path / "refexp"


def is_listening(address):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", int(address.split(":")[1]))) == 0


def test_labels_follow_the_config_and_sigterm_drains(gated, tmp_path):
    def label_as_stable(version):
        (tmp_path / "draft").write_text(
            f"model_config_list {{ config {{ name: 'refexp' base_path: '{gated}' model_platform: 'tensorflow'"
            f" model_version_policy {{ specific {{ versions: {version} }} }}"
            f" version_labels {{ key: 'stable' value: {version} }} }} }}"
        )
        return (tmp_path / "draft").replace(tmp_path / "models.config")

    with (
        ThreadPoolExecutor() as pool,
        serve("--config", label_as_stable(1), "--builtin", "--drain-seconds", 600) as server,
        Client(server.grpc_address, "refexp", "stable", retries=0) as client,
    ):
        assert client.prediction("", {"x": np.float32([1])}).version == 1
        label_as_stable(2)
        eventually(lambda: client.prediction("", {"x": np.float32([1])}).version == 2)

        # A gRPC request that is running, and a REST one that is half sent.
        running, body = pool.submit(client.predict, "", {"x": np.float32([7])}), b'{"inputs": [1]}'
        eventually((tmp_path / "started").exists)
        with begun(server, f"Content-Length: {len(body)}", "Expect: 100-continue") as (caller, answers):
            assert answers.readline().split()[1] == b"100"
            server.process.terminate()
            eventually(lambda: not is_listening(server.rest_address))
            caller.sendall(body)
            (tmp_path / "gate").touch()
            assert answers.read().endswith(b'{"outputs": [1.0]}\n')
        assert running.result()["y"].tolist() == [7]
        assert server.process.wait(120) == 0


@pytest.mark.parametrize("over", ["gRPC", "REST"])
def test_the_process_ends_although_a_request_never_would(gated, tmp_path, over):
    with (
        ThreadPoolExecutor() as pool,
        serve(gated, "--builtin", "--drain-seconds", 1) as server,
        Client(server.grpc_address, "refexp", timeout=3_600, retries=0) as client,
    ):
        if over == "gRPC":
            endless = pool.submit(client.predict, "", {"x": np.float32([7])})
        else:
            endless = pool.submit(server.rest, PREDICT, {"inputs": [7]})
        eventually((tmp_path / "started").exists)
        server.process.terminate()
        assert server.process.wait(120) == 0
        assert isinstance(endless.exception(), ServingError | ConnectionError)  # Not REST's own deadline, a 504.
        assert "Traceback" not in server.log()


def self_signed(folder):
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key, pem = ec.generate_private_key(ec.SECP256R1()), serialization.Encoding.PEM
    name, now, day = x509.Name.from_rfc4514_string("CN=test"), datetime.datetime.now(), datetime.timedelta(1)
    loopback = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    certificate = builder.add_extension(loopback, critical=False).sign(key, hashes.SHA256())
    (folder / "cert.pem").write_bytes(certificate.public_bytes(pem))
    (folder / "key.pem").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return folder / "cert.pem", folder / "key.pem"


def test_tls(models, tmp_path):
    cert, key = self_signed(tmp_path)
    with serve(models / "refexp", "--builtin", "--tls-cert", cert, "--tls-key", key) as server:
        codes = []
        for options in ({"root_certificates": cert}, {"tls": True}, {}):
            with Client(server.grpc_address, "refexp", retries=0, **options) as client:
                codes.append(code_of(client.predict, "locate", locate_inputs()))
    assert codes == [Code.OK, Code.UNAVAILABLE, Code.UNAVAILABLE]


@pytest.mark.parametrize(
    ("answers", "calls", "code"),
    [
        (["UNAVAILABLE", "UNAVAILABLE", "OK"], 3, Code.OK),
        (["UNAVAILABLE"] * 4, 3, Code.UNAVAILABLE),
        (["INTERNAL", "OK"], 1, Code.INTERNAL),
    ],
)
def test_the_client_retries_only_unavailable(answers, calls, code):
    heard = []

    def predict(request, context):
        context.set_code(grpc.StatusCode[answers[len(heard)]])
        heard.append(request)
        return protos.PredictResponse().SerializeToString()

    methods = {"Predict": grpc.unary_unary_rpc_method_handler(predict)}
    handler = grpc.method_handlers_generic_handler("tensorflow.serving.PredictionService", methods)
    server = grpc.server(ThreadPoolExecutor(1), [handler])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        with Client(f"127.0.0.1:{port}", "m", retries=2) as client:
            assert (code_of(client.predict, "s", {}), len(heard)) == (code, calls)
    finally:
        server.stop(0)
