"""The page of annotation formats, from their modules' docstrings."""

from collections.abc import Iterator

from deixis.data.formats import caption_table, grefcoco, table
from deixis.data.sources import FORMATS
from docs.generator import markdown

INTRODUCTION = """\
These are read as their tools write them, and the content decides the format. [Data](data.md) says what to name, and
what happens next. [Tables of your own](tables.md) have their own page.

Polygons, circles, masks and rotated boxes become the upright box around them. Points and lines are counted and set
aside. Unless a format says otherwise, splits come from the file's name, or from folders called `train`, `val`, `valid`
or `test`, or the like of `val2017` and `obj_train_data`."""


def blocks() -> Iterator[str]:
    yield "# Annotation formats"
    yield INTRODUCTION
    yield markdown.table(
        ["`convert --to`", "photos go in", "phrases"],
        (
            [f"`{name}`", f"`{each.PHOTO_FOLDER.format(split='SPLIT')}/`", "kept" if each.KEEPS_SENTENCES else "lost"]
            for name, each in FORMATS.items()
            if hasattr(each, "write")
        ),
    )
    titled = {each.TITLE: each for each in FORMATS.values() if each not in (table, caption_table)}
    for title, module in (titled | {"gRefCOCO": grefcoco}).items():
        yield f"## {title}"
        yield markdown.docstring(module)
