"""Fits the tagger on every labelled photo, and calibrates its new words on `val`."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np
from more_itertools import chunked

from deixis.components.artifacts import Records, TrainedModel
from deixis.components.caption.artifacts import Concepts, Tags
from deixis.components.stage import Context, Stage
from deixis.formats.concepts import Concept
from deixis.formats.dataset import Photo
from deixis.models.constrained.settings import TaggerSettings
from deixis.models.siglip.settings import SiglipSettings
from deixis.models.taught.background import Background
from deixis.models.taught.known import prompt

if TYPE_CHECKING:
    from deixis.formats.records import Record
    from deixis.models.constrained.tagger_fitting import Labelled

WEAK_SIGHTINGS = (0.1, 0.5)
"""Quantiles of a concept's log-odds among the photos that show it."""


class TaggerTrainer(Stage[Tags]):
    produces = Tags
    concepts: Stage[Concepts]
    records: Stage[Records]
    """As in Hendricks et al., photos whose captions are withheld still count as labelled."""
    folders: Stage[Records] | None
    earlier: Stage[TrainedModel] | None
    backbone: SiglipSettings
    settings: TaggerSettings

    def run(self, context: Context, output: Tags) -> None:
        from deixis.beam_jobs.cached_siglip import CachedSiglip
        from deixis.formats.records import read_records
        from deixis.models.constrained.tagger import Tagger
        from deixis.models.constrained.tagger_fitting import fit_tagger, shift_to_fit

        concepts, records = context.get(self.concepts).concepts, context.get(self.records)
        texts = CachedSiglip(self.backbone).read([prompt(c.word) if c.plural else c.word for c in concepts])
        shards = records.shards("train") + (context.get(self.folders).shards("train") if self.folders else [])
        (train, digests), (val, val_digests) = (
            _label(read_records(some), concepts, texts) for some in (shards, records.shards("val"))
        )
        # Kernel, window weight and bias. An earlier tagger's concepts keep their rows.
        start = [np.zeros((0, texts.shape[1])), np.zeros(0), np.zeros(0)]
        if self.earlier:
            earlier = Tagger.read(context.get(self.earlier).path)
            start = [weight.numpy() for weight in (earlier.kernel, earlier.window_weight, earlier.bias)]
        fit = fit_tagger(train, texts, self.settings.ridge, train.logits(*start))
        kernel, window_weight, bias = weights = [fit.kernel, fit.window_weight, fit.bias]
        for weight, old in zip(weights, start, strict=True):
            weight[: len(old)] += old

        # The share of training photos that show a new word depends on how many were gathered for it.
        is_new = np.array([concept.is_new for concept in concepts])
        shift = np.zeros(len(concepts))
        if val.labels[:, is_new].any():
            shift[is_new] = shift_to_fit(val.logits(*weights)[:, is_new], val.labels[:, is_new])
        Tagger(texts, kernel, window_weight, bias + shift).write(output.path)
        logits = fit.left_out + shift
        floors = [
            np.quantile(column[shown] if shown.any() else column.max(), WEAK_SIGHTINGS)
            for column, shown in zip(logits.T, train.labels.T, strict=True)
        ]
        np.savez(
            output.file,
            train_digests=digests,
            train_logits=logits.astype(np.float32),
            val_digests=val_digests,
            val_logits=(val.logits(*weights) + shift).astype(np.float32),
            floors=np.array(floors, np.float32).T,
        )
        background = Background()
        background.add(train.vectors[train.is_captioned])
        background.write(output.path)


def _label(records: Iterable["Record"], concepts: Sequence[Concept], texts: np.ndarray) -> tuple["Labelled", list[str]]:
    """Also returns the photos' digests. The windows' vectors, which are most of a record, are not kept."""
    from deixis.models.constrained.tagger import look
    from deixis.models.constrained.tagger_fitting import Labelled

    digests, is_captioned, seen, labels = [], [], [], []
    for some in chunked(records, 256):
        photos = [record.photo for record in some]
        digests += [photo.digest for photo in photos]
        is_captioned += [not photo.word for photo in photos]
        seen.append(look(np.stack([record.photo_features for record in some]), texts))
        labels.append(shown_in(photos, concepts))
    vectors, best_windows = map(np.concatenate, zip(*seen, strict=True))
    return Labelled(vectors, best_windows, np.concatenate(labels), np.array(is_captioned)), digests


def shown_in(photos: Sequence[Photo], concepts: Sequence[Concept]) -> np.ndarray:
    """bool [P, C]: whether a photo's folder, or any of its captions, names each concept."""
    from deixis.formats.tokens import tokenize_all

    rows = {name: row for row, concept in enumerate(concepts) for name in concept.names}
    longest = max(name.count(" ") for name in rows) + 1
    labels = np.zeros((len(photos), len(concepts)), bool)
    for index, words in enumerate(tokenize_all([" ".join(c.text for c in photo.captions) for photo in photos])):
        phrases = (" ".join(words[start : start + 1 + more]) for start in range(len(words)) for more in range(longest))
        labels[index, [rows[name] for name in chain([photos[index].word], phrases) if name in rows]] = True
    return labels
