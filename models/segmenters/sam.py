"""Segment Anything, from a photo and boxes in its pixels to masks of its size."""

from typing import Any

import tensorflow as tf

from deixis.models.checkpoint import Checkpoint
from deixis.models.pretrained import PretrainedSource
from deixis.models.segmenters.sam_decoder import SamDecoder
from deixis.models.segmenters.sam_encoder import PATCH, SamEncoder

WEIGHTS = "facebook/sam-vit-base"


def sam_source(weights: str = WEIGHTS) -> PretrainedSource:
    return PretrainedSource(weights, WEIGHTS, "segmenter")


class Sam:
    """The encoder, which sees a photo once, and the decoder, which runs for each box."""

    def __init__(self, weights: str = WEIGHTS) -> None:
        checkpoint = Checkpoint.open(sam_source(weights))
        self.encoder, self.decoder = SamEncoder(checkpoint / "vision_encoder"), SamDecoder(checkpoint)

    def logits(self, embeddings: Any, box: Any, size: Any) -> tuple[Any, Any]:
        """One xywh `box` [4] of a photo whose height and width are `size` [2], to logits [H, W] and expected IoU []."""
        side, fitted = self.encoder.grid * PATCH, self.encoder.fitted_size(size)
        scale = tf.cast(fitted / size, tf.float32)[::-1]
        coarse, expected = self.decoder(embeddings, (tf.stack([box[:2], box[:2] + box[2:]]) * scale + 0.5) / side)
        square = tf.image.resize(coarse[:, :, None], (side, side))
        return tf.image.resize(square[: fitted[0], : fitted[1]], size)[:, :, 0], expected
