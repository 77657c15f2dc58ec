"""What the parser can say of a word. `deploy/parser/README.md` explains each label with examples."""

PLACES = ("left", "right", "top", "bottom", "front", "back", "centre", "edge", "middle", "corner")
SIZES = ("big", "small", "tall", "short", "wide", "narrow", "long")

ROLES = (
    *("idle", "noun", "attribute", "pronoun", "anything", "or", "not"),
    *("ordinal", "count", "group", "alone", "unread", "foreign"),
    *PLACES,
    *SIZES,
)
"""What a word adds to the noun phrase that it belongs to. An idle one, such as "please", adds nothing."""

DIRECTIONS = ("left", "right", "above", "below", "front", "behind")
COMPARISONS = ("bigger", "smaller", "taller", "shorter")
BELONGING = ("has", "holds", "of", "held")
RELATIONS = (
    *DIRECTIONS,
    *COMPARISONS,
    *BELONGING,
    *("near", "far", "closest", "farthest", "touching", "in", "on", "between", "surrounded"),
    *("row", "except", "other"),
)
"""How a thing stands to its landmark: with "left" it is left of that, and with "has" that is its part."""

FLAGS = ("orders", "is_negated", "is_link_negated", "is_alternative")
"""The first two are said of a word, and the others of the relation to the landmark that the word heads."""
