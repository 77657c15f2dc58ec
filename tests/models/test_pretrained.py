import huggingface_hub.constants
import numpy as np
import pytest

from deixis.core.errors import DeixisError
from deixis.models.detectors.dense.settings import DenseSettings
from deixis.models.detectors.settings import DetectorSettings
from deixis.models.encoders.cnn import Backbone
from deixis.models.encoders.settings import BackboneSettings, ImageTextSettings
from deixis.models.pretrained import REVISIONS


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """An empty cache of downloads, and a hub that is out of reach. It lists what was asked of it."""
    asked = []

    def download(repo_id, filename, revision=None):
        asked.append((repo_id, revision))
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    return asked


@pytest.mark.parametrize("settings", [ImageTextSettings(), DetectorSettings(), DenseSettings()], ids=lambda s: s.name)
def test_a_later_upload_is_not_used_though_it_is_in_the_cache(settings, hub, tmp_path):
    repository = tmp_path / f"models--{settings.weights.replace('/', '--')}"
    for file, text in {"refs/main": "b" * 40, f"snapshots/{'b' * 40}/model.safetensors": "later"}.items():
        (repository / file).parent.mkdir(parents=True)
        (repository / file).write_text(text)
    with pytest.raises(DeixisError, match="could not be downloaded"):
        settings.origin.fetch()
    assert hub == [(settings.weights, REVISIONS[settings.weights])]
    assert type(settings)(weights=f"{settings.weights}@main").origin.fetch().read_text() == "later"


@pytest.mark.large
def test_a_resnet_is_pinned_and_with_ones_own_weights_needs_no_hub(request, tmp_path):
    published = Backbone(BackboneSettings())
    published.save_weights(tmp_path / "own.weights.h5")
    hub = request.getfixturevalue("hub")
    own = Backbone(BackboneSettings(weights=tmp_path / "own.weights.h5"))
    crops = np.random.default_rng(0).uniform(0, 255, (1, 224, 224, 3)).astype(np.float32)
    np.testing.assert_allclose(own.network(crops), published.network(crops), atol=1e-5)
    assert hub == []
    with pytest.raises(DeixisError, match="to a Keras weights file"):
        Backbone(BackboneSettings())
    assert hub == [("timm/resnet18.a1_in1k", REVISIONS["timm/resnet18.a1_in1k"])]
