"""A detector inside an export, which the signatures share. It encodes a photo once, however often it is asked."""

from typing import Any

import tensorflow as tf

from deixis.core.limits import MAX_BOXES
from deixis.models.detectors.detector import Detections, Detector
from deixis.preprocessing.cropping import PHOTO, whole_box
from deixis.serving.export.memo import Memos
from deixis.serving.export.rows import after, require


class GraphDetector:
    """`detect` takes a photo, uint8 [H, W, 3], and `classify` also xywh boxes [N, 4]."""

    def __init__(self, detector: Detector) -> None:
        memos, self._detector = Memos(), detector
        self.classes, self.max_boxes = detector.classes, detector.max_boxes
        self._encode = memos.of(detector.encode, [PHOTO])
        self.detect = memos.of(self._detect, [PHOTO])
        self.classify = memos.of(self._classify, [PHOTO, tf.TensorSpec([None, 4])])
        self.layers, self.tables = detector.layers, memos.tables

    def _detect(self, photo: Any) -> Detections:
        found = self._detector.detect(self._encode(photo) | {"photo": photo}, whole_box(photo)[0, 2:])
        refusal = f"a photo may have at most {MAX_BOXES} objects, and this one has more: cut it into parts"
        found = Detections(*after([require(found.num_confident <= MAX_BOXES, refusal)], *found))
        return found._replace(class_probs=tf.ensure_shape(found.class_probs, [None, len(self.classes)]))

    def _classify(self, photo: Any, boxes: Any) -> Any:
        if not self.classes:
            return boxes[:, :0]
        return self._detector.classify(self._encode(photo) | {"photo": photo}, whole_box(photo)[0, 2:], boxes)
