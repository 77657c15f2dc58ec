"""The job of `deixis label --masks`."""

from dataclasses import dataclass, replace

from deixis.beam_jobs.labelling import Answered, BulkJob
from deixis.beam_jobs.shards import LazyModel
from deixis.core.storage import location
from deixis.core.text_files import read_bytes
from deixis.data.dataset import Photo
from deixis.data.masks import in_dataset_frame
from deixis.serving.runtime.predictor import Predictor, open_model
from deixis.serving.runtime.queries import PhotoQueries


@dataclass(frozen=True)
class MaskBoxes(BulkJob):
    """Gives every box a mask, in the frame of the data set's files."""

    label = "masking"

    def load(self) -> Predictor:
        return open_model(self.model.reference, "segment")

    def answer(self, photo: Photo, models: LazyModel) -> Answered:
        masks = PhotoQueries(models(), read_bytes(location(photo.path))).segment([each.box for each in photo.regions])
        regions = (
            replace(region, mask=in_dataset_frame(mask, photo.box_orientation))
            for region, mask in zip(photo.regions, masks, strict=True)
        )
        return Answered(replace(photo, regions=tuple(regions)))
