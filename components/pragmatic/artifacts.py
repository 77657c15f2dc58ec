"""The kinds of folder that only this method's stages pass on."""

from deixis.components.stage import Artifact
from deixis.models.taught.known import KnownWords


class WordVectors(Artifact):
    """SigLIP's vector of every word in `train` and `val`."""

    @property
    def table(self) -> KnownWords:
        return KnownWords.read(self.path)


class FittedLens(Artifact):
    """The frozen part of the heads, with the statistics that teaching needs."""
