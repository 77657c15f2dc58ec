import base64
import http.client
import shutil
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

import numpy as np
import pytest
from playwright.sync_api import expect

from deixis.core.errors import DeixisError
from deixis.models.few_shot.background import BackgroundSampler, l2_normalize
from deixis.models.few_shot.known import KnownWords
from deixis.serving.export.card import TRAINED_WEIGHTS, write_card
from deixis.ui.actions import Actions, starting_models
from deixis.ui.server import MAX_FILES, MAX_REQUEST_BYTES, listen
from tests.app.colour_world import SIZE, SLOTS, draw, phrase
from tests.browser import chromium_page
from tests.models.tiny_siglip import WIDTH, tiny_siglip

pytestmark = [pytest.mark.large, pytest.mark.xdist_group("colour-world")]

expect.set_options(timeout=60_000)


@contextmanager
def served(model, teach_to):
    server, address = listen(Actions(starting_models([str(model)], teach_to), teach_to), port=0)
    try:
        yield address
    finally:
        server.drain(0)


@pytest.fixture(scope="module")
def address(colour_models, tmp_path_factory):
    with served(colour_models / "served", tmp_path_factory.mktemp("taught")) as address:
        yield address


@pytest.fixture(scope="module")
def page():
    with chromium_page() as page:
        yield page


def start(page, address):
    page.goto("about:blank")  # An address that differs only after `#` would not be loaded again.
    page.goto(address)
    expect(page.locator("#finding")).to_be_visible()


def drop(page, selector, *paths):
    files = [[path.name, base64.b64encode(path.read_bytes()).decode()] for path in paths]
    transfer = page.evaluate_handle(
        """files => {
            const transfer = new DataTransfer();
            for (const [name, text] of files) {
                transfer.items.add(new File([Uint8Array.from(atob(text), (c) => c.charCodeAt(0))], name));
            }
            return transfer;
        }""",
        files,
    )
    page.dispatch_event(selector, "drop", {"dataTransfer": transfer})


def on_screen(page, x, y):
    frame = page.locator("#stage img").bounding_box()
    return frame["x"] + x * frame["width"] / SIZE[0], frame["y"] + y * frame["height"] / SIZE[1]


def assert_lit(page, box):
    shown = page.locator(".lit").bounding_box()
    corners = [shown["x"], shown["y"], shown["x"] + shown["width"], shown["y"] + shown["height"]]
    x, y, width, height = box
    assert corners == pytest.approx([*on_screen(page, x, y), *on_screen(page, x + width, y + height)], abs=1)


def test_a_dropped_photo_is_captioned_searched_and_described_by_mouse(page, address, tmp_path):
    hosts = set()
    page.on("request", lambda request: hosts.add(urlsplit(request.url).netloc))
    start(page, address)
    drop(page, "#viewer", draw(tmp_path / "<i>turned.png", "red", "blue", orientation=6))
    expect(page.locator("#caption")).to_have_text("=a <b>red</b> square")
    expect(page.locator("#photo-name")).to_have_text("<i>turned.png, 160 × 80")

    page.fill("#phrase", "the blue wug")
    page.click("#locate button")
    expect(page.locator("#located")).to_contain_text("Found, with a chance of 95%")
    expect(page.locator("#located")).to_contain_text("never learnt: wug")
    assert_lit(page, SLOTS[1])

    page.mouse.click(*on_screen(page, 30, 40))
    expect(page.locator("#described")).to_contain_text(phrase("red"))
    assert_lit(page, SLOTS[0])

    page.mouse.move(*on_screen(page, 90, 50))  # Backwards, and inside a box, which must not take it for a click.
    page.mouse.down()
    page.mouse.move(*on_screen(page, 70, 30), steps=2)
    page.mouse.up()
    expect(page.locator("#described")).to_have_text(f"{phrase('blue')}Box 70, 30, 20, 20. Clarity 49%.")
    assert_lit(page, [70, 30, 20, 20])
    assert hosts - {""} == {urlsplit(address).netloc}


def test_everything_can_be_done_from_the_keyboard(page, address, tmp_path):
    # Playwright starts to catch choosers some time after their first listener is added, and a key can come sooner.
    page.on("filechooser", lambda _: None)
    start(page, address)
    page.keyboard.press("Tab")
    with page.expect_file_chooser() as chooser:
        page.keyboard.press("Space")
    chooser.value.set_files(draw(tmp_path / "a.png", "red", "green", "red"))
    expect(page.locator(".box")).to_have_count(3)

    page.keyboard.type("blue\n")
    expect(page.locator("#located")).to_contain_text("Not here.")
    expect(page.locator(".lit")).to_have_count(0)
    page.keyboard.press("Control+A")
    page.keyboard.type("red\n")
    expect(page.locator("#located")).to_contain_text("Which one")
    expect(page.locator(".lit")).to_have_text([phrase("red")] * 2)
    page.keyboard.press("Control+A")
    page.keyboard.type("green\n")
    expect(page.locator("#located")).to_contain_text("Box 60, 20, 40, 40")
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#described")).to_contain_text(f"{phrase('red')}Box 110, 20, 40, 40. Clarity 49%")
    for key in ("Delete", "Shift+Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#described")).to_contain_text(f"{phrase('red')}Box 10, 20, 40, 40. Clarity 95%")
    for _ in range(4):
        page.keyboard.press("Tab")
    page.keyboard.type("120, 30, 20, 99\n")
    expect(page.locator("#described")).to_contain_text(f"{phrase('red')}Box 120, 30, 20, 50")


