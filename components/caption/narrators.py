"""Opens a trained captioner of either method."""

from typing import TYPE_CHECKING

from deixis.components.artifacts import TrainedModel
from deixis.models.constrained.settings import ConstrainedSearchSettings
from deixis.models.dcc.settings import CaptionSearchSettings

if TYPE_CHECKING:
    from deixis.models.narrating import BaseNarrator

Search = CaptionSearchSettings | ConstrainedSearchSettings


def open_narrator(trained: TrainedModel, search: Search) -> "BaseNarrator":
    from deixis.models.constrained.narrator import ConstrainedNarrator
    from deixis.models.dcc.captioner import Captioner
    from deixis.models.dcc.narrator import Narrator

    if isinstance(search, ConstrainedSearchSettings):
        return ConstrainedNarrator(trained.path, search)
    return Narrator(Captioner.read(trained.path), search)
