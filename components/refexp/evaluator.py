"""The quality gate for referring expressions."""

from itertools import islice

import numpy as np

from deixis.components.evaluator import PHOTOS_CHECKED, BaseEvaluator
from deixis.components.refexp.scorer import BaseScorer
from deixis.components.stage import Context
from deixis.core.progress import progress
from deixis.data.dataset import Photo
from deixis.evaluation.metrics.answers import PhotoReader, describe_photo, human_questions, locate_all
from deixis.serving.runtime.predictor import Predictor
from deixis.serving.runtime.queries import ExportedReader

PIXEL_TOLERANCE = 0.05


class Evaluator(BaseEvaluator):
    signature = "locate"
    scores: BaseScorer
    check_detector: bool
    """Whether the stored detections came from the detector that was exported."""
    photos_checked: int = PHOTOS_CHECKED
    tolerance: float = 1e-3
    """For a box's score."""

    def compare(self, context: Context, exported: Predictor) -> dict[str, bool]:
        from deixis.data.records import read_records

        readers, records = self.scores.readers(context), context.get(self.records)
        some = list(islice(read_records(records.shards("val") + records.shards("test")), self.photos_checked))
        return {
            record.photo.path: self._agree(record.photo, readers(record), ExportedReader(exported, record.photo))
            for record in progress("checking the export", some, unit="photo")
        }

    def _agree(self, photo: Photo, stored: PhotoReader, exported: PhotoReader) -> bool:
        texts = [question.sentence.text for question in human_questions(photo)]
        for among_detected in (False, True) if self.check_detector and texts else (False,):
            (boxes, scores), (exported_boxes, exported_scores) = (
                reader.rank(texts, among_detected) for reader in (stored, exported)
            )
            if not (
                len(boxes) == len(exported_boxes)
                and np.allclose(boxes, exported_boxes, atol=PIXEL_TOLERANCE)
                and np.allclose(scores, exported_scores, atol=self.tolerance)
            ):
                return False
        return describe_photo(photo, stored) == describe_photo(photo, exported)

    def score_on_val(self, context: Context, served: Predictor) -> float | None:
        from deixis.data.records import read_records
        from deixis.evaluation.metrics.grounding import headline_score

        records = context.get(self.records)
        photos = (record.photo for record in read_records(records.shards("val")))
        return headline_score(
            answer
            for photo in progress("val", photos, total=records.counts["val"]["photos"], unit="photo")
            for answer in locate_all(human_questions(photo), ExportedReader(served, photo), among_detected=False)
        )
