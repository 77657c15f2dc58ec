"""Tiny SavedModels for the serving tests. TensorFlow is imported only by the functions that make them."""

import io

import numpy as np
from PIL import Image

from deixis.serving.runtime.warmup import write_warmup


def photo_bytes(shade=200):
    buffer = io.BytesIO()
    Image.new("RGB", (64, 48), (shade, shade, shade)).save(buffer, "JPEG")
    return buffer.getvalue()


def locate_inputs(photo=None, text=b"Left dog", num_boxes=2):
    return {
        "image_bytes": np.array([photo or photo_bytes()], object),
        "texts": np.array([[text]], object),
        "boxes": np.array([[[0, 0, 20, 20], [30, 10, 20, 20]]], np.float32),
        "num_boxes": np.array([num_boxes], np.int32),
    }


def save_stand_in(folder, ballast=1):
    """A model with `locate`'s inputs and the kinds of op that the real ones have, and `ballast` more weights.

    `echo` returns its strings, and `spin` loops for as many steps as it is asked to.
    """
    import tensorflow as tf
    import tensorflow_text as text

    model = tf.Module()
    model.sides = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["left", "right"], [-1, 1]), 0)
    model.ballast = tf.Variable(tf.ones([ballast]))

    @tf.function(autograph=False)
    def locate(image_bytes, texts, boxes, num_boxes):
        tf.debugging.assert_less_equal(num_boxes, tf.shape(boxes)[1], "num_boxes is more than the boxes sent.")
        brightness = tf.map_fn(
            lambda photo: tf.reduce_mean(tf.cast(tf.io.decode_jpeg(photo, 3), tf.float32)) / 255,
            image_bytes,
            fn_output_signature=tf.float32,
        )
        words = text.WhitespaceTokenizer().tokenize(text.case_fold_utf8(texts)).to_tensor()
        side = tf.cast(tf.reduce_sum(model.sides.lookup(words), -1), tf.float32)
        logits = side[:, :, None] * boxes[:, None, :, 0] / 10 * tf.gather(model.ballast, 0)
        return {"scores": tf.nn.softmax(logits), "match": brightness[:, None] * tf.abs(side)}

    @tf.function(autograph=False)
    def echo(texts):
        return {"texts": texts, "texts_bytes": texts, "lengths": tf.strings.length(texts)}

    @tf.function(autograph=False)
    def spin(steps):
        start = [tf.zeros_like(steps)]
        return {"steps": tf.while_loop(lambda done: done[0] < steps[0], lambda done: [done + 1], start)[0]}

    signatures = {
        "locate": locate.get_concrete_function(
            tf.TensorSpec([None], tf.string),
            tf.TensorSpec([None, None], tf.string),
            tf.TensorSpec([None, None, 4], tf.float32),
            tf.TensorSpec([None], tf.int32),
        ),
        "echo": echo.get_concrete_function(tf.TensorSpec([None], tf.string)),
        "spin": spin.get_concrete_function(tf.TensorSpec([None], tf.int64)),
    }
    tf.saved_model.save(model, str(folder), signatures | {"serving_default": signatures["locate"]})
    requests = [("echo", {"texts": np.array([b"a"], object)}), ("spin", {"steps": np.array([1])})]
    write_warmup(folder, [("locate", locate_inputs()), *requests])
    return folder


def save_function(folder, function, **options):
    """A model whose one signature is `function`, of a float vector `x`."""
    import tensorflow as tf

    model = tf.Module()
    model.inner = tf.function(function, autograph=False, **options)
    outer = tf.function(lambda x: {"y": model.inner(x)}, autograph=False)
    tf.saved_model.save(model, str(folder), outer.get_concrete_function(tf.TensorSpec([None], tf.float32, "x")))
    write_warmup(folder, [("serving_default", {"x": np.ones(2, np.float32)})])
    return folder


def save_gated(folder, started, gate):
    """A model that returns `x`. If that is above 1, it first writes the file `started` and waits for `gate`."""
    import tensorflow as tf

    def is_shut(turns, _):  # The path depends on `turns`, or the optimiser would look only once.
        return tf.size(tf.io.matching_files(tf.gather([str(gate)] * 2, turns % 2))) == 0

    def wait(x):
        with tf.control_dependencies([tf.io.write_file(str(started), "")]):
            return tf.while_loop(is_shut, lambda turns, x: [turns + 1, x], [tf.size(x), x])[1]

    return save_function(folder, lambda x: tf.cond(x[0] > 1, lambda: wait(x), lambda: x))
