"""Downloads the pretrained weights that deixis uses, for a machine that will have no internet."""

from deixis.core.startup import silence_libraries
from deixis.models.detectors.dense.settings import DenseSettings
from deixis.models.detectors.settings import DETECTORS, OPEN_DETECTORS
from deixis.models.encoders.settings import ENCODERS, MINILM, TIMM_VGG16
from deixis.models.pretrained import REVISIONS, WEIGHTS_FILE, PretrainedSource


def download_all() -> None:
    """Every pinned repository but VGG-16, which is large and which only the papers' own recipes need."""
    tables = (ENCODERS, DETECTORS, OPEN_DETECTORS, DenseSettings.table)
    networks = [MINILM, *(network for table in tables for network in table.values())]
    other_files = {network.weights: network.other_files for network in networks}
    for repository in sorted(REVISIONS.keys() - {TIMM_VGG16.origin}):
        for file in (WEIGHTS_FILE, *other_files.get(repository, ())):
            PretrainedSource(repository, repository, "network").fetch(file)


if __name__ == "__main__":
    silence_libraries()
    download_all()
