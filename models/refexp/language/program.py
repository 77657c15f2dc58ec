"""What a phrase means, as the executor takes it: a small tree of noun phrases. Also how tagged words fill that."""

from typing import Any, NamedTuple

import tensorflow as tf

from deixis.models.graph_functions import joined_words
from deixis.models.refexp.language import labels
from deixis.models.refexp.language.labels import RELATIONS, ROLES

NONE = -1
NOUN_PHRASES = 6
"""The subject and five landmarks."""
SUBJECT = 0

DIAGONALS = ("top left", "bottom right", "top right", "bottom left")
PLACES = (*labels.PLACES[:6], *DIAGONALS, *labels.PLACES[6:])
SIZES = labels.SIZES
KEYS = (*PLACES, *SIZES, "closest", "farthest")
"""What boxes are put in order by. The last two need a landmark."""


class Program(NamedTuple):
    """Each field but the last has an entry for each of `NOUN_PHRASES` noun phrases. A landmark follows its parent.

    A noun phrase means: of the boxes that its names fit, those that pass its `filters` and stand in the right
    relations to its landmarks, and of those the ones whose rank by its key is from `starts` on. What its names fit is
    for each model to say.
    """

    relations: Any
    """How its parent stands to it, as an index of `RELATIONS`. NONE for the subject and for an unused entry."""
    parents: Any
    are_links_negated: Any
    clauses: Any
    """Landmarks with one number are alternatives: any of them will do."""
    filters: Any
    """[phrases, PLACES + SIZES]: 1 for "on the left", -1 for "not on the left", else 0."""
    alone: Any
    """The same for "by itself"."""
    keys: Any
    """An index of `KEYS`, or NONE."""
    starts: Any
    counts: Any
    """How many it says that there are, or 0."""
    groups: Any
    """The size of the group that it is chosen from, or 0."""
    are_orders_negated: Any
    """It means the boxes of any other rank."""
    are_superlative: Any
    """Unlike "on the left", "leftmost" implies that there are others, and not where they are."""
    is_plural: Any
    """[]: the subject is a set."""

    @classmethod
    def plain(cls) -> "Program":
        """That of a bare name."""
        zeros, never = tf.zeros([NOUN_PHRASES], tf.int32), tf.zeros([NOUN_PHRASES], tf.bool)
        return cls(
            relations=zeros + NONE,
            clauses=tf.range(NOUN_PHRASES),
            filters=tf.zeros([NOUN_PHRASES, len(PLACES) + len(SIZES)]),
            alone=tf.zeros([NOUN_PHRASES]),
            keys=zeros + NONE,
            is_plural=tf.constant(False),
            **dict.fromkeys(("parents", "starts", "counts", "groups"), zeros),
            **dict.fromkeys(("are_links_negated", "are_orders_negated", "are_superlative"), never),
        )

    def are(self, *relations: str) -> Any:
        """bool [phrases]"""
        return tf.reduce_any(self.relations[:, None] == list(map(RELATIONS.index, relations)), axis=1)

    def landmarks(self) -> Any:
        """bool [phrases, phrases]: whether the column is a landmark of the row."""
        return (self.parents == tf.range(NOUN_PHRASES)[:, None]) & (self.relations != NONE)

    def has_no_alternative(self) -> Any:
        """bool [phrases]: no "or" joins it to another landmark."""
        return tf.math.count_nonzero(self.clauses[:, None] == self.clauses, axis=1) == 1

    def without(self, is_dropped: Any) -> "Program":
        """Less the landmarks [phrases] that are marked, and with no order by the distance to one of them."""
        for _ in range(NOUN_PHRASES - 2):
            is_dropped |= tf.gather(is_dropped, self.parents) & (self.parents != SUBJECT)
        kept = self._replace(relations=tf.where(is_dropped, NONE, self.relations))
        is_adrift = (self.keys >= KEYS.index("closest")) & ~tf.reduce_any(kept.landmarks(), axis=1)
        return kept._replace(keys=tf.where(is_adrift, NONE, self.keys))


class Tagged(NamedTuple):
    """What the parser says of each of L words. `labels.py` has the values."""

    roles: Any
    phrases: Any
    """The noun phrase that it belongs to, or NONE if it is idle."""
    values: Any
    """The number that it spells, or 0."""
    orders: Any
    is_negated: Any
    relations: Any
    """NONE unless it is the head of a landmark. The other fields count only then."""
    parents: Any
    is_link_negated: Any
    is_alternative: Any

    def are(self, *roles: str) -> Any:
        """bool [L]"""
        return tf.reduce_any(self.roles[:, None] == list(map(ROLES.index, roles)), axis=1)

    def by_phrase(self, is_chosen: Any) -> Any:
        """bool [phrases, L]: the chosen words of each noun phrase."""
        return (self.phrases == tf.range(NOUN_PHRASES)[:, None]) & is_chosen

    def has(self, is_chosen: Any) -> Any:
        """bool [phrases]: whether each has a chosen word."""
        return tf.reduce_any(self.by_phrase(is_chosen), axis=1)

    def of_phrase(self, is_chosen: Any) -> Any:
        """bool [L]: the words of the chosen noun phrases, bool [phrases]."""
        return tf.reduce_any(self.by_phrase(is_chosen[:, None]), axis=0)

    def with_role(self, role: str, is_chosen: Any) -> "Tagged":
        return self._replace(roles=tf.where(is_chosen, ROLES.index(role), self.roles))


