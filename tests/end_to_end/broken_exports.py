"""Real exports of a model of classes, with faults inside their graphs."""

from contextlib import contextmanager
from types import SimpleNamespace
from unittest import mock

import numpy as np
import tensorflow as tf

from deixis.components.artifacts import SavedModel, Verdict
from deixis.models.detectors.dense.detector import DenseDetector
from deixis.models.detectors.dense.labelling import ClassDetector
from deixis.preprocessing.decoding import decode_photo
from deixis.serving.export.saved_model import write_saved_model

FAULTS = ("swapped classes", "shifted boxes", "BGR", "scaled pixels", "other weights", "no boxes")


@contextmanager
def exporting_faults(switch):
    """What is exported meanwhile has whichever of `FAULTS` the file `switch` names, so one export does for them all."""

    def has(fault):
        return tf.io.read_file(str(switch)) == fault

    def decode(content):
        photo = decode_photo(content)
        photo = tf.where(has("BGR"), photo[..., ::-1], photo)
        return tf.where(has("scaled pixels"), photo // 4, photo)

    class Broken(ClassDetector):
        def __init__(self, settings, folder, *others):
            super().__init__(settings, folder, *others)
            self.other, random = DenseDetector.load(folder), np.random.default_rng(0)
            for weight in self.other.trainable_weights:
                weight.assign(weight * random.normal(1, 0.2, weight.shape).astype(np.float32))

        @property
        def layers(self):
            return [*super().layers, self.other]

        def detect(self, encoded, size):
            sound = super().detect(encoded, size)
            with mock.patch.object(self, "dense", self.other):
                other = super().detect(encoded, size)
            found = tf.cond(has("other weights"), lambda: other, lambda: sound)
            first, second = self.classes[:2]
            swapped = tf.where(found.labels == first, second, tf.where(found.labels == second, first, found.labels))
            shift = tf.pad(0.05 * found.boxes[:, 2:3], [[0, 0], [0, 3]])
            found = found._replace(
                labels=tf.where(has("swapped classes"), swapped, found.labels),
                boxes=tf.where(has("shifted boxes"), found.boxes + shift, found.boxes),
            )
            count = tf.where(has("no boxes"), 0, tf.size(found.labels))
            return type(found)(*(part[:count] for part in found[:4]), tf.minimum(found.num_confident, count))

    with (
        mock.patch("deixis.serving.export.refexp.decode_photo", decode),
        mock.patch(f"{ClassDetector.__module__}.ClassDetector", Broken),
    ):
        yield


def verdicts_by_fault(gate, artifact_of, folder):
    """The summary of the Evaluator `gate` for each of `FAULTS`, and for None. `artifact_of` gives its inputs'."""
    trained, broken = artifact_of(gate.trained), SavedModel(folder / "export")
    with exporting_faults(switch := folder / "fault"):
        write_saved_model(gate.method.graph(trained), broken.model)
    context = SimpleNamespace(run=None, get=lambda stage: broken if stage is gate.model else artifact_of(stage))
    verdicts = {}
    # The trained model takes seconds to trace, so every round shares one.
    with mock.patch.object(type(gate.method), "readers", return_value=gate.method.readers(trained)):
        for fault in (None, *FAULTS):
            switch.write_text(str(fault))
            (place := folder / str(fault)).mkdir()
            gate.run(context, Verdict(place))
            verdicts[fault] = Verdict(place).summary
    return verdicts
