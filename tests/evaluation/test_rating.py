import base64
import io
import json
import re
from dataclasses import replace

import numpy as np
import pytest
from PIL import ExifTags, Image
from scipy.stats import binomtest

from deixis.core.errors import DeixisError
from deixis.data.dataset import Box
from deixis.evaluation.reports.rating import RatedPair, tally, write_rating_page
from deixis.evaluation.reports.thumbnails import thumbnail_uri
from tests.browser import chromium_page

BOX = Box(500, 100, 300, 200)


@pytest.fixture
def pairs(tmp_path):
    """Of a phone photo, stored on its side, that is red in the box and blue elsewhere."""
    photo = Image.new("RGB", (900, 600), "blue")
    photo.paste("red", (BOX.x, BOX.y, BOX.x + BOX.width, BOX.y + BOX.height))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    path = tmp_path / "holiday [1].jpg"
    photo.transpose(Image.Transpose.ROTATE_90).save(path, exif=exif)
    return [RatedPair(path, BOX, f"The Café’s <b>sign</b>, no. {i}.", f"red thing {i}") for i in range(10)]


def sentences(page):
    return re.findall(r"<span>(.*?)</span>", page.read_text())


def write_ratings(path, key, choices, rater="r", hour=1):
    page = json.loads(key.read_text())["page"]
    saved_at = f"2030-01-01T{hour:02}:00:00Z"
    sheet = {"format_version": 1, "page": page, "rater": rater, "saved_at": saved_at, "choices": choices}
    path.write_text(json.dumps(sheet))
    return path


def test_the_page_is_blind_shuffled_and_balanced(pairs, tmp_path):
    page = tmp_path / "page.html"
    key = write_rating_page(page, pairs, count=8, seed=0)
    source = re.sub(r"base64,[^\"]+", "", page.read_text())
    assert not re.search(r"generat|human|model|machine|computer|deixis|holiday|http", source, re.IGNORECASE)

    shown = sentences(page)
    numbers = [int(text[-1]) for text in shown[::2]]
    assert len(set(numbers)) == 8
    assert numbers != sorted(numbers)
    assert {text[:-2] for text in shown} == {"the cafe&#39;s b sign b no", "red thing"}
    sides = ["a" if text.startswith("red") else "b" for text in shown[::2]]
    assert sides.count("a") == 4
    assert sides == [pair["generated_side"] for pair in json.loads(key.read_text())["pairs"]]


def test_the_source_is_the_same_whichever_sentence_is_generated(pairs, tmp_path):
    swapped = replace(pairs[0], human=pairs[0].generated, generated=pairs[0].human)
    sources = {}
    for number, pair in enumerate([pairs[0], swapped]):
        for seed in range(6):
            page = tmp_path / f"{number}-{seed}.html"
            write_rating_page(page, [pair], count=1, seed=seed)
            sources.setdefault(number, set()).add(page.read_text())
    assert sources[0] == sources[1]


def test_a_page_can_be_rewritten_but_never_loses_anothers_key(pairs, tmp_path):
    page = tmp_path / "page.html"
    write_rating_page(page, pairs, count=3, seed=0)
    first = page.read_text()
    write_rating_page(page, pairs, count=3, seed=0)
    with pytest.raises(DeixisError, match="key to another page"):
        write_rating_page(page, pairs, count=3, seed=1)
    assert page.read_text() == first
    with pytest.raises(DeixisError, match="would be empty"):
        write_rating_page(page, [], count=3, seed=0)


@pytest.mark.parametrize(("count", "told"), [(10, ""), (11, "The page has 10 of the 11 pairs asked for")])
def test_a_count_above_what_the_data_has_is_told(pairs, tmp_path, capsys, count, told):
    write_rating_page(tmp_path / "page.html", pairs, count=count, seed=0)
    assert capsys.readouterr().err.partition(",")[0] == told