class Names(NamedTuple):
    """The R runs of nouns in a phrase, such as "hard hat"."""

    runs: Any
    """bool [R, L]: the words of each."""
    texts: Any
    phrases: Any
    is_negated: Any
    options: Any
    """[L]: for each word, how many times "or" came before it in its noun phrase."""

    def by_last_word(self, is_chosen: Any) -> Any:
        """bool [L]: the words of the runs that end in a chosen word, bool [L]."""
        is_last = self.runs & (tf.cumsum(tf.cast(self.runs, tf.int32), axis=1, reverse=True) == 1)
        return tf.reduce_any(self.runs & tf.reduce_any(is_last & is_chosen, axis=1, keepdims=True), axis=0)


def names_of(tagged: Tagged, words: Any) -> Names:
    is_noun = tagged.are("noun")
    kinds = tf.where(is_noun, 2 * tagged.phrases + tf.cast(tagged.is_negated, tf.int32), NONE)
    is_first = is_noun & (kinds != tf.concat([[NONE], kinds[:-1]], 0))
    numbers = tf.cumsum(tf.cast(is_first, tf.int32))
    runs = (numbers == tf.range(1, numbers[-1] + 1)[:, None]) & is_noun
    passed = tf.cumsum(tf.cast(tagged.by_phrase(tagged.are("or")), tf.int32), axis=1)
    options = tf.reduce_sum(tf.where(tagged.by_phrase(True), passed, 0), axis=0)
    phrases, is_negated = (tf.boolean_mask(each, is_first) for each in (tagged.phrases, tagged.is_negated))
    return Names(runs, joined_words(without_possessives(words), runs), phrases, is_negated, options)


def inheriting(tagged: Tagged, program: Program) -> Any:
    """bool [phrases]: those that are of their parent's kind, as "the left one" is."""
    return (tagged.has(tagged.are("pronoun")) | program.are("except")) & ~tagged.has(tagged.are("noun"))


def without_possessives(words: Any) -> Any:
    return tf.strings.regex_replace(words, "'s$", "")


def stems_of(words: Any) -> Any:
    """The same for a noun and its regular plural."""
    return tf.strings.regex_replace(words, "'s$|e?s$|e$", "")


def program_of(tagged: Tagged, words: Any, is_plural: Any) -> tuple[Program, Any]:
    """Also the words [L] that it can't hold: a number without a value, or a row with no direction."""
    is_head = tagged.by_phrase(tagged.relations != NONE)
    heads, is_landmark = tf.argmax(tf.cast(is_head, tf.int32), axis=1), tf.reduce_any(is_head, axis=1)
    relations, parents, are_links_negated, is_alternative = (
        tf.where(is_landmark, tf.gather(part, heads), tf.constant(default, part.dtype))
        for part, default in (
            (tagged.relations, NONE),
            (tagged.parents, SUBJECT),
            (tagged.is_link_negated, False),
            (tagged.is_alternative, False),
        )
    )
    is_alternative &= (parents == tf.roll(parents, 1, 0)) & (tf.range(NOUN_PHRASES) > 1)
    ordinals, counts, groups = (_number(tagged, role) for role in ("ordinal", "count", "group"))
    is_alone = tf.cast(tagged.by_phrase(tagged.are("alone")), tf.float32)
    is_subject, counts = tf.range(NOUN_PHRASES) == SUBJECT, tf.where(counts > 1, counts, 0)
    program = Program.plain()._replace(
        relations=relations,
        parents=parents,
        are_links_negated=are_links_negated,
        clauses=tf.cumsum(tf.cast(~is_alternative, tf.int32)) - 1,
        alone=tf.sign(tf.reduce_sum(is_alone * tf.where(tagged.is_negated, -1.0, 1.0), axis=1)),
        starts=tf.maximum(ordinals - 1, 0),
        # A count in a request for one thing is that of its group: "there are three cups, take the left one".
        counts=tf.where(is_subject & ~is_plural, 0, counts),
        groups=tf.where(is_subject & ~is_plural & (groups == 0), counts, tf.where(groups > 1, groups, 0)),
        is_plural=is_plural,
    )
    is_column = tagged.has(tf.strings.regex_full_match(words, "columns?"))
    is_number = tagged.are("ordinal", "count", "group")
    has_value = tagged.has(is_number & (tagged.values > 0))
    is_unused = is_number & ~tagged.of_phrase(has_value)
    return _with_orders(program, tagged, ordinals > 0, is_column), is_unused


def _number(tagged: Tagged, role: str) -> Any:
    """[phrases]: the last number in that role, or 0. "Twenty third" is one number."""
    values = tf.where(tagged.by_phrase(tagged.are(role)), tagged.values, 0)
    tens = tf.pad(tf.where((values >= 20) & (values % 10 == 0), values, 0), [[0, 0], [1, 0]])[:, :-1]
    last = tf.argmax(tf.where(values > 0, tf.range(1, tf.size(tagged.values) + 1), 0), axis=1)
    return tf.gather(values + tf.where(values < 10, tens, 0), last, batch_dims=1)


