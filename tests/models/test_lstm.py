import keras
import numpy as np
import pytest
import tensorflow as tf

from deixis.models.layers import lstm, lstm_by_region

UNITS = 3


@pytest.mark.parametrize("length", [1, 5])
@pytest.mark.parametrize("is_traced", [False, True])
def test_the_written_out_gradient_is_that_of_a_stock_lstm(length, is_traced):
    random = np.random.default_rng(0)
    shapes = [(2, length, 4 * UNITS), (2, 4, 4 * UNITS), (2, 4, length, UNITS)]
    words, regions, pull = (tf.constant(random.standard_normal(shape, np.float32)) for shape in shapes)
    ours, stock = lstm(UNITS), keras.layers.LSTM(UNITS, return_sequences=True)
    stock.build((None, None, 4 * UNITS))
    ours.set_weights([random.normal(size=weight.shape) for weight in ours.weights])
    stock.set_weights([np.eye(4 * UNITS), *ours.get_weights()])

    def read_by_stock(layer, words, regions, _):
        return tf.stack([layer(words + region[:, None]) for region in tf.unstack(regions, axis=1)], axis=1)

    def outputs_and_gradients(read, layer, words, regions):
        with tf.GradientTape() as tape:
            tape.watch([words, regions])
            outputs = read(layer, words, regions, True)
        return outputs, *tape.gradient(outputs, [words, regions, layer.cell.recurrent_kernel, layer.cell.bias], pull)

    def by_ours(words, regions):
        return outputs_and_gradients(lstm_by_region, ours, words, regions)

    if is_traced:
        by_ours = tf.function(by_ours, input_signature=[tf.TensorSpec([None, None, 4 * UNITS])] * 2)
    expected = outputs_and_gradients(read_by_stock, stock, words, regions)
    for found, reference in zip(by_ours(words, regions), expected, strict=True):
        np.testing.assert_allclose(found, reference, atol=1e-5)
