"""What the tagger says of a phrase: a role for each word, and one of `HEADS`' values for each question."""

from deixis.models.refexp.symbolic.geometry import PLACES, SIZES

ROLES = (
    *("other", "noun", "modifier", "detail", "excluded", "also", "ordinal", "count"),
    *("first_noun", "first_modifier", "second_noun", "second_modifier"),
)
"""In "the second red car with a spoiler, not a taxi, left of the blue bus", "second" is the `ordinal`, "red" a
`modifier`, "car" the `noun`, "with a spoiler" a `detail`, "taxi" `excluded`, and "blue bus" the first landmark.
In "cars and vans", the vans are `also` meant.
"""

_RELATIONS = (*PLACES[:6], *SIZES[:-1], "closest", "farthest", "near", "far", "in", "on", "atop", "between")
_PLACES = ("", *(f"W{place}" for place in PLACES))
_ORDERS = ("", *PLACES, *SIZES)
_LANDMARK = {
    "negation": ("", "Z"),
    "relation": ("", *(f"R{relation}" for relation in _RELATIONS)),
    "order": ("", *(f"W{key}" for key in _ORDERS[1:])),
}
HEADS = {
    "number": ("", "P"),
    "negation": ("", "Z"),
    "strength": ("W", "S"),
    "order": _ORDERS,
    "place": _PLACES,
    **{f"{landmark}_{name}": values for landmark in ("first", "second") for name, values in _LANDMARK.items()},
}
"""The values are the symbols of `symbolic.grammar`. The first of each is its default."""
