import numpy as np
import pytest

from deixis.models.caption.dcc.transfer import (
    Link,
    MultimodalUnit,
    delta_transfer,
    direct_transfer,
    with_own_word_weight,
)

# Rows: sheep, grass, alpaca, llama. Columns: sheep, sheeps, the, alpaca, alpacas, llama.
ALPACA = Link(new_row=2, source_row=0, new_columns=[3, 4], source_columns=[0, 1])
LLAMA = Link(new_row=3, source_row=0, new_columns=[5], source_columns=[0])


@pytest.fixture
def unit():
    image = np.array([[9, 8, 1, 2, 3, 4], [5, 6, 7, 1, 2, 3], [4, 5, 6, 7, 1, 2], [3, 4, 5, 6, 7, 1]], float)
    return MultimodalUnit(image, np.arange(12.0).reshape(2, 6), np.arange(6.0) + 10)


def test_direct_transfer_copies_columns_moves_the_own_weight_and_zeroes_cross_terms(unit):
    before = unit.image.copy()
    result = direct_transfer(unit, [ALPACA])
    assert result.image.tolist() == [[9, 8, 1, 0, 0, 4], [5, 6, 7, 5, 6, 3], [0, 0, 6, 9, 8, 2], [3, 4, 5, 3, 4, 1]]
    assert result.language.tolist() == [[0, 1, 2, 0, 1, 5], [6, 7, 8, 6, 7, 11]]
    assert result.bias.tolist() == [10, 11, 12, 10, 11, 15]
    np.testing.assert_array_equal(unit.image, before)


def test_delta_transfer_is_equations_3_and_4_with_direct_image_weights(unit):
    pretrained = np.array([[1.0, 3, 0, 20, 30, 0], [2, 4, 0, 40, 50, 0]])
    result = delta_transfer(unit, pretrained, np.array([9.0, 9, 0, 1, 2, 0]), [ALPACA])
    assert result.language.tolist() == [[0, 1, 2, 20 - 1, 30 - 2, 5], [6, 7, 8, 40 + 4, 50 + 3, 11]]
    assert result.bias.tolist() == [10, 11, 12, 1 + 1, 2 + 2, 15]
    np.testing.assert_array_equal(result.image, direct_transfer(unit, [ALPACA]).image)


def test_two_words_with_one_source_ignore_each_other_and_their_order(unit):
    image = direct_transfer(unit, [ALPACA, LLAMA]).image
    np.testing.assert_array_equal(image, direct_transfer(unit, [LLAMA, ALPACA]).image)
    assert (image[2, 5], image[3, 3], image[3, 5]) == (0, 0, 9)


def test_own_word_weight_changes_only_the_new_words_own_entries(unit):
    changed = with_own_word_weight(unit, [ALPACA], 70).image
    assert np.argwhere(changed != unit.image).tolist() == [[2, 3], [2, 4]]
    assert changed[2, 3] == 70
