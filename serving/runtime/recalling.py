"""Questions about a photo that spare the networks, by keeping what they saw of it in the cache."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from deixis.core.files import digest_of
from deixis.data.stored.cache import PhotoCache
from deixis.serving.runtime.predictor import ModelFacts, Predictor
from deixis.serving.runtime.queries import Outputs, PhotoQueries, ask_one_row, strings
from deixis.serving.runtime.status import Code, ServingError


@dataclass
class Sightings:
    """What one model has seen of any photo. `search` gives it in a light part and a heavy one."""

    light: PhotoCache
    heavy: PhotoCache

    @classmethod
    def of(cls, model: ModelFacts) -> "Sightings | None":
        """None for an export without `search`, and for a server that doesn't say which model it has."""
        if "search" not in model.signatures or model.identity == digest_of(model.reference):
            return None
        return cls(*(PhotoCache.of("sightings", model.identity, part) for part in ("light", "heavy")))


class RecallingQueries(PhotoQueries):
    """`read` gives the photo, whose `digest` is known. It is called only if an answer needs the pixels."""

    def __init__(self, model: Predictor, read: Callable[[], bytes], digest: str, sightings: Sightings) -> None:
        super().__init__(model, read)
        self._digest, self._sightings = digest, sightings

    def detect(self) -> Outputs:
        return self.find([])

    def find(self, texts: Sequence[str]) -> Outputs:
        if light := _get(self._sightings.light, self._digest):
            try:
                return self._search(b"", texts, [light, b""])
            except ServingError as error:
                if error.code != Code.INVALID_ARGUMENT:
                    raise
        # The file may have changed since its digest was taken.
        digest, caches = hashlib.sha256(self._content).hexdigest(), (self._sightings.light, self._sightings.heavy)
        before = [_get(cache, digest) for cache in caches]
        outputs = self._search(self._decodable, texts, before)
        for cache, old, new in zip(caches, before, outputs["kept"], strict=True):
            # Entries are only ever added, and come in any order.
            if len(new) != len(old):
                with suppress(OSError):  # A full or read-only cache costs only time.
                    cache.put(digest, {"kept": np.frombuffer(new, np.uint8)})
        return outputs

    def _search(self, content: bytes, texts: Sequence[str], kept: Sequence[bytes]) -> Outputs:
        inputs = {"image_bytes": np.array(content, object), "texts": strings(texts), "kept": np.array(kept, object)}
        return ask_one_row(self._model, "search", **inputs)


def _get(cache: PhotoCache, digest: str) -> bytes:
    return entry["kept"].tobytes() if (entry := cache.get(digest)) else b""
