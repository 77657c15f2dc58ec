"""What the scorer, exporter, evaluator and reporter ask of a task and its method. The stages themselves are shared."""

from abc import abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from deixis.components.artifacts import Records, TrainedModel
from deixis.core.settings import Settings
from deixis.evaluation.metrics.agreement import PHOTOS_CHECKED, Comparison, varied_photos
from deixis.evaluation.tables import Table
from deixis.models.encoders.settings import BackboneSettings
from deixis.models.pretrained import PretrainedSettings
from deixis.serving.runtime.predictor import Predictor

if TYPE_CHECKING:
    from deixis.data.stored.records import Record
    from deixis.evaluation.reports.page import Gallery
    from deixis.serving.export.saved_model import Graph


class Method(Settings):
    """Its fields are the recipe keys that shape a trained model's answers."""

    signature: ClassVar[str]
    """One that every export of the task has."""
    tipped_share: ClassVar[float] = 0.0
    """The share of each kind of answer in which a sound export may differ, since rounding can tip a near tie."""

    @property
    @abstractmethod
    def pretrained(self) -> list[BackboneSettings | PretrainedSettings]:
        """The networks that go into the export, the backbone first."""

    @property
    def own_weights(self) -> list[Path | None]:
        return [network.own_weights for network in self.pretrained]

    def card(self, trained: TrainedModel) -> dict[str, Any]:
        """What the model card says of the networks inside."""
        backbone = self.pretrained[0]
        return {
            "backbone": {"name": backbone.name, "own_weights": backbone.own_weights is not None},
            "licences": {name: licence for each in self.pretrained for name, licence in each.licences.items()},
        }

    @abstractmethod
    def score(self, trained: TrainedModel, records: Records, baseline: TrainedModel | None) -> dict[str, Any]:
        """The summary of `Scores`."""

    @abstractmethod
    def graph(self, trained: TrainedModel) -> "Graph":
        """What to export."""

    @abstractmethod
    def compare(self, trained: TrainedModel, records: Records, exported: Predictor) -> list[Comparison]:
        """The export's answers from the bytes of `records_to_check`, against the trained model's from features."""

    @abstractmethod
    def score_on_val(self, records: Records, served: Predictor) -> float | None:
        """`val_score`, for an exported model."""

    @abstractmethod
    def headline(self, split: str, scores: dict[str, Any]) -> Table:
        """One split's main figures, for the terminal and the model card."""

    @abstractmethod
    def tables(self, summary: dict[str, Any]) -> list[Table]:
        """All the figures of `score`, for the report. The first is the one that a run prints."""

    @abstractmethod
    def galleries(self, summary: dict[str, Any]) -> list["Gallery"]:
        """The examples of `score`, for the report."""


def records_to_check(records: Records, most: int = PHOTOS_CHECKED) -> list["Record"]:
    """Those of `val` and `test` that are put to both the export and the trained model."""
    chosen = varied_photos((record.photo for record in records.read("val", "test")), most)
    return [record for record in records.read("val", "test") if record.photo.path in chosen]
