"""Downloads the pretrained weights that the built-in recipes use, for a machine that will have no internet."""

from deixis.core.startup import silence_libraries
from deixis.models.detectors.settings import DetectorSettings
from deixis.models.encoders.settings import BackboneSettings, SiglipSettings
from deixis.models.pretrained import TOKENIZER_FILE


def download_all() -> None:
    """But for VGG-16's, which only the papers' own recipes need."""
    from deixis.models.encoders.cnn import Backbone

    SiglipSettings().origin.fetch()
    SiglipSettings().origin.fetch(TOKENIZER_FILE)
    DetectorSettings().origin.fetch()
    Backbone(BackboneSettings())


if __name__ == "__main__":
    silence_libraries()
    download_all()
