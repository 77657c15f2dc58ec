"""From a photo and boxes to feature vectors, the same way in Beam and in the exported graph."""

import tempfile
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from deixis.core.errors import DeixisError
from deixis.core.files import local_copy, write_json
from deixis.models.checkpoint import Checkpoint
from deixis.models.encoders.settings import TIMM_VGG16, BackboneSettings
from deixis.models.pretrained import WEIGHTS_FILE, PretrainedSource
from deixis.preprocessing.chunks import in_chunks
from deixis.preprocessing.cropping import letterbox

CROP_SIZE = 224
CROPS_AT_ONCE = 32
IMAGENET_MEAN = (123.68, 116.779, 103.939)
IMAGENET_DEVIATION = (58.395, 57.12, 57.375)
_TIMM_VGG16_LAYERS = (
    *(f"features.{number}" for number in (0, 2, 5, 7, 10, 12, 14, 17, 19, 21, 24, 26, 28)),
    *("pre_logits.fc1", "pre_logits.fc2", "head.fc"),
)


class Backbone:
    """`network` takes RGB crops, float32 [N, 224, 224, 3] in 0..255, to features [N, D]."""

    def __init__(self, settings: BackboneSettings) -> None:
        self.feature_size = settings.architecture.feature_size
        self._is_vgg = settings.name == "vgg16"
        self._published = _load(settings)
        mean, deviation = np.array([IMAGENET_MEAN, IMAGENET_DEVIATION], np.float32)
        crops = keras.Input((CROP_SIZE, CROP_SIZE, 3))
        if self._is_vgg:
            up_to_fc7 = keras.Model(self._published.input, self._published.get_layer("fc2").output)
            features = up_to_fc7(keras.ops.flip(crops, axis=-1) - mean[::-1])
        else:
            standardised = (crops - mean) / deviation
            features = keras.ops.mean(self._published(standardised), axis=(1, 2))
        self.network = keras.Model(crops, features, name=settings.name)
        self.embed = tf.function(
            lambda crops: self.network(crops, training=False),
            input_signature=[tf.TensorSpec([None, CROP_SIZE, CROP_SIZE, 3])],
            autograph=False,
        )

    @property
    def last_layer(self) -> list[np.ndarray]:
        """Kernel and bias of VGG's 1000-way layer, which the speaker goes on training. A ResNet gives none."""
        return self._published.get_layer("predictions").get_weights() if self._is_vgg else []

    def save_weights(self, path: Any) -> None:
        """Writes a file that `BackboneSettings.weights` can name."""
        self._published.save_weights(path)

    def features(self, photo: Any, boxes: Any) -> Any:
        """uint8 [H, W, 3] and one or more xywh boxes [N, 4] in pixels to [N, D]. Memory does not grow with N."""
        spec = tf.TensorSpec([None, self.feature_size])
        return in_chunks(lambda rows: self.embed(crop(photo, boxes[rows])), tf.shape(boxes)[0], CROPS_AT_ONCE, spec)


def crop(photo: Any, boxes: Any) -> Any:
    """uint8 [H, W, 3] and xywh [N, 4] in pixels to float32 [N, 224, 224, 3] in 0..255.

    Each region keeps its aspect and is padded with the mean pixel (Mao et al., section 5.1).
    """
    return letterbox(photo, boxes, CROP_SIZE, IMAGENET_MEAN)


def _load(settings: BackboneSettings) -> keras.Model:
    network = _vgg16(settings) if settings.name == "vgg16" else _resnet(settings)
    if settings.weights:
        try:
            network.load_weights(local_copy(settings.weights))
        except (OSError, ValueError) as error:
            raise DeixisError(
                f"{settings.weights} is not a Keras weights file for {settings.name}: {str(error).splitlines()[0]}"
            ) from error
    return network


def _vgg16(settings: BackboneSettings) -> keras.Model:
    if settings.architecture == TIMM_VGG16:
        return _timms_vgg16()
    try:  # Keras checks the download against a digest.
        return keras.applications.VGG16(weights=None if settings.weights else "imagenet")
    except Exception as error:  # Keras reports a failed download as a bare Exception.
        raise DeixisError(
            f"Could not download {settings.architecture.origin}: {str(error).splitlines()[0]}\n"
            "Check the connection, or use --set backbone.vgg_from=timm or --set backbone.weights=FILE."
        ) from error


def _timms_vgg16() -> keras.Model:
    """In Keras's layout, so that its fine-tuned weights are a file like any other."""
    checkpoint = Checkpoint.open(PretrainedSource(TIMM_VGG16.origin, "", "backbone"))
    network = keras.applications.VGG16(weights=None)
    for layer, name in zip((layer for layer in network.layers if layer.weights), _TIMM_VGG16_LAYERS, strict=True):
        kernel = checkpoint[f"{name}.weight"]
        kernel = kernel.transpose(2, 3, 1, 0) if kernel.ndim == 4 else kernel.T
        if name == _TIMM_VGG16_LAYERS[0]:  # Keras's network takes BGR, centred but not scaled.
            kernel = (kernel / np.array(IMAGENET_DEVIATION, np.float32)[:, None])[:, :, ::-1]
        layer.set_weights([kernel.reshape(layer.kernel.shape), checkpoint[f"{name}.bias"]])
    return network


def _resnet(settings: BackboneSettings) -> keras.Model:
    """From a preset made here, since an `hf://` one takes no revision, and asks the hub even for the layout alone."""
    import keras_hub

    with tempfile.TemporaryDirectory(prefix="deixis-") as preset:
        write_json(Path(preset, "config.json"), {"architecture": settings.name})
        if not settings.weights:
            published = PretrainedSource(settings.architecture.origin, "", "backbone")
            Path(preset, WEIGHTS_FILE).symlink_to(published.fetch())
        return keras_hub.models.Backbone.from_preset(preset, load_weights=not settings.weights)
