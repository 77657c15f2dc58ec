"""Readings, counts and phrases that are not understood, from Python, the command line, plots and the bulk jobs."""

import pytest

import deixis
from deixis import Box, Location
from deixis.data.formats.tabular import write_csv
from tests.app.colour_world import SLOTS, draw
from tests.app.test_python import CLOSE, FOUND, has_colour
from tests.app.ui.driving import rows_of
from tests.end_to_end.commands import deixis as command_line
from tests.end_to_end.commands import deixis_json

pytestmark = pytest.mark.xdist_group("colour-world")
REFUSAL = 'Not understood: "wug". Without it this reads: the red square. Say it in other words, or leave it out.'


@pytest.fixture
def model(colour_models):
    return colour_models / "reading"


@pytest.fixture
def photo(tmp_path):
    return draw(tmp_path / "photo.png", "red", "blue", "blue")


def printed(photo, model, *phrases):
    code, out, err = command_line("locate", photo, *phrases, "--model", model)
    assert code == 0
    return [line.split("\t") for line in out.splitlines()], err


@pytest.mark.parametrize("boxes", [None, SLOTS])
def test_every_answer_has_its_reading_and_count(model, photo, boxes):
    phrases = ["red", "blue", "green", "blue squares", "green squares", "a blue wug"]
    assert [(each.verdict, each.reading, each.count) for each in deixis.locate(photo, phrases, boxes, model=model)] == [
        ("found", "the red square", 1),
        ("ambiguous", "the blue square", 2),
        ("not_here", "the green square", 0),
        ("found", "each blue square", 2),
        ("not_here", "each green square", 0),
        ("not_understood", "the blue square", None),
    ]


def test_a_phrase_that_is_not_understood_gets_no_box_but_keeps_its_ranking(model, photo):
    (found,) = deixis.locate(photo, "the blue wug", model=model)
    assert (found.box, found.boxes, found.rivals, found.score, found.unknown_words) == (None, (), (), 0, ("wug",))
    assert [each.box.x for each in found.candidates] == [60, 110, 10]
    assert found.xyxy.shape == (0, 4)
    assert [found.to_dict()] == deixis_json("locate", photo, "the blue wug", "--model", model)
    assert found.to_dict()["count"] is None


def test_not_understood_comes_first_even_in_a_photo_with_no_object(model, tmp_path):
    lines, _ = printed(draw(tmp_path / "blank.png"), model, "the red wug", "red", "red squares")
    assert [line[0] for line in lines] == ["not understood", "no object detected", "0 found"]


def test_the_command_line_prints_readings_counts_and_the_words(model, photo):
    phrases = ["red", "red squares", "green squares", "two blue squares", "the red wug", "wug"]
    lines, err = printed(photo, model, *phrases)
    assert err == ""
    assert lines == [
        ["10,20,40,40", "0.90", "red", "Read as: the red square"],
        ["1 found", "", "red squares", "Read as: each red square"],
        ["10,20,40,40", "1.00", "red squares"],
        ["0 found", "", "green squares", "Read as: each green square"],
        ["which ones? 2 fit", "", "two blue squares", "Read as: each blue square"],
        ["  60,20,40,40", "0.49", "the blue square on white"],
        ["  110,20,40,40", "0.49", "the blue square on white"],
        ["not understood", "", "the red wug", REFUSAL],
        ["not understood", "", "wug", 'Not understood: "wug". Say it in other words.'],
    ]


def test_a_model_without_a_reading_answers_without_its_unknown_words(colour_models, photo):
    lines, err = printed(photo, colour_models / "served", "the red wug", "green")
    assert lines == [["10,20,40,40", "0.90", "the red wug"], ["not here", "", "green"]]
    assert err == "The model does not know: wug\n"
    (found,) = deixis.locate(photo, "the red wug", model=colour_models / "served")
    assert (found.verdict, found.reading, found.count) == ("found", None, 1)


def test_a_location_is_still_made_from_its_first_fields():
    assert Location("it", Box(*SLOTS[0]), 1.0, (), (), 0.9, "ambiguous").verdict == "ambiguous"


def test_a_plot_says_the_same_and_draws_no_box_for_what_was_not_understood(model, photo, tmp_path):
    answers = deixis.locate(photo, ["the red wug", "blue squares", "<i>$red^$</i>"], model=model)
    assert not has_colour(answers[0].plot(), FOUND)
    assert not has_colour(answers[0].plot(), CLOSE)
    answers.plot(tmp_path / "found.svg")
    drawn = (tmp_path / "found.svg").read_text()
    for words in ("the red wug: not understood", "Without it this reads", "blue squares: 2 found", "each blue square"):
        assert words in drawn
    assert "&lt;i&gt;$red^$&lt;/i&gt;" in drawn


@pytest.fixture
def table(photo):
    texts = ["the red wug", "the red one", "the blue wug"]
    rows = [[photo.name, *box, text, "test"] for box, text in zip(SLOTS, texts, strict=True)]
    write_csv(photo.with_name("table.csv"), ["image", "x", "y", "width", "height", "text", "split"], rows)
    return photo.with_name("table.csv")


def test_an_audit_does_not_blame_a_label_for_words_that_the_model_lacks(model, table, tmp_path):
    result = deixis.audit(table, tmp_path / "out", model=model)
    assert [(row["verdict"], row["unknown_words"]) for row in rows_of(tmp_path / "out/audit.csv")] == [
        ("wrong box", ""),
        ("not understood", "wug"),
        ("not understood", "wug"),
    ]
    assert [row.text for row in result.flagged] == ["the red one"]
    assert 'Phrases that the model could not check: 2. Not understood: "wug".' in result.warnings


def test_label_keeps_no_phrase_that_its_checker_did_not_understand(colour_models, model, tmp_path):
    draw(tmp_path / "photos/a.png", "red", "blue")
    for checker, verdict in {model: "fine", colour_models / "puzzled": "not understood"}.items():
        result = deixis.label(tmp_path / "photos", tmp_path / verdict, model=colour_models / "served", checker=checker)
        assert result.verdicts == {verdict: 2}


@pytest.mark.parametrize("sets", [False, True])
def test_evaluate_counts_the_phrases_that_were_not_understood(colour_models, model, table, sets):
    scores = deixis.evaluate(table, model=model, sets=sets)
    assert scores.to_dict()["not_understood"] == {"count": 2, "of": 3}
    assert "66.7%" in str(scores)
    assert "not_understood" not in deixis.evaluate(table, model=colour_models / "served", sets=sets).to_dict()
