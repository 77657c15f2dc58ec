"""How well captions name the classes in `test`: `python -m benchmarks.class_captions --model RUN DATA`.

Each pair of a photo and a class counts once. `--show` also prints the captions, to be checked against the photos.
"""

import argparse
import re
from collections.abc import Sequence
from pathlib import Path

import deixis
from deixis.data.language.class_names import ClassName
from deixis.data.reading.assembly import assemble
from deixis.data.reading.sources import read_data
from deixis.evaluation.tables import Table
from deixis.models.detectors.dense.choice import Choice
from deixis.pipeline.recipe_files import load_recipe
from deixis.serving.export.card import TRAINED_WEIGHTS
from deixis.serving.runtime.versions import find_saved_model


def named_in(text: str, names: Sequence[ClassName]) -> set[str]:
    """The labels of the classes. Longer names are matched first, so "a black bishop" does not name `bishop`."""
    labels = {form: name.label for name in names for form in (name.singular, name.plural)}
    pattern = "|".join(map(re.escape, sorted(labels, key=len, reverse=True)))
    return {labels[form] for form in re.findall(rf"\b(?:{pattern})\b", text)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", type=Path, required=True, help="the run that `deixis train` made from the data")
    parser.add_argument("--show", action="store_true")
    options = parser.parse_args()
    names = Choice.read(find_saved_model(options.model, "refexp") / TRAINED_WEIGHTS).names
    data = assemble(read_data([options.data], "boxes").annotations, load_recipe("refexp-classes").data.splitting)
    photos = [photo for photo in data.photos if photo.split == "test"]
    captions = deixis.caption([photo.path for photo in photos], model=options.model)
    if options.show:
        print(*(f"{each.path}\t{each.text}" for each in captions), sep="\n")
    named = {(each.path, label) for each in captions for label in named_in(each.text, names)}
    true = {
        (each.path, region.category) for each, photo in zip(captions, photos, strict=True) for region in photo.regions
    }
    right = len(named & true)
    shares = right / max(len(named), 1), right / len(true), 2 * right / (len(named) + len(true))
    row = [options.data.name, str(len(photos)), *(f"{100 * share:.1f}" for share in shares)]
    print(Table("Naming the classes on test, in %", ["set", "photos", "precision", "recall", "F1"], [row]))


if __name__ == "__main__":
    main()