def _with_orders(program: Program, tagged: Tagged, has_ordinal: Any, is_column: Any) -> Program:
    """One key puts each noun phrase in order, and its other places and sizes filter."""
    said = [ROLES.index(key) if key in ROLES else NONE for key in (*PLACES, *SIZES)]
    is_said = tagged.by_phrase(True)[..., None] & (tagged.roles[:, None] == said)  # [phrases, L, keys]

    def of_words(values: Any) -> Any:
        return tf.reduce_max(tf.where(is_said, values[:, None], tf.zeros([], values.dtype)), axis=1)

    # Superlatives go first, then "middle", other places and sizes. Among equals, the later word does.
    lateness = tf.linspace(0.0, 0.5, tf.size(tagged.roles))
    weights = tf.where(
        tagged.orders, 4.0, tf.where(tagged.are(*SIZES), 1.0, 2.0 + tf.cast(tagged.are("middle"), tf.float32))
    )
    weights += lateness
    strengths, is_negated = of_words(weights), of_words(tf.cast(tagged.is_negated, tf.int32)) > 0
    strengths, is_negated = _with_diagonals(strengths, is_negated, has_ordinal)
    strongest, keys = tf.reduce_max(strengths, axis=1), tf.argmax(strengths, axis=1, output_type=tf.int32)
    are_superlative = strongest >= 4

    def has_landmark(is_chosen: Any) -> Any:
        return tf.reduce_any(program.landmarks() & is_chosen, axis=1)

    # "The pawns on the left" and "not on the left" have no order, unlike "all but the leftmost".
    is_set = (tf.range(NOUN_PHRASES) == SUBJECT) & program.is_plural & (program.counts == 0)
    is_loose = (is_set | tf.gather(is_negated, keys, batch_dims=1) & program.is_plural) & ~are_superlative
    is_farthest, is_row = has_landmark(program.are("farthest")), program.are("row")
    by_landmark = (has_landmark(program.are("closest")) | is_farthest) & ~are_superlative
    by_word = (strongest > 0) & (~is_loose | has_ordinal) & ~by_landmark
    # A bare ordinal counts from the landmark, or else as one reads.
    counts_from_landmark = has_landmark(program.are(*labels.DIRECTIONS, "near") & ~program.are_links_negated)
    as_read = tf.where(is_row & ~is_column, KEYS.index("top"), KEYS.index("left"))
    others = tf.where(has_ordinal, tf.where(counts_from_landmark, KEYS.index("closest"), as_read), NONE)
    others = tf.where(by_landmark, tf.where(is_farthest, KEYS.index("farthest"), KEYS.index("closest")), others)
    keys = tf.where(by_word, keys, others)

    is_key = tf.one_hot(keys, len(said), True, False)
    is_order_negated = tf.reduce_any(is_key & is_negated, axis=1)
    is_order_negated |= tagged.has(tagged.are("ordinal") & tagged.is_negated)
    is_order_negated |= by_landmark & has_landmark(program.are("closest", "farthest") & program.are_links_negated)
    filters = tf.where((strengths > 0) & ~is_key, tf.where(is_negated, -1.0, 1.0), 0.0)
    # The executor takes "centre" for the middle column, and "middle" for the middle row.
    is_middle = is_row & ((keys == KEYS.index("centre")) | (keys == KEYS.index("middle")))
    keys = tf.where(is_middle, tf.where(is_column, KEYS.index("centre"), KEYS.index("middle")), keys)
    return program._replace(
        filters=filters,
        keys=keys,
        are_orders_negated=is_order_negated,
        are_superlative=by_word & (are_superlative | has_ordinal),
    )


def _with_diagonals(strengths: Any, is_negated: Any, has_ordinal: Any) -> tuple[Any, Any]:
    """Joins "top" and "left", unless they have different jobs, as in "second from the left at the top"."""
    strength, negated = (
        dict(zip((*PLACES, *SIZES), tf.unstack(each, axis=1), strict=True)) for each in (strengths, is_negated)
    )
    for name in DIAGONALS:
        first, second = name.split()
        is_pair = (tf.minimum(strength[first], strength[second]) > 0) & (negated[first] == negated[second])
        is_pair &= ((strength[first] >= 4) == (strength[second] >= 4)) | (~has_ordinal & (strength["corner"] > 0))
        strength[name] = tf.where(is_pair, tf.maximum(strength[first], strength[second]), 0.0)
        negated[name] = is_pair & negated[first]
        strength |= {part: tf.where(is_pair, 0.0, strength[part]) for part in (first, second)}
    # In "the left edge" and "the top right corner", the side says it all.
    has_side = tf.add_n([strength[name] for name in PLACES[: PLACES.index("centre")]]) > 0
    strength |= {name: tf.where(has_side, 0.0, strength[name]) for name in ("edge", "corner")}
    return tf.stack(list(strength.values()), axis=1), tf.stack(list(negated.values()), axis=1)