def test_progress_and_errors_are_shown(page, address, tmp_path):
    start(page, address)
    odd = tmp_path / "a; b;c=é 100%.jpg"
    odd.write_text("not a photo")
    page.set_input_files("#photo", odd)
    expect(page.get_by_role("alert")).to_contain_text(f"{odd.name} is not a JPEG")
    (tmp_path / "notes.jpg").write_text("not a photo")
    page.set_input_files("#photo", tmp_path / "notes.jpg")
    expect(page.get_by_role("alert")).to_contain_text("notes.jpg is not a JPEG")

    page.set_input_files("#photo", draw(tmp_path / "a.png", "red", "blue"))
    expect(page.locator(".box")).to_have_count(2)
    page.keyboard.type("?!\n")
    expect(page.get_by_role("alert")).to_contain_text("has no word in it")

    drop(page, "#teaching", tmp_path / "notes.jpg")
    page.fill("#word", "note")
    page.keyboard.press("Enter")
    expect(page.locator("#taught").get_by_role("alert")).to_contain_text("None of these models can be taught")

    held = []
    page.route("**/locate", lambda route: held.append(route), times=1)
    page.press("#phrase", "Enter")
    expect(page.get_by_role("progressbar", name="Finding it")).to_be_visible()
    while not held:
        page.wait_for_timeout(10)
    held[0].abort()
    expect(page.locator("#located").get_by_role("alert")).to_contain_text("still running")


def test_a_word_taught_from_dropped_photos_is_used_at_once(page, colour_models, tmp_path):
    models = shutil.copytree(colour_models / "served", tmp_path / "models")
    captioner, vectors = models / "caption/1", l2_normalize(np.random.default_rng(0).standard_normal((40, WIDTH)))
    write_card(captioner, {"id": "0", "recipe": {"backbone": {"weights": str(tiny_siglip(tmp_path / "siglip"))}}}, "")
    KnownWords(["circle", "star"], vectors[:2], ["circle", "star"]).write(captioner / TRAINED_WEIGHTS)
    background = BackgroundSampler()
    background.add(vectors)
    background.write(captioner / TRAINED_WEIGHTS)

    with served(models, tmp_path / "taught") as address:
        start(page, address)
        drop(page, "#viewer", draw(tmp_path / "a.png", "red"))
        expect(page.locator("#caption")).to_have_text("=a <b>red</b> square")
        drop(page, "#teaching", draw(tmp_path / "b.png", "green"), draw(tmp_path / "c.png", "green", "green"))
        page.fill("#word", "Sea Tile")
        page.keyboard.press("Enter")
        expect(page.locator("#taught")).to_contain_text("Learnt “sea tile” from 2 photos.")
        expect(page.locator("#taught")).to_contain_text("unchecked")
        expect(page.locator("#caption")).to_have_text("=a <b>red</b> square or sea tile")
    assert starting_models([], tmp_path / "taught") == {"refexp": None, "caption": str(tmp_path / "taught/caption")}


def test_only_the_page_itself_can_ask(address):
    url = urlsplit(address)

    def status(method, path, **headers):
        with closing(http.client.HTTPConnection(url.netloc, timeout=120)) as connection:
            connection.request(method, path, headers={name.replace("_", "-"): each for name, each in headers.items()})
            response = connection.getresponse()
            assert "frame-ancestors 'none'" in response.headers["Content-Security-Policy"]
            assert "Access-Control-Allow-Origin" not in response.headers
            assert url.fragment not in response.read().decode()
            return response.status

    assert url.hostname == "127.0.0.1"
    assert status("GET", "/") == status("POST", "/tasks", Deixis_Token=url.fragment) == 200
    assert status("POST", "/tasks") == status("POST", "/tasks", Deixis_Token="é") == status("OPTIONS", "/tasks") == 403
    assert status("POST", "/tasks", Deixis_Token=url.fragment, Host="other.example") == 400
    assert status("GET", "/server.py", Deixis_Token=url.fragment) == 404
    too_much = {"Content_Length": str(MAX_REQUEST_BYTES + 1), "Content_Type": "multipart/form-data; boundary=x"}
    assert status("POST", "/show", Deixis_Token=url.fragment, **too_much) == 413


@pytest.mark.parametrize(("count", "status"), [(MAX_FILES, 200), (MAX_FILES + 11, 413)])
def test_the_limit_on_photos(address, count, status):
    url = urlsplit(address)
    part = b'--x\r\nContent-Disposition: form-data; name="photo"; filename="a.jpg"\r\n\r\na\r\n'
    headers = {"Deixis-Token": url.fragment, "Content-Type": "multipart/form-data; boundary=x"}
    with closing(http.client.HTTPConnection(url.netloc, timeout=120)) as connection:
        connection.request("POST", "/tasks", part * count + b"--x--\r\n", headers)
        assert connection.getresponse().status == status


def test_each_task_gets_the_first_model_that_has_it(colour_models, tmp_path):
    plain, both = str(colour_models / "plain"), str(colour_models / "served")
    assert starting_models([plain], tmp_path) == {"refexp": plain}
    assert starting_models([plain, both], tmp_path) == {"refexp": plain, "caption": both}
    with pytest.raises(DeixisError, match="holds no published model"):
        starting_models([plain, str(tmp_path)], tmp_path)
    assert starting_models([], tmp_path) == {"refexp": None, "caption": None}
