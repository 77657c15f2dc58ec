"""The labelled phrases that the parser learns from, and the words that it is given."""

import pytest
import tensorflow as tf

from deixis.models.refexp.language.labels import RELATIONS, ROLES
from deixis.preprocessing.tokens import tokenize_all, words_and_marks
from deploy.parser.corpus import FOLDER, labelled_phrases
from deploy.parser.markup import lines_of, read_line
from deploy.parser.train import labels_of
from deploy.parser.variations import Variations


def test_a_landmarks_words_point_at_its_head_and_that_at_its_parent():
    line = "all | men/n [!near: not/not by the fire/n truck/n [left: left of the red/a one/it]]"
    labels = labels_of(read_line(line), {"men"})
    heads = [head for head, role in zip(labels["heads"], labels["roles"], strict=True) if ROLES[role] != "idle"]
    assert heads == [0, 6, 6, 0, 11, 6]
    assert [RELATIONS[number - 1] for number in labels["relations"] if number] == ["near", "left"]
    assert [index for index, flags in enumerate(labels["flags"]) if any(flags)] == [5]


@pytest.mark.parametrize(
    "line", ["cup/n", "one | cup/nn", "one | cup/n [on: the", "one | cup/n [onto: a/n]", "one | a/n^"]
)
def test_faulty_markup_is_refused(line):
    with pytest.raises(ValueError, match=r"line starts|label|bracket|relation"):
        read_line(line)


def test_a_mirrored_phrase_keeps_its_words_and_labels_in_step():
    phrases = [read_line(line) for line in lines_of(FOLDER / "written" / "places.txt")]
    variations, seen = Variations(phrases, 0), set()
    for _ in range(40):
        varied, _ = variations.of(read_line("one | leftmost/left^ cup/n, [right: right of jug/n]"))
        landmark = varied.parts[-1]
        seen.add((varied.parts[0].text, varied.parts[0].role, landmark.parts[0].text, landmark.relation))
    whole = {each for each in seen if each[0] in ("leftmost", "rightmost") and each[2] in ("left", "right")}
    assert whole == {("leftmost", "left", "right", "right"), ("rightmost", "right", "left", "left")}


@pytest.mark.large
def test_every_label_finds_its_sentence(shared_data):
    phrases = labelled_phrases(shared_data)
    assert all(word.text != "_" for some in phrases.values() for phrase in some for word in phrase.words())
    assert len(phrases["rooms"]) == len(lines_of(FOLDER / "labels" / "rooms.txt"))


@pytest.mark.parametrize(
    ("text", "marks"),
    [("Left-most cup, please!?", ["", "", ",", "?"]), ("the man’s hat (red)", ["", "", ",", ","]), (" ?! ", [])],
)
def test_the_words_are_the_usual_ones_and_each_keeps_the_mark_after_it(text, marks):
    words, found = ([each.decode() for each in part.numpy()] for part in words_and_marks(tf.constant(text)))
    assert words == tokenize_all([text])[0]
    assert found == marks
