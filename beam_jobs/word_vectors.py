"""The job that has SigLIP read a list of words."""

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from deixis.beam_jobs.cached_siglip import CachedSiglip
from deixis.beam_jobs.shards import LazyModel, PretrainedJob, run_job
from deixis.formats.dataset import Problem
from deixis.formats.files import atomically, write_text
from deixis.models.siglip.settings import SiglipSettings

WORDS_PER_SHARD = 256


class _ReadWords(PretrainedJob[SiglipSettings]):
    label = "word vectors"

    def load(self) -> CachedSiglip:
        return CachedSiglip(self._settings)

    def convert(self, source: Path, target: Path, model: LazyModel) -> list[Problem]:
        with atomically(target) as draft:
            np.save(draft, model().read(source.read_text("utf-8").split()))
        return []


def read_words(words: Sequence[str], backbone: SiglipSettings, scratch: Path, options: Sequence[str]) -> np.ndarray:
    """One or more tokenised words to their vectors [K, D]."""
    targets = {}
    for start in range(0, len(words), WORDS_PER_SHARD):
        shard = scratch / f"words-{start:07}.txt"
        write_text(shard, "\n".join(words[start : start + WORDS_PER_SHARD]))
        targets[shard] = shard.with_suffix(".npy")
    run_job(_ReadWords(backbone), targets, scratch, options)
    return np.concatenate([np.load(io.BytesIO(target.read_bytes())) for target in targets.values()])
