"""The classes that come with a user's boxes, and what to call them."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from deixis.core.errors import DeixisError
from deixis.core.storage import absolute, location
from deixis.data.dataset import Box
from deixis.data.language.class_names import read_names
from deixis.serving.export.card import read_card
from deixis.serving.runtime.predictor import ModelFacts, is_remote

TAKES_NO_CLASSES = "{} is from before models took classes, so its nouns are its own and may be wrong. Export it again."


def spoken_names(names: str | Path | None, labels: Collection[str], model: ModelFacts) -> dict[str, list[str]]:
    """The words for some of `labels`: those in the file `names`, or else those that a local model was trained with."""
    if names and not absolute(names).is_file():
        raise DeixisError(f"--names {names} is not a file. Check the path.")
    card = {} if is_remote(model.reference) else read_card(location(model.reference))
    return {**card.get("classes", {}), **(read_names(absolute(names), sorted(labels)) if names else {})}


def annotated_boxes(photo: Path, data: Path) -> tuple[list[Box], list[str]]:
    """The boxes and classes that `data`, in any format, has for the photo at that path, or else of that name."""
    # Slow to import, and only this needs them.
    from deixis.data.reading.assembly import assemble
    from deixis.data.reading.sources import read_data
    from deixis.data.splitting.splits import ALL_TRAIN

    photo, files = absolute(photo), read_data([data], "boxes").annotations
    named = [raw for each in files for raw in each.photos if raw.path.stem == photo.stem]
    if not (paths := {raw.path for raw in named if raw.path.resolve() == photo.resolve()} or {r.path for r in named}):
        raise DeixisError(f"{data} says nothing about {photo.name}. Name this photo's annotations.")
    if len(paths) > 1:
        raise DeixisError(f"{data} has {len(paths)} photos called {photo.name}. Name the very one that it lists.")
    own = [replace(each, photos=[replace(r, path=photo) for r in each.photos if r.path in paths]) for each in files]
    dataset = assemble(own, ALL_TRAIN)
    if not dataset.photos:
        fault = next(problem for problem in reversed(dataset.problems) if problem.loses_photo)
        raise DeixisError(f"The boxes in {data} can't be used for {photo}: {fault.detail}.")
    regions = dataset.photos[0].regions
    return [region.box for region in regions], [region.category for region in regions]
