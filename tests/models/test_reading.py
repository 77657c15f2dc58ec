"""What the shipped parser and a stock detector's classes make of phrases."""

import numpy as np
import pytest
import tensorflow as tf

from deixis.data.language.class_names import COCO_CATEGORIES, class_names
from deixis.models.few_shot.table import TaughtTable
from deixis.models.few_shot.words import TaughtWord
from deixis.models.graph_functions import unoptimised
from deixis.models.refexp.language.english import COLOURS
from deixis.models.refexp.language.labels import RELATIONS
from deixis.models.refexp.language.lexicon import ClassLexicon
from deixis.models.refexp.language.program import KEYS
from deixis.models.refexp.language.reading import PhraseReader

pytestmark = [pytest.mark.large, pytest.mark.xdist_group("reading")]
CLASSES = list(COCO_CATEGORIES.values())


@pytest.fixture(scope="module")
def read():
    taught = TaughtTable([TaughtWord("red panda", "red pandas", "a", "cat", np.zeros(2))])
    reader = PhraseReader(ClassLexicon(class_names(CLASSES), are_own=False), taught, ["gato"])
    return lambda text: tf.nest.map_structure(lambda part: part.numpy()[0], unoptimised()(reader.read)([text]))


@pytest.mark.parametrize(
    ("text", "nouns", "relation"),
    [
        ("the tv behind the dogs", ["tv", "dog"], "behind"),
        ("Behind the dogs there is a TV.", ["tv", "dog"], "behind"),
        ("The lamp is to the left of the bed", ["lamp", "bed"], "left"),
        ("the bread slicer is on top of the tissue box", ["bread slicer", "tissue box"], "on"),
        ("the printer between the table and the copier", ["printer", "table", "copier"], "between"),
        ("The tap is directly above the sink.", ["tap", "sink"], "above"),
        ("hot dog under the teddy bear", ["hot dog", "teddy bear"], "below"),
    ],
)
def test_the_subject_is_told_from_its_landmarks(read, text, nouns, relation):
    reading = read(text)
    assert [noun.decode() for noun in reading.nouns.texts if noun] == nouns
    assert RELATIONS[reading.program.relations[1]] == relation


@pytest.mark.parametrize(
    ("text", "key", "ranks", "is_negated", "is_plural"),
    [
        ("third okapi from the right", "right", (2, 3), False, False),
        ("the two largest cups", "big", (0, 2), False, True),
        ("the cat that is not the leftmost", "left", (0, 1), True, False),
        ("all the sheep except the smallest", "small", (0, 1), True, True),
    ],
)
def test_orders_counts_and_negation(read, text, key, ranks, is_negated, is_plural):
    program = read(text).program
    assert KEYS[program.keys[0]] == key
    assert (program.starts[0], program.starts[0] + max(program.counts[0], 1)) == ranks
    assert (program.are_orders_negated[0], program.is_plural) == (is_negated, is_plural)


@pytest.mark.parametrize(
    ("denying", "plain"),
    [
        ("Are there no cups?", "are there any cups?"),
        ("aren\u2019t there any cups?", "are there any cups?"),
        ("is there not a red cup on the left", "is there a red cup on the left"),
        ("isn't the cup red?", "is the cup red?"),
        ("don't you see a cup", "do you see a cup"),
        ("Is nobody wearing a tie?", "is anyone wearing a tie?"),
        ("are there no people without a tie?", "are there any people without a tie?"),
    ],
)
def test_to_ask_whether_there_are_none_is_to_ask_about_those_things(read, denying, plain):
    assert (read(denying).text, read(denying).unknown_words) == (read(plain).text, b"")


@pytest.mark.parametrize(
    "text", ["a plate where there is no cup", "doesn't have a tie", "is there anyone with no tie?"]
)
def test_a_negation_that_describes_the_thing_stays(read, text):
    assert read(text).program.are_links_negated.any()


def test_each_colour_goes_with_its_own_noun(read):
    def colours(text):
        return [
            [list(COLOURS)[index] for index in np.flatnonzero(row)]
            for row in read(text).attributes.colours[:, :2].reshape(4, -1)
        ]

    assert colours("the gray cup left of the orange bowl") == [["grey"], ["orange"], [], []]
    assert colours("the orange left of the bowl") == [[], [], [], []]
    assert colours("the cup that is not red") == [[], [], ["red"], []]
    assert colours("the man in a blue shirt next to a red car")[0] == ["blue"]
    top, bottom = read("the man in a white hat and black pants").attributes.colours[0, 0].reshape(3, -1)[1:]
    assert [list(COLOURS)[part.argmax()] for part in (top, bottom)] == ["white", "black"]


