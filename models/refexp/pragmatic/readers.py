"""Asks the pragmatic heads about one photo, from its record and the encoder's cache."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from deixis.core.errors import DeixisError
from deixis.data.dataset import Box, Photo
from deixis.data.pixels import read_pixels
from deixis.data.records import Record, shares_of
from deixis.models.encoders.cached import CachedEncoder
from deixis.models.encoders.settings import ALL_OF_IT, ImageTextSettings
from deixis.models.refexp.pragmatic.colours import colour_shares
from deixis.models.refexp.pragmatic.describer import Describer
from deixis.models.refexp.pragmatic.locator import Locator
from deixis.models.refexp.pragmatic.settings import VIEWS, ChoiceSettings, CropSettings
from deixis.models.refexp.pragmatic.storage import Heads
from deixis.preprocessing.tokens import tokenize_all


class PragmaticReaders:
    """Call it with a record. Which phrases and crops are needed depends on the heads, so they are computed here."""

    def __init__(
        self, heads: Heads, backbone: ImageTextSettings, crops: CropSettings | None, choice: ChoiceSettings
    ) -> None:
        self.encoder = encoder = CachedEncoder(backbone)
        self.locator = Locator(
            heads, lambda texts: encoder.embed_texts([text.decode() for text in texts.numpy()]), crops
        )
        self.describer = Describer(self.locator, choice)

    def __call__(self, record: Record) -> "PragmaticReader":
        return PragmaticReader(self, record)

    def of_photo(self, photo: Photo) -> "PragmaticReader":
        """For a photo that has no record of this encoder's features."""
        return self(self.record_of(photo))

    def record_of(self, photo: Photo) -> Record:
        [frames] = self.encoder.patches_of([photo])
        if isinstance(frames, DeixisError):
            raise frames
        features = self.encoder.pooled(photo, frames, (ALL_OF_IT, *VIEWS))
        features = np.concatenate([features, colour_shares(read_pixels(photo), shares_of(photo))], axis=1)
        return Record(photo, features[0], features[1:])


class Candidates:
    """A photo's true or detected boxes, in the forms that `Locator` takes."""

    def __init__(self, readers: PragmaticReaders, record: Record, among_detected: bool) -> None:
        self._encoder = readers.encoder
        self._photo = photo = record.photo
        self.boxes, self.confidences, features = record.candidates(among_detected)
        self.array = np.array(self.boxes, np.float32).reshape(-1, 4)
        size = np.array([photo.width, photo.height], np.float32)
        self.scene = readers.locator.encode(features, self.array, size)

    def crop(self, indices: Any) -> np.ndarray:
        return self._encoder.crops(self._photo, self.array[indices.numpy()])


class PragmaticReader:
    def __init__(self, readers: PragmaticReaders, record: Record) -> None:
        self._readers = readers
        self._candidates = [Candidates(readers, record, among_detected) for among_detected in (False, True)]

    def describe(self, regions: Sequence[int]) -> list[str]:
        if not regions:
            return []
        texts = self._readers.describer.describe(self._candidates[False].scene, list(regions)).texts
        return [text.decode() for text in texts.numpy()]

    def rank(self, texts: Sequence[str], among_detected: bool) -> tuple[list[Box], np.ndarray]:
        return self._candidates[among_detected].boxes, self._answer(texts, among_detected, with_crops=True)[0]

    def match(self, texts: Sequence[str], among_detected: bool) -> np.ndarray:
        """[T], or empty if the model has no `match`."""
        has_match = self._readers.locator.heads.fusion.match is not None
        return self._answer(texts, among_detected, with_crops=False)[1] if has_match else np.zeros(0)

    def ask(self, texts: Sequence[str], among_detected: bool) -> tuple[list[Box], dict[str, np.ndarray]]:
        """The boxes, with `scores` [T, N], and `match` [T] if the model has it, as the export gives them."""
        scores, match = (part.astype(np.float32) for part in self._answer(texts, among_detected, with_crops=True))
        outputs = {"scores": scores} | ({"match": match} if self._readers.locator.heads.fusion.match else {})
        return self._candidates[among_detected].boxes, outputs

    def _answer(self, texts: Sequence[str], among_detected: bool, with_crops: bool) -> tuple[np.ndarray, np.ndarray]:
        """Scores [T, N] and `match` [T]."""
        candidates = self._candidates[among_detected]
        scores, match = np.zeros((len(texts), len(candidates.boxes))), np.zeros(len(texts))
        rows = [row for row, words in enumerate(tokenize_all(texts)) if words]
        if rows and candidates.boxes:
            worded = tf.constant([texts[row] for row in rows])
            scores[rows], match[rows] = self._readers.locator.rank(
                candidates.scene, worded, candidates.confidences, candidates.crop if with_crops else None
            )
        return scores, match
