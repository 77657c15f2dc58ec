"""A model as it was when it was scored, for scoring it again on photos that it has since learnt from."""

import hashlib
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import safetensors.numpy

from deixis.core.files import local_copy
from deixis.core.progress import say
from deixis.core.storage import is_file
from deixis.data.dataset import Photo
from deixis.models.detectors.dense.choice import HELD_OUT_FILE, WEIGHTS_FILE
from deixis.models.detectors.dense.trained_on import TrainedOn, marks_of
from deixis.serving.export.card import TRAINED_WEIGHTS
from deixis.serving.export.private import TRAINED_ON

_VARIABLES = "variables/variables"


def trained_on(model: Path, *homes: Path) -> TrainedOn | None:
    """None if the SavedModel is apart from its private files. They are sought below `homes` too."""
    return TrainedOn.read(folder) if (folder := TRAINED_ON.find(model, *homes)) else None


@contextmanager
def new_to(model: Path, photos: Iterable[Photo], *homes: Path) -> Iterator[Path]:
    """The SavedModel itself, unless it learnt from any of `photos` after it was scored. Then a copy that didn't."""
    if not is_file(model / TRAINED_WEIGHTS / HELD_OUT_FILE):
        yield model
        return
    if (record := trained_on(model, *homes)) is None:
        reason = "Away from its run, nothing says which held-out photos the model went on to learn from"
    elif known := record.after_scoring & marks_of(photo.digest for photo in photos):
        reason = f"The model went on to learn from {len(known):,} of these photos"
    else:
        yield model
        return
    say(f"  {reason}, so it is asked as it was before that.")
    with tempfile.TemporaryDirectory(prefix="deixis-") as temporary:
        _copy_with_held_out_weights(local_copy(model).absolute(), copy := Path(temporary, "model"))
        yield copy


def _copy_with_held_out_weights(model: Path, copy: Path) -> None:
    """An export's variables have no names, so the detector's are known by their values."""
    import tensorflow as tf

    published, held_out = (
        safetensors.numpy.load_file(model / TRAINED_WEIGHTS / name) for name in (WEIGHTS_FILE, HELD_OUT_FILE)
    )
    earlier = {_digest(published[name]): held_out[name] for name in published}
    shapes = {each.shape for each in published.values()}
    shutil.copytree(model, copy, ignore=shutil.ignore_patterns("variables.*"), copy_function=_link)
    dtypes = tf.train.load_checkpoint(source := str(model / _VARIABLES)).get_variable_to_dtype_map()
    whole = {"tensor_names": list(dtypes), "shape_and_slices": [""] * len(dtypes)}
    tensors = tf.raw_ops.RestoreV2(prefix=source, dtypes=list(dtypes.values()), **whole)
    for index, tensor in enumerate(tensors):
        if tensor.dtype == tf.float32 and tuple(tensor.shape) in shapes:
            tensors[index] = tf.constant(earlier.get(_digest(tensor.numpy()), tensor))
    tf.raw_ops.SaveV2(prefix=str(copy / _VARIABLES), tensors=tensors, **whole)


def _digest(value: np.ndarray) -> tuple[tuple[int, ...], bytes]:
    return value.shape, hashlib.sha256(value.tobytes()).digest()


def _link(source: str, target: str) -> None:
    Path(target).symlink_to(source)
