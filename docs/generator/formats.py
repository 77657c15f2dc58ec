"""The page of annotation formats, from their modules' docstrings."""

from collections.abc import Iterator

from deixis.data.dataset import Photo
from deixis.data.formats import caption_table, grefcoco, table
from deixis.data.formats.base import Writer
from deixis.data.reading.discovery import FORMATS
from deixis.data.reading.sources import writers_of
from docs.generator import markdown

INTRODUCTION = """\
These are read as their tools write them, and the content decides the format. [Your data](data.md) says what to name,
and what happens next, and describes [tables of your own](data.md#tables).

Polygons, circles, masks and rotated boxes become the upright box around them. Points and lines are counted and set
aside. Unless a format says otherwise, splits come from the file's name, or from folders called `train`, `val`, `valid`
or `test`, or the like of `val2017` and `obj_train_data`."""


def _row(name: str, writer: Writer) -> list[str]:
    holds, place = writer.CAPACITY, writer.place(Photo(1, "a.jpg", "", 1, 1, "train", name="a.jpg"))
    phrases, crowds, splits = ("yes" if each else "no" for each in (holds.phrases, holds.crowds, holds.needs_splits))
    return [f"`{name}`", f"`{place}`", phrases, holds.masks, crowds, splits]


def blocks() -> Iterator[str]:
    yield "# Annotation formats"
    yield INTRODUCTION
    yield markdown.table(
        ["`convert --to`", "a photo of `train` goes to", "phrases", "masks", "crowds", "needs splits"],
        (_row(name, each) for name, each in writers_of("boxes").items()),
    )
    titled = {each.TITLE: each for each in FORMATS.values() if each not in (table, caption_table)}
    for title, module in (titled | {"gRefCOCO": grefcoco}).items():
        yield f"## {title}"
        yield markdown.docstring(module)
