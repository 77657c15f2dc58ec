"""An LSTM over whole sentences on TensorFlow, with its gradient written out.

Automatic differentiation makes a gradient of the whole recurrent kernel at every word, and adds them up. Here one
product gives it, and the products with the blank first state are left out. Inside the loops a sentence is a column,
since on a CPU a large kernel multiplies a batch much faster from the left.
It stays for the papers' sizes, where docs/results.md has its gain. The small recipes gain nothing.
"""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from deixis.models.training.precision import product


def run_lstm(inputs: Any, kernel: Any) -> Any:
    """From gate inputs [L, B, 4H], with the bias added, and the recurrent kernel to outputs [L, B, H]."""
    return _run(inputs, tf.convert_to_tensor(kernel))


@tf.custom_gradient
def _run(inputs: Any, kernel: Any) -> tuple[Any, Callable[[Any], tuple[Any, Any]]]:
    length, units = tf.shape(inputs)[0], kernel.shape[0]
    blank, transposed = tf.zeros([units, tf.shape(inputs)[1]]), tf.transpose(kernel)

    def forward(place: Any, hidden: Any, cell: Any, kept: list[Any]) -> tuple[Any, ...]:
        given = tf.transpose(inputs[place])
        gates = tf.cond(place > 0, lambda: given + product(transposed, hidden), lambda: given)
        ingate, forget, candidate, outgate = tf.split(gates, 4)
        (ingate, forget, outgate), candidate = map(tf.sigmoid, (ingate, forget, outgate)), tf.tanh(candidate)
        retained = forget * cell
        cell = retained + ingate * candidate
        squashed = tf.tanh(cell)
        hidden = outgate * squashed
        parts = (tf.transpose(hidden), ingate, forget, candidate, outgate, retained, squashed)
        return place + 1, hidden, cell, [each.write(place, part) for each, part in zip(kept, parts, strict=True)]

    arrays = [_array(length, [None, units]), *(_array(length, [units, None]) for _ in range(6))]
    hiddens, *kept = tf.while_loop(lambda place, *_: place < length, forward, (0, blank, blank, arrays))[-1]
    outputs = hiddens.stack()

    def gradient(d_outputs: Any) -> tuple[Any, Any]:
        def backward(place: Any, d_hidden: Any, d_cell: Any, d_inputs: Any) -> tuple[Any, ...]:
            ingate, forget, candidate, outgate, retained, squashed = (each.read(place) for each in kept)
            d_hidden += tf.transpose(d_outputs[place])
            d_cell += d_hidden * outgate * (1 - squashed * squashed)
            d_ingate = d_cell * candidate * ingate * (1 - ingate)
            d_forget = d_cell * retained * (1 - forget)
            d_candidate = d_cell * ingate * (1 - candidate * candidate)
            d_outgate = d_hidden * squashed * outgate * (1 - outgate)
            d_gates = tf.concat([d_ingate, d_forget, d_candidate, d_outgate], axis=0)
            d_hidden = tf.cond(place > 0, lambda: product(kernel, d_gates), lambda: blank)
            return place - 1, d_hidden, d_cell * forget, d_inputs.write(place, tf.transpose(d_gates))

        start = (length - 1, blank, blank, _array(length, [None, 4 * units]))
        d_inputs = tf.while_loop(lambda place, *_: place >= 0, backward, start)[-1].stack()
        earlier, later = tf.reshape(outputs[:-1], [-1, units]), tf.reshape(d_inputs[1:], [-1, 4 * units])
        return d_inputs, product(tf.transpose(earlier), later)

    return outputs, gradient


def _array(length: Any, shape: list[int | None]) -> Any:
    return tf.TensorArray(tf.float32, length, element_shape=shape, clear_after_read=False)