@pytest.mark.parametrize(
    ("text", "has", "lacks", "bare"),
    [
        ("the striped cat", "striped cat", "", "cat"),
        ("the person who is not sitting", "", "person sitting", "person"),
        ("the police car", "police car", "", "car"),
        ("the man in a red jacket", "man red jacket", "", "man"),
        ("the red car on the left", "", "", ""),
    ],
)
def test_other_looks_are_told_from_the_bare_noun(read, text, has, lacks, bare):
    attributes = read(text).attributes
    assert [each.decode() for each in (*attributes.looks[:, 0], attributes.bare[0])] == [has, lacks, bare]


def test_what_no_photo_shows_is_not_understood(read):
    reading = read("the hungry striped cat")
    assert reading.unknown_words == b"hungry"
    assert reading.text == b"the striped cat"


@pytest.mark.parametrize(
    ("text", "unknown"),
    [("a red car or a blue truck", b"or"), ("the red or blue car", b""), ("a red car or truck", b"")],
)
def test_options_that_differ_in_both_noun_and_colour_are_reported(read, text, unknown):
    assert read(text).unknown_words == unknown


def test_a_small_garments_colour_is_not_taken_for_its_wearers(read):
    attributes = read("the person with a yellow scarf").attributes
    assert attributes.looks[0, 0] == b"person yellow scarf"
    assert not attributes.colours.any()


def test_a_taught_name_is_one_noun_and_has_no_colour(read):
    reading = read("the cat next to the red pandas")
    assert reading.nouns.taught[:2].tolist() == [0, 1]
    assert not reading.attributes.colours.any()
    assert read("the panda").nouns.taught[0] == 0


@pytest.mark.parametrize(
    ("text", "classes", "is_wordy"),
    [
        ("the sofa", ["couch"], False),
        ("the white hot dog", ["hot dog"], False),
        ("women", ["person"], True),
        ("the armchair", ["chair"], True),
        ("the striped cat", ["cat"], True),
        ("the pet", ["cat", "dog"], False),
        ("the lamp", [], False),
        ("the light", [], False),
        ("the car door", [], False),
    ],
)
def test_a_noun_names_classes_and_may_say_more(read, text, classes, is_wordy):
    reading = read(text)
    assert ([CLASSES[i] for i in np.flatnonzero(reading.nouns.classes[0])], reading.is_wordy) == (classes, is_wordy)


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("people without a hat", "each person that has no hat"),
        ("the dog's toy", "the toy that is part of a dog"),
        ("the thing she is holding", "the thing that is held by a person"),
        ("the man in a red shirt", "the man that has a red shirt"),
        ("the lamp or the cup", "the lamp or cup"),
        ("the two giraffes", "the 2 giraffes"),
    ],
)
def test_parts_and_counts_are_read(read, text, meaning):
    assert read(text).text.decode() == meaning
    assert read(text).unknown_words == b""


def test_a_phrase_that_names_nothing_is_not_understood(read):
    assert read("it").unknown_words == b"it"


def test_other_languages_and_the_word_limit_are_noticed(read):
    foreign = ["el perro a la izquierda", "der Hund links", "le chien noir", "左边的狗", "собака слева"]
    english = ["the okapi", "okapi left", "man in teh red shrit", "2nd gato", "gato"]
    assert [text for text in foreign + english if read(text).is_foreign] == foreign
    assert [bool(read("dog " * count).is_cut) for count in (64, 65)] == [False, True]


@pytest.mark.parametrize(
    ("text", "reading"),
    [
        ("the person in black", "the person in black"),
        ("the black dog", "the black dog"),
        ("the person in red or blue", "the person in red or blue"),
        ("the person in red shirt", "the person that has a red shirt"),
        ("the cat in white bowl", "the cat that is in a white bowl"),
    ],
)
def test_a_colour_that_is_worn_is_not_read_as_the_wearers_own(read, text, reading):
    assert read(text).text.decode() == reading
