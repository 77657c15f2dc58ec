"""The server behind the page: who may ask, what it keeps, and what it exports."""

import http.client
import re
import shutil
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from deixis.api.converting import WRITERS
from deixis.core.errors import DeixisError
from deixis.data.reading.sources import read_grounding
from deixis.data.splitting.splits import ALL_TRAIN
from deixis.ui import server
from deixis.ui.models import PageModels
from deixis.ui.review.findings import read_findings
from deixis.ui.server import MAX_FILES, MAX_REQUEST_BYTES
from deixis.ui.wording import in_page_words
from tests.app.colour_world import SLOTS, draw
from tests.app.ui.driving import ask, change, served, sheets, write_squares

pytestmark = [pytest.mark.large, pytest.mark.xdist_group("colour-world")]


@pytest.fixture
def data(tmp_path):
    return write_squares(tmp_path / "squares", a="red blue", b="green", c="blue blue")


@pytest.fixture
def address(data):
    with served(data) as address:
        yield address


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
    assert status("GET", "/") == status("POST", "/news", Deixis_Token=url.fragment) == 200
    assert status("POST", "/news") == status("POST", "/news", Deixis_Token="é") == status("OPTIONS", "/news") == 403
    assert status("POST", "/news", Deixis_Token=url.fragment, Host="other.example") == 400
    assert status("GET", "/server.py", Deixis_Token=url.fragment) == 404
    too_much = {"Content_Length": str(MAX_REQUEST_BYTES + 1), "Content_Type": "multipart/form-data; boundary=x"}
    assert status("POST", "/add", Deixis_Token=url.fragment, **too_much) == 413


@pytest.mark.parametrize(("count", "status"), [(MAX_FILES, 200), (MAX_FILES + 11, 413)])
def test_the_limit_on_photos(address, count, status):
    url = urlsplit(address)
    part = b'--x\r\nContent-Disposition: form-data; name="photo"; filename="a.jpg"\r\n\r\na\r\n'
    headers = {"Deixis-Token": url.fragment, "Content-Type": "multipart/form-data; boundary=x"}
    with closing(http.client.HTTPConnection(url.netloc, timeout=120)) as connection:
        connection.request("POST", "/news", part * count + b"--x--\r\n", headers)
        assert connection.getresponse().status == status


def test_no_file_outside_the_data_can_be_named(address, data, tmp_path):
    outside = draw(tmp_path / "outside.png", "red")
    for name in (str(outside), "../outside.png", "a.png"):
        for action in ("picture", "photo", "locate"):
            status, answer = ask(address, action, photo=name, size="screen")
            assert (status, answer["error"]) == (400, "That photo is not in the opened data. Load the page again.")
    change(address, "a.png", {"status": "accepted"})
    assert "inside the opened data" in ask(address, "export", to="coco", out=str(data / "out"))[1]["error"]
    assert "holds other files" in (error := ask(address, "export", to="coco", out=str(tmp_path))[1]["error"])
    assert "--" not in error


def test_the_page_needs_only_its_own_files_and_the_wheel_takes_them():
    files = list((Path(server.__file__).parent / "static").iterdir())
    named = {name for file in files for name in re.findall(r'(?:href="|src="|from "\./)([^"#]+)"', file.read_text())}
    assert {name for name in named if not name.startswith("data:")} == {file.name for file in files} - {"page.html"}
    assert {file.suffix for file in files} == {".html", ".css", ".js"}
    assert "deixis.ui = static/*" in (Path(__file__).parents[3] / "setup.cfg").read_text()


@pytest.mark.parametrize(
    ("patch", "words"),
    [
        ({"boxes": {"b000": {"box": [200, 0, 10, 10]}}}, "covers nothing"),
        ({"boxes": {"b000": {"box": [0, 0, float("nan"), 10]}}}, "covers nothing"),
        ({"boxes": {"b000": {"phrases": {"n": {"text": "?!"}}}}}, "no word"),
        ({"boxes": {"b000": {"phrases": {"n": {"text": "a" * 1001}}}}}, "Shorten"),
        ({"status": "fine"}, "status"),
        ([], "not an object"),
    ],
)
def test_a_change_that_would_spoil_the_data_is_refused(address, patch, words):
    before = sheets(address)
    status, answer = change(address, "a.png", patch)
    assert (status, words in answer["error"], sheets(address)) == (400, True, before)


@pytest.mark.parametrize(("phrase", "count"), [("All the blues", 2), ("GREEN", 1), ("re", 0), ("c.png", 1), ("(", 0)])
def test_a_search_finds_whole_words_of_names_and_classes_at_once(address, phrase, count):
    assert len(ask(address, "mentions", phrase=phrase)[1]) == count


def test_proposed_and_rejected_labels_are_no_hits(address):
    change(address, "b.png", {"boxes": {"b000": {"status": "rejected", "phrases": {"n": {"text": "a green horse"}}}}})
    change(address, "c.png", {"boxes": {"m": {"box": SLOTS[2], "category": "horse", "status": "proposed"}}})
    assert ask(address, "mentions", phrase="a horse")[1] == ask(address, "mentions", phrase="green")[1] == []


