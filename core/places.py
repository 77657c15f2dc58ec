"""Paths relative to named places, so that an artifact's files stay the same when the photos or the run move.

A stored path starts with a place's label, as in `<example_gen: photos 0>/cat.jpg`. The artifact's manifest says where
each place is today.
"""

import json
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from deixis.core.files import read_stored
from deixis.core.storage import is_file

MANIFEST = "artifact.json"
Places = dict[str, str]
"""Paths by label."""
_LABEL = re.compile(r"<([\w.]+: \w+ \d+)>")
_MAYBE_PATH = re.compile(r"""(?<=["' (])(?=((?:/|gs://|[A-Za-z]:\\)(?:[^"\\]|\\.)*))""")
"""From where a path may begin to the end of its JSON string."""
_MAYBE_END = re.compile(r"[/\\',:) ]|$")


def relative_to(places: Places) -> Callable[[str], str]:
    """A function that makes the paths in JSON text relative, each to the longest place that it is in.

    Messages hold paths too, so they are looked for all through its strings. Of one path's labels, the first is used.
    """
    labels = {_escaped(path, is_ascii): label for label, path in reversed(places.items()) for is_ascii in (False, True)}

    def relative(text: str) -> str:
        pieces, done = [], 0
        for found in _MAYBE_PATH.finditer(text):
            starts = (found[1][: end.start()] for end in reversed(list(_MAYBE_END.finditer(found[1]))))
            if found.start() >= done and (place := next(filter(labels.__contains__, starts), None)):
                pieces += [text[done : found.start()], f"<{labels[place]}>"]
                done = found.start() + len(place)
        return "".join([*pieces, text[done:]])

    return relative


def resolver(folder: Path) -> Callable[[str], str]:
    """A function that makes the paths in JSON text from the artifact in `folder` absolute."""
    places = read_stored(folder / MANIFEST).get("places", {}) if is_file(folder / MANIFEST) else {}
    return partial(_LABEL.sub, lambda label: _escaped(places.get(label[1], label[0]), is_ascii=True))


def _escaped(path: str, is_ascii: bool) -> str:
    return json.dumps(path, ensure_ascii=is_ascii)[1:-1]
