"""The plain HTTP routes of a real `deixis serve`, and of one in front of it."""

import http.client
import json
import shutil
import socket
import subprocess
from contextlib import closing

import pytest
from jsonschema import validate
from openapi_spec_validator import validate as validate_description

from deixis.core.limits import MAX_BOXES
from deixis.serving.server.settings import METRICS_PATH
from tests.app.colour_world import draw
from tests.end_to_end.commands import deixis_json
from tests.serving.harness import eventually, serve

pytestmark = [pytest.mark.large, pytest.mark.xdist_group("colour-world")]


@pytest.fixture(scope="module")
def photo(tmp_path_factory):
    return draw(tmp_path_factory.mktemp("routes") / "photo.png", "red", "blue", "blue")


@pytest.fixture(scope="module")
def own(colour_models, segmenter):
    with serve(colour_models / "served", segmenter, "--max-request-mb", 1) as server:
        yield server


@pytest.fixture(scope="module")
def in_front(own):
    with serve("--upstream", own.url(), "--max-request-mb", 1, "--workers", 1, "--max-queue", 0) as server:
        yield server


@pytest.fixture(params=["own", "in_front"])
def server(request):
    return request.getfixturevalue(request.param)


def post(server, route, *fields):
    """Each field is NAME=TEXT, or a name, a file's name and its content."""
    parts = []
    for field in fields:
        name, *rest = field.split("=", 1) if isinstance(field, str) else field
        head, content = (f'; filename="{rest[0]}"', rest[1]) if len(rest) == 2 else ("", rest[0].encode())
        parts.append(f'--edge\r\nContent-Disposition: form-data; name="{name}"{head}\r\n\r\n'.encode() + content)
    with closing(http.client.HTTPConnection(server.rest_address, timeout=120)) as connection:
        body = b"\r\n".join([*parts, b"--edge--\r\n"])
        connection.request("POST", f"/v1/{route}", body, {"Content-Type": "multipart/form-data; boundary=edge"})
        response = connection.getresponse()
        return response.status, json.load(response)


def upload(photo):
    return "image", photo.name, photo.read_bytes()


@pytest.mark.parametrize(
    ("route", "fields", "options"),
    [
        ("locate", ["phrase=red", "phrase=blue", "phrase=grün", "box="], ["red", "blue", "grün"]),
        ("locate", ["phrase=blue", "masks=true", "model=refexp@1"], ["blue", "--masks"]),
        ("describe", ["box=10,20,40,40", "box=60,20,40,40"], ["--box=10,20,40,40", "--box=60,20,40,40"]),
        ("detect", ["min_confidence=0.5"], ["--min-confidence=0.5"]),
        ("caption", [], []),
    ],
)
def test_a_route_answers_as_json_does_and_as_it_is_described(own, server, photo, monkeypatch, route, fields, options):
    monkeypatch.chdir(photo.parent)
    masks = ["--mask-model", own.url()] * ("--masks" in options)
    printed = deixis_json(route, photo.name, *options, *masks, "--model", own.url())
    assert post(server, route, upload(photo), *fields) == (200, printed)
    assert ("counts" in str(printed), len(printed) > 0) == (bool(masks), True)
    _, described = server.rest("/v1/openapi.json")
    schema = described["paths"][f"/v1/{route}"]["post"]["responses"]["200"]["content"]["application/json"]["schema"]
    validate(printed, schema | {"components": described["components"]})
    kind = described["components"]["schemas"][schema["items"]["$ref"].rpartition("/")[2]]
    assert kind["properties"].keys() == printed[0].keys()


def test_a_reading_a_count_and_a_phrase_that_is_not_understood_come_as_described(colour_models, photo, tmp_path):
    shutil.copytree(colour_models / "reading", tmp_path / "refexp/1")
    with serve(tmp_path) as server:
        status, answers = post(server, "locate", upload(photo), "phrase=blue squares", "phrase=the red wug")
        _, described = server.rest("/v1/openapi.json")
    assert status == 200
    assert [(each["verdict"], each["reading"], each["count"], each["unknown_words"]) for each in answers] == [
        ("found", "each blue square", 2, []),
        ("not_understood", "the red square", None, ["wug"]),
    ]
    for each in answers:
        validate(each, {"$ref": "#/components/schemas/Location", "components": described["components"]})


