"""Running without TensorFlow's graph optimiser, which takes seconds over thousands of small ops and saves little."""

from collections.abc import Iterator
from contextlib import contextmanager

import tensorflow as tf


@contextmanager
def unoptimised() -> Iterator[None]:
    """For the functions that are called or traced inside. `unoptimised()(function)` wraps one."""
    was_off = tf.config.optimizer.get_experimental_options().get("disable_meta_optimizer", False)
    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
    try:
        yield
    finally:
        tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": was_off})
