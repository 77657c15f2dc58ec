import huggingface_hub.constants
import numpy as np
import pytest
import safetensors.numpy
from PIL import Image

import deixis
from deixis.beam_jobs.features import ExtractFeatures
from deixis.core.errors import DeixisError
from deixis.core.files import write_text
from deixis.data.stored.cache import PhotoCache
from deixis.models.detectors.dense.settings import DenseSettings
from deixis.models.detectors.settings import DetectorSettings
from deixis.models.encoders.cnn import Backbone
from deixis.models.encoders.settings import BackboneSettings, ImageTextSettings
from deixis.models.pretrained import REVISIONS, PretrainedSource
from deixis.pipeline.graph import in_order
from deixis.pipeline.local_runner import LocalRunner
from deixis.pipeline.recipe_files import load_recipe
from deixis.serving.export.card import TRAINED_WEIGHTS, write_card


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


def torchvisions_vgg16(tensors, crop):
    """Its fc7 and logits in NumPy, channels first, straight from the checkpoint."""
    planes = ((crop / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).transpose(2, 0, 1).astype(np.float32)
    for block in ((0, 2), (5, 7), (10, 12, 14), (17, 19, 21), (24, 26, 28)):
        for number in block:
            windows = np.lib.stride_tricks.sliding_window_view(np.pad(planes, [(0, 0), (1, 1), (1, 1)]), (3, 3), (1, 2))
            planes = np.tensordot(tensors[f"features.{number}.weight"], windows, ([1, 2, 3], [0, 3, 4]))
            planes = np.maximum(planes + tensors[f"features.{number}.bias"][:, None, None], 0)
        planes = planes.reshape(len(planes), planes.shape[1] // 2, 2, -1, 2).max(axis=(2, 4))
    vector = planes.ravel()
    for name in ("pre_logits.fc1", "pre_logits.fc2"):
        vector = np.maximum(tensors[f"{name}.weight"].reshape(4096, -1) @ vector + tensors[f"{name}.bias"], 0)
    return vector, tensors["head.fc.weight"] @ vector + tensors["head.fc.bias"]


@pytest.mark.large
def test_the_papers_vgg_is_torchvisions_and_knows_a_zebra(shared_data):
    backbone = Backbone(load_recipe("refexp-paper").backbone)
    tensors = safetensors.numpy.load_file(PretrainedSource("timm/vgg16.tv_in1k", "", "backbone").fetch())
    photos = sorted((shared_data / "objects/zebra").iterdir())[:3]
    crops = np.float32([Image.open(photo).convert("RGB").resize((224, 224)) for photo in photos])
    features, (kernel, bias) = backbone.embed(crops).numpy(), backbone.last_layer
    fc7, logits = torchvisions_vgg16(tensors, crops[0])
    # The mean pixel is Keras's, which is up to half a level from torchvision's.
    np.testing.assert_allclose(features[0], fc7, atol=0.01 * fc7.max())
    np.testing.assert_allclose(features[0] @ kernel + bias, logits, atol=0.01 * logits.max())
    assert (features @ kernel + bias).argmax(axis=1).tolist() == [340] * 3  # ImageNet's zebra.


def test_each_vgg_has_its_own_cache_and_kerass_keeps_the_one_of_release_1():
    papers = [load_recipe(f"{task}-paper").backbone for task in ("refexp", "caption")]
    *timms, kerass = (ExtractFeatures(each)._cache for each in (*papers, BackboneSettings(name="vgg16")))
    assert timms[0] == timms[1] != kerass == PhotoCache.of("vgg16", "keras.applications.VGG16")


def test_fine_tuning_keeps_to_the_vgg_that_the_earlier_model_knew(tmp_path, monkeypatch):
    def import_only(graph, folder, *_):
        LocalRunner(folder).run(importer := next(each for each in in_order(graph) if each.name == "importer"))
        raise InterruptedError(importer.backbone.vgg_from)

    card = {"task": "refexp", "backbone": {"name": "vgg16", "own_weights": False}}
    write_card(tmp_path / "old", card | {"recipe": {"backbone": {"name": "vgg16", "weights": None}}}, "")
    for name in ("saved_model.pb", TRAINED_WEIGHTS / "speaker.json"):
        write_text(tmp_path / "old" / name, "")
    monkeypatch.setattr("deixis.api.running.run_in_folder", import_only)
    arguments = {"data": tmp_path, "out": tmp_path / "run", "init_from": tmp_path / "old"}
    with pytest.raises(InterruptedError, match="keras"):
        deixis.run("refexp-paper", **arguments)
    with pytest.raises(DeixisError, match="vgg_from=keras"):
        deixis.run("refexp-paper", **arguments, settings={"backbone.vgg_from": "timm"})
