"""Transfer from known words to new ones (section 3.4), as pure functions of the multimodal unit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from deixis.models.caption.dcc.model import Captioner, LanguageModel
from deixis.models.caption.dcc.settings import TransferSettings
from deixis.models.token_ids import token_ids


@dataclass(frozen=True)
class MultimodalUnit:
    """The weights that turn a photo's concepts and the language model's state into the next word."""

    image: np.ndarray
    """W_I [C, V]: a row for each concept, a column for each word."""
    language: np.ndarray
    """W_L [F, V]."""
    bias: np.ndarray
    """b [V]."""


@dataclass(frozen=True)
class Link:
    """A new word and its source. Their columns pair singular with singular and plural with plural."""

    new_row: int
    source_row: int
    new_columns: Sequence[int]
    source_columns: Sequence[int]


def direct_transfer(unit: MultimodalUnit, links: Sequence[Link]) -> MultimodalUnit:
    """Each new word is predicted as its source is, but from its own concept."""
    image, language, bias = unit.image.copy(), unit.language.copy(), unit.bias.copy()
    # First, so that the order of words with one source doesn't matter.
    for link in links:
        image[link.new_row, link.source_columns] = 0
    for link in links:
        new, source = list(link.new_columns), list(link.source_columns)
        image[:, new], language[:, new], bias[new] = image[:, source], language[:, source], bias[source]
        image[link.new_row, new] = unit.image[link.source_row, source]
        image[link.source_row, new] = 0
    return MultimodalUnit(image, language, bias)


def delta_transfer(
    unit: MultimodalUnit, pretrained_language: np.ndarray, pretrained_bias: np.ndarray, links: Sequence[Link]
) -> MultimodalUnit:
    """Equations 3 and 4: a new word's language weights change from their pretrained values as its source's did.

    The paper is silent on b. It is the weight of a constant language feature, and is treated as one.
    """
    language, bias = unit.language.copy(), unit.bias.copy()
    for link in links:
        new, source = list(link.new_columns), list(link.source_columns)
        language[:, new] = pretrained_language[:, new] + unit.language[:, source] - pretrained_language[:, source]
        bias[new] = pretrained_bias[new] + unit.bias[source] - pretrained_bias[source]
    return MultimodalUnit(direct_transfer(unit, links).image, language, bias)


def with_own_word_weight(unit: MultimodalUnit, links: Sequence[Link], weight: float) -> MultimodalUnit:
    """Not in the paper. With few paired captions the source's weight on its own word stays too small to matter."""
    image = unit.image.copy()
    for link in links:
        image[link.new_row, link.new_columns] = weight
    return replace(unit, image=image)


def transfer_words(
    captioner: Captioner, pretrained: LanguageModel, sources: Mapping[str, str], settings: TransferSettings
) -> None:
    """`sources` maps each new concept's word to a known concept's."""
    links = [_link(captioner, new, source) for new, source in sources.items()]
    weights = [captioner.image_words.kernel, captioner.language.next_word.kernel, captioner.language.next_word.bias]
    unit = MultimodalUnit(*(weight.numpy() for weight in weights))
    if settings.method == "delta":
        unit = delta_transfer(unit, pretrained.next_word.kernel.numpy(), pretrained.next_word.bias.numpy(), links)
    else:
        unit = direct_transfer(unit, links)
    if settings.own_word_weight is not None:
        unit = with_own_word_weight(unit, links, settings.own_word_weight)
    for weight, value in zip(weights, (unit.image, unit.language, unit.bias), strict=True):
        weight.assign(value)
    is_new = np.isin(range(len(captioner.concepts)), [link.new_row for link in links])
    captioner.concept_boost.assign(np.where(is_new, settings.logit_boost, captioner.concept_boost.numpy()))


def _link(captioner: Captioner, new: str, source: str) -> Link:
    rows = {concept.word: row for row, concept in enumerate(captioner.concepts)}
    columns = token_ids(captioner.words)
    # A source with no plural lends none.
    forms = zip(captioner.concepts[rows[new]].forms, captioner.concepts[rows[source]].forms, strict=False)
    new_columns, source_columns = zip(*((columns[own], columns[lent]) for own, lent in forms), strict=True)
    return Link(rows[new], rows[source], list(new_columns), list(source_columns))
