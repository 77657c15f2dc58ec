"""Teaching a word beside the bare encoder on its photos, and the disk that a taught version adds."""

import itertools
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from unittest import mock

import numpy as np
from more_itertools import chunked

import deixis
from benchmarks.speed.timing import Line, medians, under
from deixis.api.defaults import default_model
from deixis.api.teaching import TASKS
from deixis.core.files import cache_root
from deixis.data.dataset import Photo
from deixis.data.media.pixels import read_pixels
from deixis.models.encoders.cached import PASSES_AT_ONCE
from deixis.models.encoders.image_text import ImageTextEncoder
from deixis.models.encoders.settings import ImageTextSettings
from deixis.preprocessing.cropping import whole_box

PHOTOS = 20
MOST_TIMES, MOST_MEGABYTES = 1.3, 20


def lines(photos: Sequence[Photo], models: Sequence[Path] = ()) -> Iterator[Line]:
    """`models` are SavedModels, by default both of the package's. Every round starts with nothing cached."""
    photos, models = photos[:PHOTOS], models or list(map(default_model, TASKS))
    encoder, rounds, versions = ImageTextEncoder(ImageTextSettings()), itertools.count(), []
    squares = [encoder.squares(pixels, whole_box(pixels))[0] for pixels in map(read_pixels, photos)]
    batches = list(map(np.stack, chunked(squares, PASSES_AT_ONCE)))
    # In the cache, since files can be shared only within one file system.
    with tempfile.TemporaryDirectory(dir=cache_root()) as scratch:
        (folder := Path(scratch, "wug")).mkdir()
        for photo in photos:
            shutil.copy(photo.path, folder)

        def teach() -> None:
            with mock.patch.dict(os.environ, DEIXIS_CACHE=f"{scratch}/cache {next(rounds)}"):
                versions.extend(Path(each.model) for each in deixis.teach(folder, models=models, out=f"{scratch}/out"))

        ours, bare = medians(teach, lambda: [encoder.encode(batch).numpy() for batch in batches], rounds=3)
        yield Line(
            f"teaching a word from {len(photos)} photos, models loaded, against the bare encoder",
            f"{ours:.3g} s",
            f"{bare:.3g} s",
            f"{ours / bare:.2f} times as long",
            f"within {MOST_TIMES:g} times",
            ours / bare <= MOST_TIMES,
        )
        yield under("disk for each taught version", max(map(_unshared_bytes, versions)) / 1e6, MOST_MEGABYTES, "MB")


def _unshared_bytes(folder: Path) -> int:
    files = (path.stat() for path in folder.rglob("*") if path.is_file())
    return sum(file.st_size for file in files if file.st_nlink == 1)
