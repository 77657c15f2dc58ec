"""Downloads the pretrained weights that the built-in recipes use, for a machine that will have no internet."""

from deixis.core.startup import silence_libraries
from deixis.models.detectors.dense.settings import DenseSettings
from deixis.models.detectors.settings import DetectorSettings
from deixis.models.encoders.settings import BackboneSettings, ImageTextSettings
from deixis.models.pretrained import WEIGHTS_FILE


def download_all() -> None:
    """But for VGG-16's, which only the papers' own recipes need."""
    from deixis.models.encoders.cnn import Backbone

    for settings in (
        kind(name=name) for kind in (ImageTextSettings, DetectorSettings, DenseSettings) for name in kind.table
    ):
        for file in (WEIGHTS_FILE, *settings.network.other_files):
            settings.origin.fetch(file)
    Backbone(BackboneSettings())


if __name__ == "__main__":
    silence_libraries()
    download_all()
