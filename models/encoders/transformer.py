"""The transformer of SigLIP's and CLIP's towers. KerasHub's hides the keys and values, which our shortcuts need."""

from typing import Any

from keras import ops

from deixis.models.checkpoint import Checkpoint, PretrainedLayer

HEAD_SIZE = 64
EPSILON, CLIP_EPSILON = 1e-6, 1e-5


class FeedForward(PretrainedLayer):
    """Adds a two-layer network's output to rows [N, D]."""

    def __init__(self, checkpoint: Checkpoint, norm: str, is_clip: bool = False) -> None:
        super().__init__()
        self._is_clip = is_clip
        self.norm = checkpoint.layer_norm(norm, CLIP_EPSILON if is_clip else EPSILON)
        self.widen = checkpoint.dense("mlp.fc1")
        self.narrow = checkpoint.dense("mlp.fc2")

    def call(self, rows: Any) -> Any:
        wide = self.widen(self.norm(rows))
        return rows + self.narrow(
            wide * ops.sigmoid(1.702 * wide) if self._is_clip else ops.gelu(wide, approximate=True)
        )


class EncoderLayer(PretrainedLayer):
    def __init__(self, checkpoint: Checkpoint, is_clip: bool) -> None:
        super().__init__()
        self.norm = checkpoint.layer_norm("layer_norm1", CLIP_EPSILON if is_clip else EPSILON)
        self.projections = [checkpoint.dense(f"self_attn.{name}_proj") for name in "qkv"]
        self.out = checkpoint.dense("self_attn.out_proj")
        self.feed_forward = FeedForward(checkpoint, "layer_norm2", is_clip)

    def call(self, tokens: Any, log_weights: Any = None) -> Any:
        """Tokens [N, L, D] to the same shape."""
        query, key, value = self.project(tokens)
        return self.finish(tokens, attend(query, key, value, log_weights))

    def project(self, tokens: Any) -> list[Any]:
        """Queries, keys and values."""
        # As plain rows, so that TensorFlow fuses each product with its bias and activation.
        rows = self.norm(ops.reshape(tokens, (-1, tokens.shape[-1])))
        return [ops.reshape(projection(rows), ops.shape(tokens)) for projection in self.projections]

    def finish(self, tokens: Any, attended: Any) -> Any:
        rows, attended = (ops.reshape(part, (-1, tokens.shape[-1])) for part in (tokens, attended))
        return ops.reshape(self.feed_forward(rows + self.out(attended)), ops.shape(tokens))


def encoder_layers(checkpoint: Checkpoint, is_clip: bool = False) -> list[EncoderLayer]:
    """A tower's layers, in order. CLIP's have another approximation of GELU."""
    return [
        EncoderLayer(checkpoint / f"encoder.layers.{i}", is_clip) for i in range(checkpoint.count("encoder.layers"))
    ]


def attend(query: Any, key: Any, value: Any, log_weights: Any = None) -> Any:
    """Queries [N, Q, D] over keys and values [N, L, D], with `log_weights` [N, Q or 1, L], to [N, Q, D]."""
    logits = ops.matmul(_by_head(query) * HEAD_SIZE**-0.5, ops.swapaxes(_by_head(key), 2, 3))
    if log_weights is not None:
        logits += log_weights[:, None]
    return ops.reshape(ops.swapaxes(ops.matmul(ops.softmax(logits), _by_head(value)), 1, 2), ops.shape(query))


def _by_head(tokens: Any) -> Any:
    count, length, width = ops.shape(tokens)
    return ops.swapaxes(ops.reshape(tokens, (count, length, width // HEAD_SIZE, HEAD_SIZE)), 1, 2)
