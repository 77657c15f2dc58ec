"""Passing files between the process that launches a job and workers that may share no disk with it."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

from deixis.beam_jobs.options import workers_are_local
from deixis.formats.copies import fingerprint
from deixis.formats.files import atomically, digest_of, write_text
from deixis.formats.storage import copy_file, copy_folder, in_bucket
from deixis.models.backbones.settings import BackboneSettings
from deixis.models.detector.settings import DetectorSettings
from deixis.models.published import TOKENIZER_FILE
from deixis.models.siglip.settings import SiglipSettings

Pretrained = TypeVar("Pretrained", BackboneSettings, DetectorSettings, SiglipSettings)


class Handover:
    """Everything goes through `scratch`, which both can reach."""

    def __init__(self, scratch: Path, beam_options: Sequence[str]) -> None:
        self._scratch = scratch
        self._uploads = in_bucket(scratch) and not workers_are_local(beam_options)
        self._fingerprints: list[str] = []

    def share(self, path: Path, *beside: str) -> Path:
        """Where workers find a file or folder. The files called `beside` go with it, if they are there."""
        self._fingerprints.append(name := fingerprint(path))
        if in_bucket(path) or not self._uploads:
            return path
        folder = self._scratch / "shared" / name
        if not (folder / ".whole").exists():
            for each in filter(Path.exists, (path, *map(path.with_name, beside))):
                (copy_folder if each.is_dir() else copy_file)(each, folder / each.name)
            write_text(folder / ".whole", "")
        return folder / path.name

    def share_weights(self, settings: Pretrained) -> Pretrained:
        """Only a user's own weights need it. Workers download published ones by name, or have them in their image."""
        if not settings.own_weights:
            return settings
        shared = self.share(settings.own_weights, TOKENIZER_FILE)
        return settings.model_copy(update={"weights": str(shared) if isinstance(settings.weights, str) else shared})

    def results(self) -> Path:
        """A folder for the workers' output. It is an earlier attempt's, if the files shared so far are the same."""
        return self._scratch / f"results-{digest_of(self._fingerprints)[:12]}"


def take(result: Path, target: Path) -> None:
    """The result stays where it is too, so that an attempt killed after this need not make it again."""
    with atomically(target) as draft:
        try:
            os.link(str(result), draft)
        except OSError:  # It is in a bucket, or the file system has no links.
            copy_file(result, draft)
