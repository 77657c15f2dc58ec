import huggingface_hub
import numpy as np
import pytest
import tensorflow as tf
from safetensors.numpy import save_file

from deixis.core.errors import DeixisError
from deixis.models.detectors.detr import input_size
from deixis.models.detectors.settings import DetectorSettings
from tests.models.drawn_clock import CLOCK_BOX, drawn_clock

pytestmark = [pytest.mark.large, pytest.mark.xdist_group("detector")]

# From `benchmarks.detr_reference record`. Query: box, likeliest class, its chance, that of no object.
PYTORCH_ON_THE_CLOCK = {
    71: ([0.59674, 0.45835, 0.39724, 0.54300], 85, 0.99804, 0.00186),
    0: ([0.00323, 0.55418, 0.00653, 0.48735], 1, 0.00004, 0.99982),
    50: ([0.54501, 0.01551, 0.80778, 0.03194], 28, 0.00004, 0.99989),
    99: ([0.60105, 0.40204, 0.36649, 0.34877], 85, 0.01357, 0.98639),
}


@pytest.fixture(scope="module")
def module():
    module = tf.Module()
    detector = DetectorSettings().build()
    (module.detector,) = detector.layers
    module.detect = tf.function(
        lambda photo: detector.detect(detector.encode(photo), None)._asdict(),
        input_signature=[tf.TensorSpec([None, None, 3], tf.uint8)],
        autograph=False,
    )
    return module


def test_the_network_agrees_with_pytorch(module):
    boxes, probabilities = (output.numpy() for output in module.detector(drawn_clock().astype("float32")))
    for query, (box, category, chance, nothing) in PYTORCH_ON_THE_CLOCK.items():
        assert probabilities[query, :-1].argmax() == category
        np.testing.assert_allclose(boxes[query], box, atol=1e-4)
        np.testing.assert_allclose(probabilities[query, [category, -1]], [chance, nothing], atol=1e-4)


@pytest.mark.parametrize("scale", [1, 9])
def test_boxes_are_in_the_photos_own_pixels(module, scale):
    found = module.detect(drawn_clock().repeat(scale, axis=0).repeat(scale, axis=1))
    assert found["labels"].numpy().tolist() == [b"clock"]
    np.testing.assert_allclose(found["boxes"][0] / scale, CLOCK_BOX, atol=12)


@pytest.mark.parametrize(("height", "width", "level"), [(300, 400, 255), (1, 1, 0), (2, 9000, 128), (9000, 1, 60)])
def test_a_blank_photo_of_any_shape_has_no_boxes(module, height, width, level):
    found = module.detect(np.full((height, width, 3), level, np.uint8))
    assert [found[name].shape for name in ("boxes", "labels", "confidences")] == [(0, 4), (0,), (0,)]


def test_an_animal_outside_coco_gets_a_box_within_the_photo(module, shared_data):
    photo = tf.io.decode_image((shared_data / "animals/teach/okapi/03.jpg").read_bytes(), channels=3)
    x, y, width, height = module.detect(photo)["boxes"][0].numpy()
    assert 0 <= x < x + width <= photo.shape[1] + 1e-3
    assert 0 <= y < y + height <= photo.shape[0] + 1e-3
    assert width * height > 0.1 * photo.shape[0] * photo.shape[1]


def test_it_survives_a_saved_model(module, tmp_path):
    tf.saved_model.save(module, str(tmp_path), options=tf.saved_model.SaveOptions(namespace_whitelist=[]))
    restored = tf.saved_model.load(str(tmp_path))
    np.testing.assert_allclose(
        restored.detect(drawn_clock())["boxes"], module.detect(drawn_clock())["boxes"], atol=1e-2
    )


@pytest.mark.parametrize(
    ("size", "expected"),
    [
        ((480, 640), (300, 400)),
        ((6000, 4000), (450, 300)),
        ((1500, 10_000), (150, 1000)),
        ((1, 50_000), (32, 1200)),
    ],
)
def test_the_input_has_a_bounded_area(size, expected):
    assert tuple(input_size(tf.constant(size, tf.float32), 300).numpy()) == expected


def selected(rows, **settings):
    boxes, category_ids, confidences = (np.array(column) for column in zip(*rows, strict=True))
    found = (
        DetectorSettings(**settings)
        .build()
        .detect({"boxes": boxes, "category_ids": category_ids, "confidences": confidences}, None)
    )
    return [label.decode() for label in found.labels.numpy()]


def test_selection_drops_weak_empty_and_duplicate_boxes_whatever_their_class():
    rows = [
        ((50, 0, 10, 10), 1, 0.7),
        ((0, 0, 10, 10), 18, 0.9),
        ((1, 0, 10, 10), 17, 0.8),
        ((20, 20, 0, 10), 2, 0.99),
        ((80, 0, 10, 10), 3, 0.4),
    ]
    assert selected(rows) == ["dog", "person"]
    assert selected(rows, max_boxes=1) == ["dog"]
    assert selected(rows, min_confidence=0.3) == ["dog", "person", "car"]


def test_every_confident_proposal_is_kept_by_default():
    assert len(selected([((20 * number, 0, 10, 10), 1, 0.9) for number in range(100)])) == 100


def test_selection_falls_back_on_weaker_proposals():
    rows = [
        ((0, 0, 10, 10), 18, 0.2),
        ((50, 0, 10, 10), 90, 0.4),
        ((80, 0, 9, 9), 3, 0.05),
        ((0, 0, 5, 0), 1, 0.9),
    ]
    assert selected(rows) == ["toothbrush", "dog"]
    assert selected(rows, fallback_confidence=0.5) == []


def test_a_folder_without_detrs_weights_is_explained(tmp_path):
    settings = DetectorSettings(weights=str(tmp_path))
    with pytest.raises(DeixisError, match=r"model\.safetensors is missing or damaged"):
        _ = settings.build().layers
    (tmp_path / "model.safetensors").write_text("a download that was cut short")
    with pytest.raises(DeixisError, match="missing or damaged"):
        _ = settings.build().layers
    save_file({"other": np.zeros(1)}, tmp_path / "model.safetensors")
    with pytest.raises(DeixisError, match=r"has no tensor model\.backbone"):
        _ = settings.build().layers


def test_a_failed_download_is_explained(monkeypatch):
    def offline(*_, **__):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    with pytest.raises(DeixisError, match=r"'nobody/detr'.*could not be downloaded"):
        _ = DetectorSettings(weights="nobody/detr").build().layers
