"""Downloads the pretrained weights that the built-in recipes use, for a machine that will have no internet."""

from deixis.formats.startup import silence_libraries
from deixis.models.backbones.settings import BackboneSettings
from deixis.models.detector.settings import DetectorSettings
from deixis.models.published import TOKENIZER_FILE
from deixis.models.siglip.settings import SiglipSettings


def download_all() -> None:
    """But for VGG-16's, which only the papers' own recipes need."""
    from deixis.models.backbones.backbone import Backbone

    SiglipSettings().origin.fetch()
    SiglipSettings().origin.fetch(TOKENIZER_FILE)
    DetectorSettings().origin.fetch()
    Backbone(BackboneSettings())


if __name__ == "__main__":
    silence_libraries()
    download_all()
