"""The tagger inside a graph: from a phrase's words to their roles, and to the symbols of its program."""

import functools
from typing import Any, NamedTuple

import tensorflow as tf

from deixis.models.refexp.symbolic.english import WORDS
from deixis.models.refexp.symbolic.lexicon import corrections_of
from deixis.models.refexp.symbolic.program import string_table
from deixis.models.refexp.tagger.labels import HEADS, ROLES
from deixis.models.refexp.tagger.network import ENDINGS, TaggerNetwork

_PLACE_VALUES = (1, 2**12, 2**20, 2**28)
"""A word's three features share one entry of the table."""


class Tagged(NamedTuple):
    """One phrase of L words."""

    roles: Any
    """[L]: indices of `ROLES`."""
    kinds: Any
    """string [L]: each word's part of speech or kind of thing. Empty if it is not known to be English."""
    parts: Any
    """string [3]: the symbols of the subject and of each landmark, less their nouns. Empty for an absent landmark."""
    confidence: Any
    """The chance that every head is right."""

    def are(self, *roles: str) -> Any:
        """bool [L]"""
        return tf.reduce_any(self.roles[:, None] == [ROLES.index(role) for role in roles], axis=1)

    def line(self, *nouns: Any) -> Any:
        """All its symbols [], given those of the three nouns."""
        parts = tf.where((self.parts != "") | [True, False, False], self.parts + " " + tf.stack(nouns), "")
        return " " + tf.strings.reduce_join(parts, separator=" ")


class Tagger:
    """An export must keep `network` and `tables`."""

    def __init__(self, network: TaggerNetwork) -> None:
        self.network, known = network, network.features.table
        known = known | {typo: known[word] for typo, word in corrections_of(set(), set(known)).items() if word in known}
        packed = {word: sum(map(int.__mul__, features, _PLACE_VALUES)) for word, features in known.items()}
        self._features = string_table(packed, 0)
        self._numbers = string_table(
            {word: tag[1:] for word, tag in WORDS.items() if tag[1:].isdigit()} | {"one": "1"}, ""
        )
        self.tables = [self._features, self._numbers]
        self.tag = tf.function(self._tag, [tf.TensorSpec([None], tf.string)], autograph=False)
        """From one word or more."""

    def _tag(self, words: Any) -> Tagged:
        packed = self._features.lookup(words)
        packed = tf.where(packed > 0, packed, self._features.lookup(tf.strings.regex_replace(words, "'s$", "")))
        features = packed[:, None] % _PLACE_VALUES[1:] // _PLACE_VALUES[:-1]
        endings = [
            index * tf.cast(tf.strings.regex_full_match(words, each), tf.int32) for index, each in enumerate(ENDINGS, 1)
        ]
        role_logits, logits = self.network(tf.concat([features, tf.add_n(endings)[:, None]], axis=1)[None])
        roles = tf.argmax(role_logits[0], axis=1, output_type=tf.int32)
        by_head = {name: each[0] for name, each in zip(HEADS, logits, strict=True)}
        said = {name: tf.gather(HEADS[name], tf.argmax(each)) for name, each in by_head.items()}
        # "On the left" and "leftmost" nearly always mean the same, so a doubt between them doesn't count.
        sure = [tf.reduce_max(tf.nn.softmax(each)) for name, each in by_head.items() if name != "strength"]

        def number(role: str, symbol: str) -> Any:
            has_role = roles == ROLES.index(role)
            value = self._numbers.lookup(words[tf.argmax(tf.cast(has_role, tf.int32))])
            return tf.where(tf.reduce_any(has_role), symbol + tf.where(value == "", "2", value), "")

        order = tf.where(said["order"] == "", "", said["negation"] + " " + said["strength"] + said["order"])
        parts = [
            tf.strings.join([said["number"], number("ordinal", "O"), number("count", "C"), order, said["place"]], " ")
        ]
        for slot in ("first", "second"):
            symbols = tf.strings.join([said[f"{slot}_{name}"] for name in ("negation", "relation", "order")], " ")
            parts.append(tf.where((said[f"{slot}_relation"] == "") | (parts[-1] == ""), "", symbols))
        kinds = tf.gather(["", *self.network.features.values["kinds"]], features[:, 1])
        kinds = tf.where((kinds == "") & (packed > 0), "other", kinds)
        return Tagged(roles, kinds, tf.stack(parts), tf.reduce_prod(sure))


@functools.cache
def shipped_tagger() -> Tagger:
    """The one that `deploy/train_tagger.py` trained."""
    with tf.init_scope():
        return Tagger(TaggerNetwork.read())
