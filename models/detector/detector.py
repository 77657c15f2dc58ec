"""From a photo to boxes around its objects."""

from typing import Any

import tensorflow as tf

from deixis.formats.coco_categories import COCO_CATEGORIES
from deixis.models.checkpoint import Checkpoint, PretrainedLayer
from deixis.models.detector.resnet import ResNet
from deixis.models.detector.selection import Detections, Proposals, select
from deixis.models.detector.settings import DetectorSettings
from deixis.models.detector.transformer import Transformer

_IMAGENET_MEAN = (0.485, 0.456, 0.406)
_IMAGENET_DEVIATION = (0.229, 0.224, 0.225)
_WIDEST_ASPECT = 5 / 3  # DETR's own: 1333 by 800.
_CELL = 32  # Pixels to one cell of the backbone's grid.


class Detector(PretrainedLayer):
    """Pretrained DETR. Call it inside a `tf.function`, where its convolutions are fused."""

    def __init__(self, checkpoint: Checkpoint, settings: DetectorSettings) -> None:
        super().__init__()
        self.settings = settings
        self.backbone = ResNet(checkpoint / "model.backbone.conv_encoder.model")
        self.transformer = Transformer(checkpoint / "model")
        self.class_head = checkpoint.dense("class_labels_classifier")
        self.box_head = [
            checkpoint.dense(f"bbox_predictor.layers.{i}", activation)
            for i, activation in enumerate(("relu", "relu", "sigmoid"))
        ]

    @classmethod
    def pretrained(cls, settings: DetectorSettings) -> "Detector":
        return cls(Checkpoint.open(settings.origin), settings)

    def call(self, pixels: Any) -> tuple[Any, Any]:
        """The network alone, on RGB float32 [H,W,3] from 0 to 255.

        Returns boxes [100,4] as centre x, centre y, width and height in shares of the photo, and
        probabilities [100,92], indexed by COCO category id, of which the last means "no object".
        """
        standardised = (pixels / 255 - _IMAGENET_MEAN) / _IMAGENET_DEVIATION
        states = self.transformer(self.backbone(standardised[None])[0])
        boxes = states
        for layer in self.box_head:
            boxes = layer(boxes)
        return boxes, tf.nn.softmax(self.class_head(states))

    def detect(self, photo: Any) -> Detections:
        """The objects in an RGB uint8 [H,W,3] photo, best first. There may be none."""
        return select(self.propose(photo), self.settings)

    def propose(self, photo: Any) -> Proposals:
        """The costly half of `detect`: DETR's 100 guesses, good and bad."""
        size = tf.cast(tf.shape(photo)[:2], tf.float32)
        pixels = tf.image.resize(photo, input_size(size, self.settings.short_side), antialias=True)
        boxes, probabilities = self(pixels)

        centres, extents, limits = boxes[:, :2], boxes[:, 2:], size[::-1]
        starts = tf.maximum(centres - extents / 2, 0.0) * limits
        ends = tf.minimum(centres + extents / 2, 1.0) * limits
        # DETR has an output for every id up to 90, but COCO uses only 80 of them.
        ids = tf.constant(list(COCO_CATEGORIES))
        return Proposals(
            boxes=tf.concat([starts, ends - starts], axis=1),
            category_ids=tf.gather(ids, tf.argmax(tf.gather(probabilities, ids, axis=1), axis=1)),
            # Not the best category's probability: a thing outside COCO splits that among its look-alikes.
            confidences=1 - probabilities[:, -1],
        )


def input_size(size: Any, short_side: int) -> Any:
    """The height and width, int32 [2], at which the network sees a photo of float32 `size` [2].

    DETR limits the long side, which leaves little of a panorama. Limiting the area bounds the cost as well.
    """
    by_side = short_side / tf.reduce_min(size)
    by_area = short_side * tf.sqrt(_WIDEST_ASPECT / tf.reduce_prod(size))
    scaled = tf.round(size * tf.minimum(by_side, by_area))
    # A sliver is stretched. Its boxes still fit, as they come back in shares of each side.
    return tf.cast(tf.clip_by_value(scaled, _CELL, 4 * short_side), tf.int32)
