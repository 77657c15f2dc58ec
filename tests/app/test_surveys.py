"""Whole folders and clips, on models whose answers can be worked out on paper."""

import csv
import io
import json
from pathlib import Path

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import deixis
from deixis import cli
from deixis.api.survey import Span, steady_runs
from deixis.beam_jobs import labelling
from deixis.data.media import clips, stills
from deixis.serving.runtime.queries import PhotoQueries
from tests.app.colour_world import SIZE, SLOTS, draw, phrase
from tests.end_to_end.commands import deixis as command_line
from tests.end_to_end.commands import deixis_json

pytestmark = pytest.mark.xdist_group("colour-world")


@pytest.fixture
def model(colour_models):
    return colour_models / "reading"


@pytest.fixture
def folder(tmp_path):
    draw(tmp_path / "stills/=a.png", "red", "blue", "blue")
    draw(tmp_path / "stills/empty.png")
    draw(tmp_path / "stills/later/=a.png", "green", "red", orientation=6)
    return tmp_path / "stills"


def write_clip(path, colours_by_second):
    """At 10 frames a second, with time stamps that don't start at 0."""
    with av.open(str(path), "w") as clip:
        stream = clip.add_stream("libx264", 10)
        stream.width, stream.height = SIZE
        for number in range(10 * len(colours_by_second)):
            frame = av.VideoFrame.from_image(
                Image.open(draw(path.with_suffix(".png"), *colours_by_second[number // 10]))
            )
            frame.pts = 30 + number
            clip.mux(stream.encode(frame))
        clip.mux(stream.encode(None))
    return path


@pytest.fixture
def clip(tmp_path, monkeypatch):
    """Its frames are PNG files, which is all that these models decode."""

    def as_png(image):
        image.save(content := io.BytesIO(), "PNG")
        return content.getvalue()

    monkeypatch.setattr(clips, "_encode", as_png)
    blue, none = ("blue",), ("red",)
    return write_clip(tmp_path / "gate.mp4", [none, blue, none, none, blue, none, (*blue, *blue), blue, none])


def rows_of(file):
    with file.open(encoding="utf-8-sig", newline="") as table:
        return list(csv.DictReader(table))


def test_every_photo_of_a_folder_gets_the_answer_that_it_gets_alone(model, folder):
    phrases = ["blue squares", "the red one", "the wug"]
    survey = deixis.locate(folder, phrases, model=model)
    assert [each.path for each in survey] == [str(folder / name) for name in ("=a.png", "empty.png", "later/=a.png")]
    assert list(survey) == [deixis.locate(each.path, phrases, model=model) for each in survey]
    assert survey.totals["blue squares"] == {"found": 1, "ambiguous": 0, "not_here": 2, "not_understood": 0, "boxes": 2}
    assert survey.totals["the wug"]["not_understood"] == 3
    assert list(deixis.detect(folder, model=model)) == [deixis.detect(each.path, model=model) for each in survey]
    assert [each.text for each in deixis.describe(folder, model=model)[2]] == [phrase("green"), phrase("red")]


def test_the_table_has_every_box_photo_and_bad_file(model, folder, tmp_path, monkeypatch):
    (folder / "bad.jpg").write_text("not a photo")
    (folder / "bad.mp4").write_text("not a clip")
    monkeypatch.chdir(folder)
    code, out, err = command_line(
        "locate", ".", "the blue one", "wug", "--model", model, "--csv", tmp_path / "found.csv"
    )
    assert (code, "2 of 5 files" in err, "Of 3 photos" in out, 'Not understood: "wug"' in out) == (2, True, True, True)
    rows = [[row[name] for name in ("image", "verdict", "count", "x")] for row in rows_of(tmp_path / "found.csv")]
    assert [row for row in rows if row[1] != "not_understood"] == [
        ["'=a.png", "ambiguous", "2", "60.0"],
        ["'=a.png", "ambiguous", "2", "110.0"],
        ["empty.png", "not_here", "0", ""],
        ["later/=a.png", "not_here", "0", ""],
        ["bad.mp4", "unreadable", "", ""],
        ["bad.jpg", "unreadable", "", ""],
    ]
    assert [row[2] for row in rows if row[1] == "not_understood"] == [""] * 3


def test_detect_lists_a_photo_of_nothing_too(model, folder):
    entries = deixis_json("detect", folder, "--model", model)
    assert [each["box"] for each in entries] == [*SLOTS, None, *SLOTS[:2]]
    assert (entries[3]["path"], entries[0]["label"]) == (str(folder / "empty.png"), "kite")
    _, out, err = command_line("detect", folder, "--model", model)
    assert (out.splitlines()[3], "| kite | 2     | 1        | 5     |" in err) == (
        f"{folder}/empty.png\t0 found\t\t",
        True,
    )


def test_a_clips_spans_are_steady_against_one_frame(model, clip):
    survey = deixis.locate(clip, "blue squares", model=model, fps=1)
    assert [(each.seconds, each[0].count) for each in survey] == list(enumerate([0, 1, 0, 0, 1, 0, 2, 1, 0]))
    assert survey.spans == [Span(str(clip), "blue squares", 4, 8, 2)]
    assert "| 0:04.0 | 0:08.0 |" in str(survey)
    assert len(deixis.detect(clip, model=model)) == 18
    assert deixis.detect(clip, model=model, fps=1000).spans == [Span(str(clip), "kite", 0, 9, 2)]


@given(st.lists(st.booleans(), min_size=2, max_size=30))
def test_spans_cover_every_pair_of_hits_and_no_pair_of_misses(hits):
    covered = {place for first, last in steady_runs(hits) for place in range(first, last + 1)}
    for place in range(len(hits) - 1):
        if hits[place] == hits[place + 1]:
            assert (place in covered, place + 1 in covered) == (hits[place],) * 2
    assert all(last > first and hits[first] and hits[last] for first, last in steady_runs(hits))


def test_a_clip_is_drawn_on_from_start_to_end(model, clip, tmp_path):
    code, *_ = command_line("locate", clip, "blue squares", "--model", model, "--plot", tmp_path / "found.mp4")
    with av.open(str(tmp_path / "found.mp4")) as drawn:
        frames = [(frame.time, frame.to_ndarray(format="rgb24")) for frame in drawn.decode(video=0)]
    np.testing.assert_allclose([time for time, _ in frames], np.arange(90) / 10, atol=1e-3)
    # The second slot's right edge is white or blue, unless a red box is drawn there.
    is_boxed = [pixels[50, 99, 0] > 80 > pixels[50, 99, 1] for _, pixels in frames[5::10]]
    assert (code, is_boxed) == (0, [second == 6 for second in range(9)])


def test_the_contact_sheet_has_only_the_hits(model, folder):
    one, two = (deixis.locate(folder, colour, model=model).plot() for colour in ("green", "red"))
    assert two.width > 1.8 * one.width
    assert deixis.locate(folder, "purple", model=model).plot().height < one.height


def test_a_job_that_is_cut_off_goes_on_where_it_stopped(model, folder, monkeypatch):
    monkeypatch.setattr(labelling, "PHOTOS_PER_SHARD", 1)
    asked, find = [], PhotoQueries.find

    def cut_off_once(queries, texts):
        asked.append(texts)
        if len(asked) == 3:
            raise KeyboardInterrupt
        return find(queries, texts)

    monkeypatch.setattr(PhotoQueries, "find", cut_off_once)
    assert command_line("locate", folder, "red", "--model", model)[0] == cli.INTERRUPTED
    code, out, err = command_line("locate", folder, "red", "--model", model)
    assert (code, len(out.splitlines()), len(asked), "2 of 3 photos were done" in err) == (0, 3, 4, True)


def test_a_file_is_read_again_only_when_it_has_changed(model, folder, monkeypatch):
    deixis.detect(folder, model=model)
    probed, probe = [], stills.probe_photo
    monkeypatch.setattr(stills, "probe_photo", lambda path: probed.append(path.name) or probe(path))
    draw(folder / "empty.png", "red")
    assert ([len(each) for each in deixis.detect(folder, model=model)], probed) == ([3, 1, 2], ["empty.png"])


def test_frames_that_were_pruned_are_taken_again(model, clip):
    first = deixis.detect(clip, model=model, fps=1)
    Path(first._stills[4].photo.path).unlink()
    assert deixis.detect(clip, model=model, fps=1) == first


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--csv", "boxes.csv"], "something else"),
        (["--plot", "stills/empty.png"], "one of the files"),
        (["--plot", "found.mp4"], "single clip"),
        (["--plot", "found.txt"], "kind of picture"),
        (["--to", "voc", "--out", "out"], "can't be 'voc'"),
        (["--to", "coco", "--out", "stills/out"], "pass for more photos"),
        (["--to", "coco"], "go together"),
        (["--fps", "0"], "above 0"),
        (["--recall", "0.9"], "deixis train"),
        (["--recall", "0.9", "--precision", "0.9"], "Give one"),
        (["--", "--runer=x"], "Did you mean --runner"),
    ],
)
def test_what_would_fail_or_lose_a_file_is_refused_before_the_work(model, folder, monkeypatch, options, message):
    monkeypatch.chdir(folder.parent)
    (folder.parent / "boxes.csv").write_text("image,x,y,width,height\n")
    monkeypatch.setattr(PhotoQueries, "detect", None)
    code, out, err = command_line("detect", "stills", "--model", model, *options)
    assert (code, out, message in err) == (2, "", True), err


def test_a_phrase_may_still_follow_two_dashes():
    assert cli.parse(["locate", "a.jpg", "--", "-ish"]).phrases == ["-ish"]


def test_predictions_are_written_as_such_with_every_photo(model, folder, tmp_path):
    for to in ("coco", "yolo", "cvat", "label-studio"):
        assert command_line("detect", folder, "--model", model, "--to", to, "--out", tmp_path / to)[0] == 0
        assert len(list((tmp_path / to).rglob("*.png"))) == 3
    (coco,) = (json.loads(each.read_text()) for each in (tmp_path / "coco/annotations").iterdir())
    assert [(each["bbox"], each["score"]) for each in coco["annotations"]] == [(box, 1) for box in (*SLOTS, *SLOTS[:2])]
    assert json.loads((tmp_path / "yolo/confidences.json").read_text())["labels/train/empty.txt"] == []
    assert (tmp_path / "cvat/annotations.xml").read_text().count('source="auto"') == 5
    tasks = json.loads((tmp_path / "label-studio/tasks.json").read_text())
    assert [len(task["predictions"][0]["result"]) for task in tasks if "annotations" not in task] == [3, 0, 2]