def test_rating_by_keyboard_in_chromium(pairs, tmp_path):
    key = write_rating_page(tmp_path / "page.html", pairs, count=4, seed=0)
    with chromium_page() as page:

        def prefer(words):
            page.keyboard.press(page.locator("button:visible", has_text=words).locator("kbd").inner_text())

        page.goto((tmp_path / "page.html").as_uri())
        box = page.locator(".box:visible").bounding_box()
        screen = np.asarray(Image.open(io.BytesIO(page.screenshot())).convert("RGB"))
        rows, columns = np.nonzero((screen[..., 0] > 200) & (screen[..., 1:].max(axis=-1) < 60))
        red = (columns.min(), rows.min(), columns.max(), rows.max())
        corners = (box["x"], box["y"], box["x"] + box["width"], box["y"] + box["height"])
        np.testing.assert_allclose(red, corners, atol=7)

        prefer("sign")
        page.keyboard.press("ArrowLeft")
        prefer("red thing")  # A change of mind.
        page.keyboard.press("ArrowRight")  # Skips one, which comes round again.
        prefer("red thing")
        page.reload()
        assert page.get_by_role("status").inner_text() == "Photo 4 of 4. 2 rated."
        prefer("equally")
        prefer("sign")
        assert "All rated" in page.get_by_role("status").inner_text()
        with page.expect_download() as download:
            page.keyboard.press("s")
        download.value.save_as(tmp_path / "saved.json")

        page.on("dialog", lambda dialog: dialog.accept())
        page.get_by_text("new rater").click()
        page.locator("button:visible", has_text="equally").dblclick()
        assert page.get_by_role("status").inner_text() == "Photo 2 of 4. 1 rated."
        with page.expect_download() as download:
            page.keyboard.press("s")
        download.value.save_as(tmp_path / "second.json")

    result = tally(key, [tmp_path / "saved.json"])
    assert (result.better, result.equal, result.worse, result.share) == (2, 1, 1, 0.75)
    assert result.interval == pytest.approx(tuple(binomtest(3, 4).proportion_ci(method="wilson")))
    assert tally(key, [tmp_path / "saved.json", tmp_path / "second.json"]).raters == 2


def test_pairs_weigh_the_same_and_a_raters_last_file_counts(pairs, tmp_path):
    key = write_rating_page(tmp_path / "page.html", pairs, count=3, seed=0)
    good = [pair["generated_side"] for pair in json.loads(key.read_text())["pairs"]]
    bad = ["a" if side == "b" else "b" for side in good]
    files = [
        write_ratings(tmp_path / "late.json", key, [good[0], "equal", None], hour=2),
        write_ratings(tmp_path / "early.json", key, bad, hour=1),
        write_ratings(tmp_path / "other.json", key, [bad[0], None, None], rater="other"),
    ]
    result = tally(key, files)
    assert "better or equal: 75.0%" in str(result)
    assert "1 better, 1 equal, 1 worse. Raters: 2. Pairs rated: 2 of 3." in str(result)


def test_wrong_files_are_refused(pairs, tmp_path):
    key = write_rating_page(tmp_path / "page.html", pairs, count=2, seed=0)
    other_key = write_rating_page(tmp_path / "other.html", pairs, count=2, seed=1)
    for path, message in [
        (write_ratings(tmp_path / "1.json", other_key, ["a", "b"]), "rates another page"),
        (write_ratings(tmp_path / "2.json", key, ["a", "c"]), r"2\.json, choices\.1"),
        (write_ratings(tmp_path / "3.json", key, [None, None]), "No pair"),
        (tmp_path / "page.html", "Give a file saved from a rating page"),
        (tmp_path / "absent.json", "can't be read"),
    ]:
        with pytest.raises(DeixisError, match=message):
            tally(key, [path])
    with pytest.raises(DeixisError, match=r"Give the \.key\.json"):
        tally(tmp_path / "1.json", [key])


@pytest.mark.parametrize(
    ("mode", "colour", "form", "level"),
    [
        ("RGBA", (0, 0, 0, 0), "PNG", 255),
        ("I;16", 100 * 257, "PNG", 100),
        ("CMYK", (0, 0, 0, 255), "JPEG", 0),
    ],
)
def test_thumbnails_are_small_and_rgb(tmp_path, mode, colour, form, level):
    Image.new(mode, (200, 100), colour).save(tmp_path / "photo.jpg", form)
    small = Image.open(io.BytesIO(base64.b64decode(thumbnail_uri(tmp_path / "photo.jpg", 50)[0].split(",")[1])))
    assert (small.mode, small.size) == ("RGB", (50, 25))
    np.testing.assert_allclose(np.asarray(small), level, atol=2)