def test_every_format_of_convert_is_offered_and_reads_back(address, tmp_path):
    change(address, "a.png", {"status": "accepted", "boxes": {"b000": {"box": [20, 10, 30, 40], "category": "sun"}}})
    change(address, "c.png", {"status": "accepted", "boxes": {"b001": {"status": "rejected"}}})
    for name in ("a.png", "c.png"):
        change(address, name, {"boxes": {"b000": {"phrases": {"n": {"text": "the left one"}}}}})
    assert [each["name"] for each in ask(address, "start")[1]["formats"]] == list(WRITERS)
    for to in WRITERS:
        status, lines = ask(address, "export", to=to, out=str(tmp_path / to))
        assert status == 200, lines
        dataset = read_grounding([tmp_path / to], ALL_TRAIN)
        boxes = sorted((each.category, *map(round, each.box)) for photo in dataset.photos for each in photo.regions)
        assert (boxes, dataset.problems) == ([("blue", *SLOTS[0]), ("blue", *SLOTS[1]), ("sun", 20, 10, 30, 40)], []), (
            to
        )


def test_a_review_follows_its_data_and_says_what_no_longer_fits(data, tmp_path):
    with served(data) as address:
        for name in ("a.png", "b.png", "c.png"):
            change(address, name, {"status": "accepted"})
        with pytest.raises(DeixisError, match="Another `deixis ui` is using"), served(data):
            pass
    moved = shutil.move(data, tmp_path / "moved")
    (moved / "b.png").rename(moved / "renamed.png")
    lines = (moved / "boxes.csv").read_text().replace("b.png", "renamed.png").replace("red", "pink").splitlines()
    (moved / "boxes.csv").write_text("\n".join(line for line in lines if "c.png" not in line))
    with served(moved) as address:
        found, notes = sheets(address), ask(address, "start")[1]["notes"]
        assert [row["name"] for row in ask(address, "news")[1]["rows"] if row["outdated"]] == ["a.png"]
    assert {name: sheet["status"] for name, sheet in found.items()} == {"a.png": "accepted", "renamed.png": "accepted"}
    assert found["a.png"]["boxes"]["b000"]["category"] == "red"
    assert "no longer has: 1, such as c.png" in notes[-1]
    assert len(list(moved.glob(".deixis-review/photos/*"))) == 3


@pytest.mark.usefixtures("without_learning")
def test_a_models_proposals_do_not_hide_labels_that_came_later(model, tmp_path):
    draw(tmp_path / "data/a.png", "red", "blue")
    with served(tmp_path / "data", *model) as address:
        (row,) = ask(address, "news")[1]["rows"]
        ask(address, "add_classes", names="kite")
        assert len(ask(address, "propose", photo=row["id"])[1]["sheet"]["boxes"]) == 2
    with served(write_squares(tmp_path / "data", a="red blue")) as address:
        assert [box["category"] for box in sheets(address)["a.png"]["boxes"].values()] == ["red", "blue"]


@pytest.mark.parametrize(("place", "words"), [("squares/mine", "would be read as a part"), (".", "holds other files")])
def test_changes_are_not_kept_among_the_users_files(data, tmp_path, place, words):
    with pytest.raises(DeixisError, match=words), served(data, "--keep-in", tmp_path / place):
        pass


def test_a_table_of_verdicts_that_a_spreadsheet_saved_is_read_and_a_gap_is_named(tmp_path):
    (path := tmp_path / "audit.csv").write_text("image;x;y;width;height;verdict;doubt\na.png;1,5;2;3;4;wrong box;0,9\n")
    ((finding,),) = read_findings(path).values()
    assert (finding.box, finding.opinion.doubt) == ((1.5, 2, 3, 4), 0.9)
    path.write_text(path.read_text().replace(";2;", ";;"))
    with pytest.raises(DeixisError, match="line 2 lacks a number"):
        read_findings(path)


def test_each_task_gets_the_first_model_that_has_it(colour_models, tmp_path):
    plain, both = str(colour_models / "plain"), str(colour_models / "served")
    assert PageModels([plain], tmp_path).in_use == {"refexp": plain}
    assert PageModels([plain, both], tmp_path).in_use == {"refexp": plain, "caption": both}
    with pytest.raises(DeixisError, match="holds no published model"):
        PageModels([plain, str(tmp_path)], tmp_path)
    assert PageModels([], tmp_path).in_use == {"refexp": None, "caption": None}


def test_words_that_release_1_taught_in_the_working_folder_stay_known(colour_models, tmp_path, monkeypatch):
    shutil.copytree(colour_models / "served/caption", tmp_path / "taught-models/caption")
    monkeypatch.chdir(tmp_path)
    assert PageModels([]).in_use == {"refexp": None, "caption": str(tmp_path / "taught-models/caption")}


def test_no_warning_of_teaching_names_a_flag():
    from deixis.api.teaching import _warnings
    from deixis.models.few_shot.fitting import WordCheck

    warnings = _warnings("otter", WordCheck(precision=None, recall=None, lookalike="beaver"))
    assert ["--" in each for each in (*warnings, *map(in_page_words, warnings))] == [True, False, False, False]