def test_the_description_is_valid_openapi(own):
    validate_description(own.rest("/v1/openapi.json")[1])


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
def test_curl(own, photo):
    form = ["-F", f"image=@{photo}", "-F", "phrase=the red one"]
    printed = subprocess.check_output(["curl", "-sS", "--noproxy", "*", *form, f"{own.rest_address}/v1/locate"])
    assert json.loads(printed)[0]["box"] == [10, 20, 40, 40]


def test_mistakes_get_a_status_and_a_message(server, photo):
    image = upload(photo)
    for fields, status, words in [
        ([f"image={photo}", "phrase=red"], 400, "opens no URL or path"),
        ([("image", str(photo), b""), "phrase=red"], 400, "is not a JPEG"),
        (["phrase=red"], 400, "Upload one photo"),
        ([image, image, "phrase=red"], 400, "Upload one photo"),
        ([image], 400, "'phrase' is missing"),
        ([image, "phrases=red"], 400, "Did you mean 'phrase'"),
        ([image, "phrase=?"], 400, "no word in it"),
        ([image, "phrase=red", "phrase=", "phrase=blue"], 400, "Phrase 2, '', has no word"),
        ([image, "phrase=", "phrase="], 400, "'phrase' is missing"),
        ([image, "phrase=red", "box=10,20,40,40", "box="], 400, "'' is not a box"),
        ([image, "phrase=red", *["box=10,20,40,40"] * (MAX_BOXES + 1)], 400, f"at most {MAX_BOXES}"),
        ([image, *["phrase=red"] * 257], 400, "at most 256"),
        ([image, "phrase=red", "box=1,2,3"], 400, "is not a box"),
        ([image, "phrase=red", "box=500,500,9,9"], 400, "photo.png: the box"),
        ([image, "phrase=red", "masks=perhaps"], 400, "'masks'"),
        ([image, "phrase=red", "model=caption"], 400, "no signature 'locate'"),
        ([image, "phrase=red", f"model={photo.parent}"], 400, "'model'"),
        ([image, "phrase=red", "model=other"], 404, "No model is called 'other'"),
        ([image, "phrase=red", "model=refexp@7"], 404, "Version 7"),
        ([("image", "large.png", bytes(2**20 + 1)), "phrase=red"], 413, "over 1 MB"),
    ]:
        code, body = post(server, "locate", *fields)
        assert (code, words in body["error"]) == (status, True), body
    assert post(server, "describe", image, "box=10,20,40,40", "box=", "box=60,20,40,40")[0] == 400
    assert (server.rest("/v1/locate")[0], server.rest("/v1/locate", {"image": "photo.png"})[0]) == (400, 400)
    assert "Traceback" not in server.log()


def test_requests_share_the_queue_and_are_counted(in_front, photo):
    def count(status):
        series = f':tensorflow:serving:request_count{{model_name="refexp",status="{status}"}} '
        return int(in_front.rest(METRICS_PATH)[1].partition(series)[2].partition("\n")[0] or 0)

    answered = count("OK")
    assert (post(in_front, "detect", upload(photo))[0], count("OK")) == (200, answered + 1)
    host, port = in_front.rest_address.split(":")
    with socket.create_connection((host, port), timeout=120) as slow:
        head = "Content-Type: multipart/form-data; boundary=edge\r\nContent-Length: 99\r\nExpect: 100-continue"
        slow.sendall(f"POST /v1/detect HTTP/1.1\r\nHost: {host}\r\n{head}\r\n\r\n".encode())
        assert b"100 Continue" in slow.recv(100)  # It now has the only place.
        assert (post(in_front, "detect", upload(photo))[0], count("UNAVAILABLE")) == (503, 1)
    eventually(lambda: post(in_front, "detect", upload(photo))[0] == 200)
