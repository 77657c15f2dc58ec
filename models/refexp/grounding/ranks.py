"""The rank of each box among boxes that each exist by chance."""

import math
from typing import Any

import tensorflow as tf

ORDER_WEIGHTS = (0.3, 0.5, 0.2)
"""The weights of three orders: a key's usual reading taken strictly, the same by eye, and its other reading by eye."""
BLUR = 0.025
"""By eye, the log-odds that one box comes before another grow by 1 for each such share of their side."""


def ranked(key: Any, sides: Any, members: Any, start: Any, stop: Any) -> tuple[Any, Any]:
    """The chance [N] that a box exists with a rank by `key` [2, N] in [start, stop), and that `stop` boxes exist."""
    count = tf.size(members)
    lead = key[:, :, None] - key[:, None, :]
    strictly = (lead[0] > 0) | ((lead[0] == 0) & (tf.range(count)[:, None] > tf.range(count)))
    by_eye = tf.sigmoid(lead / (BLUR * (sides[:, None] + sides) / 2)) * (1 - tf.eye(count))
    before = tf.reshape(tf.concat([[tf.cast(strictly, tf.float32)], by_eye], axis=0) * members, [-1, count])

    # Only boxes whose likely rank is near those asked for are worth the exact sum.
    mean, reach = tf.reduce_sum(before, axis=1), 6 * tf.sqrt(tf.reduce_sum(before * (1 - before), axis=1)) + 3
    is_near = (mean - reach < tf.cast(stop, tf.float32)) & (mean + reach > tf.cast(start, tf.float32))
    rows = tf.where(is_near & tf.tile(members > 0, [len(ORDER_WEIGHTS)]))
    # A row's rank is within `reach` of its mean, so it is enough to know it modulo a window that wide.
    lowest, highest = (tf.cast(tf.gather_nd(each, rows), tf.int32) for each in (tf.nn.relu(mean - reach), mean + reach))
    window = tf.reduce_max(tf.concat([tf.minimum(highest, count) - lowest, [1]], axis=0)) + 1
    ranks = lowest[:, None] + tf.range(window)
    chances = tf.gather(poisson_binomial(tf.gather_nd(before, rows), window), ranks % window, batch_dims=1)
    chances = tf.reduce_sum(tf.where((ranks >= start) & (ranks < stop), chances, 0.0), axis=1)
    in_range = tf.scatter_nd(rows, chances, tf.shape(mean, tf.int64))
    fits = members * tf.reshape(in_range, [len(ORDER_WEIGHTS), count])

    # By eye, pairs can disagree in a circle and leave no box first. The total is known exactly, so restore it.
    at_least = tf.cumsum(tf.pad(poisson_binomial(members[None], count + 1)[0], [[0, stop]]), reverse=True)
    total = tf.reduce_sum(at_least[start + 1 : stop + 1])
    fits *= total / tf.maximum(tf.reduce_sum(fits, axis=1, keepdims=True), 1e-12)
    fits = tf.reduce_sum(tf.constant(ORDER_WEIGHTS)[:, None] * fits, axis=0)
    return tf.minimum(fits, members), tf.minimum(at_least[stop], 1.0)


def poisson_binomial(chances: Any, length: Any) -> Any:
    """[R, length]: the chance that 0, 1, ... of each row's independent events [R, N] happen, modulo `length`.

    It is the Fourier transform of the characteristic function, which needs no loop over the events.
    """
    angles = 2 * math.pi * tf.cast(tf.range(length), tf.float64) / tf.cast(length, tf.float64)
    roots = tf.complex(tf.cos(angles), tf.sin(angles))
    transform = tf.map_fn(
        lambda row: tf.reduce_prod(1 + tf.cast(row[row > 0], tf.complex128)[:, None] * (roots - 1), axis=0),
        tf.pad(chances, [[1, 0], [0, 0]]),  # `map_fn` needs a row.
        fn_output_signature=tf.TensorSpec([None], tf.complex128),
    )[1:]
    return tf.nn.relu(tf.cast(tf.math.real(tf.signal.fft(transform)) / tf.cast(length, tf.float64), tf.float32))
