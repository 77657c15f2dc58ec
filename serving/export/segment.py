"""The signature `segment`, in a model of its own: a mask for each box, as COCO's compressed run lengths."""

from typing import Any

import tensorflow as tf

from deixis.models.graph_functions import pad_to
from deixis.models.segmenters.sam import Sam
from deixis.preprocessing.decoding import decode_photo
from deixis.serving.export.refexp import BOXES, box_checks, usable_boxes
from deixis.serving.export.rows import COUNTS, IMAGE_BYTES, after, for_each_row, signature

_OUTPUTS = {
    "masks": tf.TensorSpec([None], tf.string),
    "mask_scores": tf.TensorSpec([None]),
    "size": tf.TensorSpec([2], tf.int32),
}
_MOST_DIGITS = 7
"""Of five bits each, for a difference between two run lengths."""


class SegmentGraph:
    """The export of Segment Anything."""

    def __init__(self, sam: Sam) -> None:
        self._sam = sam
        self.layers = [sam.encoder, sam.decoder]
        self.tables: list[Any] = []

    def signatures(self) -> dict[str, Any]:
        return {"segment": signature(self._segment, image_bytes=IMAGE_BYTES, boxes=BOXES, num_boxes=COUNTS)}

    def _segment(self, image_bytes: Any, boxes: Any, num_boxes: Any) -> Any:
        def answer(content: Any, boxes: Any, count: Any) -> dict[str, Any]:
            photo = decode_photo(content)
            usable = usable_boxes(boxes[:count], photo)
            masks, scores = tf.cond(
                count > 0, lambda: self._masks(photo, usable), lambda: (tf.zeros([0], tf.string), tf.zeros([0]))
            )
            padded = tf.shape(boxes)[0]
            return {"masks": pad_to(masks, padded), "mask_scores": pad_to(scores, padded), "size": tf.shape(photo)[:2]}

        return for_each_row(answer, after(box_checks(boxes, num_boxes), image_bytes, boxes, num_boxes), _OUTPUTS)

    def _masks(self, photo: Any, boxes: Any) -> Any:
        """One pass of the encoder serves every box. They go one at a time, since a mask is as large as the photo."""
        embeddings = self._sam.encoder(photo)

        def mask_of(box: Any) -> tuple[Any, Any]:
            logits, expected = self._sam.logits(embeddings, box, tf.shape(photo)[:2])
            return run_lengths((logits > 0) & _touched_by(box, photo)), tf.clip_by_value(expected, 0, 1)

        return tf.map_fn(mask_of, boxes, fn_output_signature=(tf.string, tf.float32), parallel_iterations=1)


def _touched_by(box: Any, photo: Any) -> Any:
    """bool [H, W]. SAM's masks stray outside their boxes, where the object is known not to be."""
    rows, columns = (tf.range(tf.cast(tf.shape(photo)[axis], tf.float32)) for axis in (0, 1))
    x, y, width, height = tf.unstack(box, 4)
    return ((rows + 1 > y) & (rows < y + height))[:, None] & ((columns + 1 > x) & (columns < x + width))


def run_lengths(mask: Any) -> Any:
    """bool [H, W] to string []: the `counts` that pycocotools' `mask.encode` gives."""
    pixels = tf.concat([[False], tf.reshape(tf.transpose(mask), [-1])], 0)
    edges = tf.concat([[0], tf.where(pixels[1:] != pixels[:-1])[:, 0], [tf.size(mask, tf.int64)]], 0)
    runs = edges[1:] - edges[:-1]
    # From the fourth on, a run is stored as its difference from the last one of its colour.
    values = tf.concat([runs[:3], runs[3:] - runs[1:-2]], 0)[:, None]
    units = tf.constant([32**place for place in range(_MOST_DIGITS)], tf.int64)
    goes_on = (values >= 16 * units) | (values < -16 * units)
    letters = 48 + values // units % 32 + 32 * tf.cast(goes_on, tf.int64)
    used = tf.boolean_mask(letters, tf.concat([tf.ones_like(goes_on[:, :1]), goes_on[:, :-1]], 1))
    return tf.strings.reduce_join(tf.gather([chr(code) for code in range(112)], used))
