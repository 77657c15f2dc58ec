"""What both captioners offer to scoring and to the exported graph."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from more_itertools import chunked

from deixis.core.progress import progress
from deixis.data.dataset import Id
from deixis.data.language.words import Concept
from deixis.data.stored.records import Record

CONCEPTS_SHOWN = 10
PHOTOS_AT_ONCE = 64
SHOWS_TAUGHT = "shows_taught"
"""An output, bool [B], of a generator that can be taught words. It is not part of the signature."""


class CaptionGenerator:
    """Captions from features. An export must keep its `layers` and `tables`."""

    caption: Any
    """A traced function from features [B, D] to the outputs of the `caption` signature."""
    concepts: Sequence[Concept]
    layers: list[Any]
    tables: list[Any]
    """These two are what an export must track."""

    def caption_records(self, records: Iterable[Record], total: int) -> dict[Id, str]:
        captions: dict[Id, str] = {}
        for some in chunked(progress("captioning", records, total=total, unit="photo"), PHOTOS_AT_ONCE):
            texts = self.caption(np.stack([record.photo_features for record in some]))["captions"].numpy()
            captions |= {record.photo.id: text.decode() for record, text in zip(some, texts, strict=True)}
        return captions
