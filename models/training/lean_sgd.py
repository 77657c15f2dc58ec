"""Plain SGD on one TensorFlow device. With the paper's 25 million weights, the update is a tenth of a step."""

from typing import Any

import keras
import tensorflow as tf


class LeanSGD(keras.optimizers.SGD):
    """Keras's without momentum. It clips by lowering the rate, and so makes no copy of a gradient."""

    def _clip_gradients(self, grads: list[Any]) -> list[Any]:
        return grads

    def _backend_update_step(self, grads: list[Any], trainable_variables: list[Any], learning_rate: Any) -> None:
        if self.global_clipnorm:
            learning_rate *= self.global_clipnorm / tf.maximum(tf.linalg.global_norm(grads), self.global_clipnorm)
        for gradient, variable in zip(grads, trainable_variables, strict=True):
            if isinstance(gradient, tf.IndexedSlices):
                self.update_step(gradient, variable, learning_rate)
            else:
                tf.raw_ops.ResourceApplyGradientDescent(var=variable.value.handle, alpha=learning_rate, delta=gradient)
