"""DETR's backbone: ResNet-50 with the stride on the 3x3 convolutions."""

from typing import Any

from keras import ops

from deixis.models.checkpoint import Checkpoint, PretrainedLayer

_BLOCKS_BY_STAGE = {1: 3, 2: 4, 3: 6, 4: 3}


class ResNet(PretrainedLayer):
    """Standardised pixels [B,H,W,3] to features [B,H/32,W/32,2048], sizes rounded up."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__()
        self.stem = checkpoint.convolution("conv1", "bn1", stride=2, activation="relu")
        self.blocks = [
            _Bottleneck(
                checkpoint / f"layer{stage}.{block}",
                stride=2 if block == 0 and stage > 1 else 1,
                widens=block == 0,
            )
            for stage, blocks in _BLOCKS_BY_STAGE.items()
            for block in range(blocks)
        ]

    def call(self, pixels: Any) -> Any:
        features = self.stem(_pad(pixels, 3))
        # Nothing is negative after a ReLU, so padding with zeros can't change a maximum.
        features = ops.max_pool(_pad(features, 1), pool_size=3, strides=2, data_format="channels_last")
        for block in self.blocks:
            features = block(features)
        return features


class _Bottleneck(PretrainedLayer):
    def __init__(self, checkpoint: Checkpoint, *, stride: int, widens: bool) -> None:
        super().__init__()
        self.stride = stride
        self.narrow = checkpoint.convolution("conv1", "bn1", activation="relu")
        self.mix = checkpoint.convolution("conv2", "bn2", stride=stride, activation="relu")
        self.widen = checkpoint.convolution("conv3", "bn3")
        self.shortcut = checkpoint.convolution("downsample.0", "downsample.1", stride=stride) if widens else None

    def call(self, features: Any) -> Any:
        narrow = self.narrow(features)
        change = self.widen(self.mix(narrow if self.stride == 1 else _pad(narrow, 1)))
        return ops.relu(change + (features if self.shortcut is None else self.shortcut(features)))


def _pad(features: Any, margin: int) -> Any:
    return ops.pad(features, [(0, 0), (margin, margin), (margin, margin), (0, 0)])
