"""Applies transfer to a captioner."""

from collections.abc import Mapping

import numpy as np

from deixis.models.dcc.captioner import Captioner
from deixis.models.dcc.language_model import LanguageModel
from deixis.models.dcc.settings import TransferSettings
from deixis.models.dcc.transfer import (
    Link,
    MultimodalUnit,
    delta_transfer,
    direct_transfer,
    with_own_word_weight,
)
from deixis.models.token_ids import token_ids


def transfer_words(
    captioner: Captioner, pretrained: LanguageModel, sources: Mapping[str, str], settings: TransferSettings
) -> None:
    """`sources` maps each new concept's word to a known concept's."""
    links = [_link(captioner, new, source) for new, source in sources.items()]
    weights = [
        captioner.image_words.kernel,
        captioner.language.next_word.kernel,
        captioner.language.next_word.bias,
    ]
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
