"""Opens a trained captioner of either method."""

from typing import TYPE_CHECKING

from deixis.components.artifacts import TrainedModel
from deixis.models.caption.constrained.settings import ConstrainedSearchSettings
from deixis.models.caption.dcc.settings import CaptionSearchSettings

if TYPE_CHECKING:
    from deixis.models.caption.generator import CaptionGenerator

Search = CaptionSearchSettings | ConstrainedSearchSettings


def open_generator(trained: TrainedModel, search: Search) -> "CaptionGenerator":
    from deixis.models.caption.constrained.generator import ConstrainedGenerator
    from deixis.models.caption.dcc.generator import DccGenerator
    from deixis.models.caption.dcc.model import Captioner

    if isinstance(search, ConstrainedSearchSettings):
        return ConstrainedGenerator(trained.path, search)
    return DccGenerator(Captioner.read(trained.path), search)
