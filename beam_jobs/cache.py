"""What a network made of a photo, kept by the photo's content outside any run, for all runs to share."""

import os
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs

from deixis.formats.files import atomically, digest_of

FORMAT_VERSION = 1
"""Raise it when decoding, cropping or a network comes to give other numbers."""


def cache_root() -> Path:
    return Path(os.environ.get("DEIXIS_CACHE") or platformdirs.user_cache_path("deixis")).absolute()


@dataclass(frozen=True)
class PhotoCache:
    folder: Path

    @classmethod
    def of(cls, network: str, *identity: Any) -> "PhotoCache":
        """`identity` is whatever else changes the network's output, such as a digest of its weights."""
        return cls(cache_root() / f"v{FORMAT_VERSION}" / f"{network}-{digest_of(*identity)[:16]}")

    def get(self, digest: str) -> dict[str, np.ndarray]:
        """Empty if the entry is absent or fails its checksum, so that it is simply computed again."""
        try:
            with self._path(digest).open("rb") as file, np.load(file) as entry:
                return dict(entry)
        except (OSError, ValueError, EOFError, zipfile.BadZipFile):
            return {}

    def put(self, digest: str, arrays: Mapping[str, Any]) -> None:
        with atomically(self._path(digest)) as draft:
            np.savez(draft, **arrays)

    def _path(self, digest: str) -> Path:
        return self.folder / digest[:2] / f"{digest}.npz"
