"""A speaker before training."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from deixis.formats.records import read_records
from deixis.models.moments import Moments
from deixis.models.refexp.settings import SpeakerSettings
from deixis.models.refexp.speaker import Speaker, locate_in_photo
from deixis.models.token_ids import SPECIAL_TOKENS


def initial_speaker(
    settings: SpeakerSettings,
    words: int,
    feature_size: int,
    last_layer: list[np.ndarray],
    shards: Sequence[Path],
) -> Speaker:
    """`last_layer` is the CNN's pretrained last kernel and bias, or empty."""
    width = len(last_layer[1]) if last_layer else 0
    speaker = Speaker(settings, len(SPECIAL_TOKENS) + words, feature_size, width)
    speaker.last_layer.set_weights(last_layer)
    if settings.standardise:
        features, locations = Moments(), Moments()
        for record in read_records(shards):
            photo = record.photo
            boxes = np.array([region.box for region in photo.regions], np.float32).reshape(-1, 4)
            features.add(record.box_features[: len(boxes)])
            locations.add(np.asarray(locate_in_photo(boxes, np.array([photo.width, photo.height], np.float32))))
        features.assign_to(speaker.feature_mean, speaker.feature_scale)
        locations.assign_to(speaker.location_mean, speaker.location_scale)
    return speaker
