"""What a run is given besides its recipe."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class RunInputs:
    """All paths are absolute."""

    data: tuple[Path, ...]
    destination: Path
    """The folder of versions to publish into."""
    init_from: Path | None = None
    """A SavedModel."""
    text: Path | None = None
    objects: Path | None = None
