import numpy as np
import pytest
import tensorflow as tf

from deixis.models.detectors.settings import OpenDetectorSettings
from deixis.models.encoders.image_text import WHOLE, ImageTextEncoder
from deixis.models.encoders.settings import ImageTextSettings
from deixis.models.kernels import backbones_in, compact_towers
from tests.models.tiny_owl import tiny_owl
from tests.models.tiny_siglip import tiny_siglip

PHOTO = np.random.default_rng(0).integers(256, size=(224, 224, 3), dtype=np.uint8)
TEXTS = ["the red star", "photo"]


def siglip_vectors(siglip):
    seen = siglip.pool(siglip.encode(np.float32([PHOTO]))[0], WHOLE)
    return np.concatenate([seen, siglip.embed_texts(tf.constant(TEXTS))])


def owl_logits(owl):
    return np.float32(owl.encode(PHOTO)["vectors"]) @ owl.embed(TEXTS).numpy().T


def matrix_types(layers):
    stacks = [stack for layer in layers if hasattr(layer, "encoder") for stack in layer.encoder.stacks]
    return {stack.dtype for stack in stacks if stack.ndim == 3}


@pytest.mark.parametrize(
    ("build", "answer"),
    [
        (lambda folder: ImageTextEncoder(ImageTextSettings(weights=str(tiny_siglip(folder)))), siglip_vectors),
        (lambda folder: OpenDetectorSettings(weights=str(tiny_owl(folder))).build(), owl_logits),
    ],
    ids=["siglip", "owl"],
)
def test_a_network_is_compact_if_it_was_made_so_wherever_its_towers_load(tmp_path_factory, build, answer):
    full = build(tmp_path_factory.mktemp("full"))
    with compact_towers():
        compact = build(tmp_path_factory.mktemp("compact"))
        expected = answer(full)
    np.testing.assert_allclose(answer(compact), expected, atol=5e-3)
    assert matrix_types(full.layers) == {"float32"}
    assert matrix_types(compact.layers) == {"float16"}


def test_bfloat16_is_left_as_it_is(tmp_path):
    with compact_towers(), backbones_in("bfloat16"):
        layers = OpenDetectorSettings(weights=str(tiny_owl(tmp_path))).build().layers
    assert matrix_types(layers) == {"bfloat16"}
