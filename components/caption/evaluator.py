"""The quality gate for captions."""

from itertools import islice

from deixis.components.caption.generators import Search, open_generator
from deixis.components.evaluator import PHOTOS_CHECKED, BaseEvaluator
from deixis.components.stage import Context
from deixis.core.progress import progress
from deixis.core.storage import location
from deixis.serving.runtime.predictor import Predictor
from deixis.serving.runtime.queries import caption_file


class Evaluator(BaseEvaluator):
    signature = "caption"
    search: Search

    def compare(self, context: Context, exported: Predictor) -> dict[str, bool]:
        from deixis.data.records import read_records

        records = context.get(self.records)
        some = list(islice(read_records(records.shards("val") + records.shards("test")), PHOTOS_CHECKED))
        stored = open_generator(context.get(self.trained), self.search).caption_records(some, len(some))
        return {
            photo.path: caption_file(exported, location(photo.path))["captions"].decode() == stored[photo.id]
            for photo in progress("checking the export", [record.photo for record in some], unit="photo")
        }

    def score_on_val(self, context: Context, served: Predictor) -> float | None:
        from deixis.data.records import read_records
        from deixis.evaluation.metrics.captions import score_captions

        photos = [record.photo for record in read_records(context.get(self.records).shards("val"))]
        captions = {
            photo.id: caption_file(served, location(photo.path))["captions"].decode()
            for photo in progress("val", photos, unit="photo")
        }
        return score_captions(captions, photos, [], meteor=False).get("cider")
