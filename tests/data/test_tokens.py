import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from deixis.data.language.words import names_its_kind, nouns_of
from deixis.preprocessing.tokens import tokenize, tokenize_all, with_words

pytestmark = pytest.mark.xdist_group("decoding")
in_a_graph = tf.function(tokenize, input_signature=[tf.TensorSpec([None], tf.string)], autograph=False)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("The MAN’s “red” T-shirt, left!", "the man's red t shirt left"),
        ("'quoted' 'twice' dogs' man´s", "quoted twice dogs man's"),
        ("Café cafe\u0301 STRAẞE ﬁsh ２nd", "cafe cafe strasse fish 2nd"),
        ("Белый кот\u00a0がくせい किताब", "белый кот がくせい किताब"),
        ("<script>=SUM(A1)\0\t\n", "script sum a1"),
        (" ?! 🙂 ", ""),
    ],
)
def test_normalisation(text, words):
    assert tokenize_all([text]) == [words.split()]


@pytest.mark.parametrize("category", ["Pâté", "pa\u0302te\u0301", "ｐａｔｅ", "ΜΉΛΟ", "がくせい", "чай"])
def test_a_category_names_the_word_that_the_vocabulary_has(category):
    ((word,),) = tokenize_all([category])
    assert (nouns_of([category]), names_its_kind(f"the {word}", category)) == ({word}, True)


def test_invalid_text_and_empty_batches_are_harmless():
    assert in_a_graph([b"red\xff\xc3 car", b""]).to_list() == [[b"red", b"car"], []]
    assert tokenize_all(["red\ud800 car"]) == [["red", "car"]]
    assert tokenize_all([]) == []


@given(st.lists(st.text(), min_size=1, max_size=5))
def test_python_and_the_graph_agree(texts):
    served = [[word.decode() for word in row] for row in in_a_graph(texts).to_list()]
    assert tokenize_all(texts) == served


def test_a_long_stream_keeps_each_item_with_its_own_words():
    found = with_words(iter(range(2_500)), lambda number: f"Box {number}!")
    assert list(found) == [(number, ["box", str(number)]) for number in range(2_500)]
