"""Where boxes are, in the photo and among each other. Boxes are xywh [..., N, 4] in shares of the photo."""

from typing import Any

from keras import ops

LAYOUT_SIZE = 17
RELATION_SIZE = 20
ALIKE_RELATIONS = slice(13, None)
_TIE = 0.02
"""Of the photo's side: positions nearer than this are more level than one beyond the other."""


def mirrored(boxes: Any) -> Any:
    """The same boxes in the photo flipped from left to right."""
    left, top, width, height = ops.unstack(boxes, 4, axis=-1)
    return ops.stack([1 - left - width, top, width, height], axis=-1)


def layout(boxes: Any, aspect: Any) -> Any:
    """Each box by itself, [..., N, 17], in numbers of about unit size. `aspect` [...] is the photo's."""
    start, extent = boxes[..., :2], ops.maximum(boxes[..., 2:], 1e-3)
    stop, centre = start + extent, 2 * start + extent - 1
    logs = ops.log(extent)
    log_area = logs[..., :1] + logs[..., 1:]
    shape = logs[..., :1] - logs[..., 1:] + ops.log(ops.maximum(aspect, 1e-3))[..., None, None]
    is_cut_off = ops.exp(-ops.relu(ops.concatenate([start, 1 - stop], -1)) / _TIE)
    places = [4 * start - 2, 4 * stop - 2, 2 * centre, 3 * ops.abs(centre) - 1, 4 * extent - 1.5]
    return ops.concatenate([*places, log_area / 2 + 1.5, 4 * ops.exp(log_area / 2) - 1, shape, is_cut_off], -1)


def relations(boxes: Any, affinity: Any) -> Any:
    """At [..., i, j, :], how box j stands to box i, [..., N, N, 20]. All 0 where j is i.

    Most are soft truth values, so that a sum over j counts, say, the boxes on the left. The last seven count
    only boxes that look alike, by `affinity` [..., N, N].
    """
    own, other = boxes[..., :, None, :], boxes[..., None, :, :]
    own_stop, other_stop = own[..., :2] + own[..., 2:], other[..., :2] + other[..., 2:]
    own_area, other_area = (ops.maximum(box[..., 2:3] * box[..., 3:], 1e-6) for box in (own, other))
    offset = (other[..., :2] + other_stop - own[..., :2] - own_stop) / 2
    overlap = ops.minimum(own_stop, other_stop) - ops.maximum(own[..., :2], other[..., :2])
    shared = ops.relu(overlap[..., :1]) * ops.relu(overlap[..., 1:])
    ranks = ops.concatenate(
        [
            ops.sigmoid(-offset / _TIE),
            ops.sigmoid(offset / _TIE),
            ops.sigmoid((other_stop - own_stop)[..., 1:] / _TIE),  # What stands lower in a photo is nearer.
            ops.sigmoid(4 * ops.log(other_area / own_area)),
            ops.ones_like(shared),
        ],
        -1,
    )
    touches = ops.exp(-ops.sum(ops.relu(-overlap), -1, keepdims=True) / 0.05)
    is_near = ops.exp(-ops.sum(ops.square(offset), -1, keepdims=True) / 0.1)
    nearness = [touches, is_near, shared / own_area, shared / other_area, 2 * offset]
    everything = ops.concatenate([ranks, *nearness, ranks * ops.relu(affinity)[..., None]], -1)
    return everything * (1 - ops.eye(ops.shape(boxes)[-2]))[..., None]
