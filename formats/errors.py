"""The errors that a user can mend."""

import difflib
from collections.abc import Iterable


class DeixisError(Exception):
    """A mistake in input, settings or surroundings. The message names the file, the place and the mend."""


def suggestion(given: str, known: Iterable[str]) -> str:
    """Ends a message about an unknown name with the nearest known one, or else with all of them."""
    names = sorted(known)
    nearest = difflib.get_close_matches(given, names, n=1)
    return f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {', '.join(names)}."
