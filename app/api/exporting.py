"""Taking a trained detector to where there is no TensorFlow."""

from importlib.util import find_spec
from pathlib import Path

from deixis.api.asking import folder_of
from deixis.core.errors import DeixisError
from deixis.core.files import local_copy
from deixis.core.progress import say
from deixis.core.storage import location
from deixis.models.detectors.dense.choice import Choice
from deixis.models.detectors.dense.settings import DenseSettings
from deixis.models.few_shot.words import read_taught
from deixis.serving.export.card import TRAINED_WEIGHTS, read_card


def export(model: str | Path, to: str, out: str | Path) -> Path:
    """Writes the detector of a model from `train` as the ONNX file `out`, and returns its path."""
    if to != "onnx":
        raise DeixisError(f"--to can't be {to!r}. Give onnx.")
    if (file := location(out)).suffix.lower() != ".onnx" or file.is_dir():
        raise DeixisError(f"{file} is no name for an ONNX file. Give --out one that ends in .onnx.")
    if not (folder := folder_of(model, "refexp")) or "classes" not in (card := read_card(folder)):
        raise DeixisError(
            f"{model} is not the folder of a model that has a trained detector. `deixis train` makes one."
        )
    if not find_spec("tf2onnx"):
        raise DeixisError("Exporting to ONNX needs a converter. In a clone, run: pip install '.[onnx]'")
    from deixis.models.kernels import compact_towers
    from deixis.serving.export.onnx_file import write_onnx

    trained = local_copy(folder / TRAINED_WEIGHTS)
    if taught := read_taught(trained):
        say(f"The file won't know the taught words: {', '.join(each.word for each in taught)}.")
    say("Converting the detector, which takes a minute or two.")
    settings, choice = DenseSettings(**card["recipe"]["detector"]).as_trained(trained), Choice.read(trained)
    inside = (each for each in (settings, choice.stock, choice.closer_look) if each)
    with compact_towers():  # As in the SavedModel.
        detector = settings.build(trained)
    write_onnx(detector, file, {name: terms for each in inside for name, terms in each.licences.items()})
    return file
