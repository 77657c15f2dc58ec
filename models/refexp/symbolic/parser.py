"""From raw text to a program about a list of classes, inside the graph.

The longest known wordings are tagged, and rules rewrite the tags. A phrase with other words goes to the learnt tagger.
"""

from typing import Any

import tensorflow as tf

from deixis.models.refexp.symbolic.grammar import RULES
from deixis.models.refexp.symbolic.lexicon import ClassLexicon
from deixis.models.refexp.symbolic.program import LANDMARKS, Program, Slots, program_of, string_table, value_table
from deixis.models.refexp.tagger.tagger import Tagged, Tagger
from deixis.preprocessing.tokens import tokenize

LEAST_CONFIDENCE = 0.5
_CONTENT = "|things|NNS?|VBG|body.*|clothing.*"


class Parser:
    def __init__(self, lexicon: ClassLexicon, num_classes: int, tagger: Tagger) -> None:
        self._values, self._tagger = value_table(len(lexicon.terms)), tagger
        self._tags = string_table(lexicon.tags, "?")
        self._corrections = string_table(lexicon.corrections, "")
        self.tables = [self._values, self._tags, self._corrections]
        self._longest = max(len(text.split()) for text in lexicon.tags)
        self._is_unmodified = tf.constant(lexicon.is_unmodified)
        self._terms = tf.constant([[index in term for index in range(num_classes)] for term in lexicon.terms])

    def symbols(self, text: Any) -> tuple[Any, Any, Any]:
        """For a text []: its symbols joined by spaces [], its words [L], and the tags that each starts [L]."""
        words = tokenize(text[None]).flat_values
        count, corrected = tf.size(words), self._corrections.lookup(words)
        words = tf.where(corrected == "", words, corrected)
        padded = tf.concat([words, ["."] * self._longest], axis=0)
        runs = [padded[:count]]
        for extra in range(1, self._longest):
            runs.append(runs[-1] + " " + padded[extra : count + extra])
        tags = self._tags.lookup(tf.stack(runs, axis=1))
        extras = tf.reduce_max(tf.where(tags == "?", 0, tf.range(self._longest)), axis=1)
        tags = tf.gather(tags, extras, batch_dims=1)
        _, is_start = tf.while_loop(
            lambda at, _: at < count,
            lambda at, is_start: (at + extras[at] + 1, is_start | (tf.range(count) == at)),
            (0, tf.zeros([count], tf.bool)),
        )
        tags = tf.where(is_start, tags, "")
        line = " " + tf.strings.reduce_join(tags + " ")
        for pattern, rewrite in [(" +", " "), *RULES]:
            line = tf.strings.regex_replace(line, pattern, rewrite)
        return line, words, tags

    def parse(self, text: Any) -> Program:
        """The program of a text []."""
        line, words, tags = self.symbols(text)
        read = tf.function(self._program, autograph=False)  # Traced once for both readings.
        by_rules = read(line, words, tags, tags == "?")

        def by_tagger() -> Program:
            tagged = self._tagger.tag(words)
            # The tagger passes over any word that it has no role for, but a noun or a verb may change what is meant.
            is_idle = tagged.are("other") & ~tf.strings.regex_full_match(tagged.kinds, _CONTENT)
            is_unknown = (tags == "?") & ~is_idle
            learnt = read(_with_classes(tagged, tags), words, tags, is_unknown)
            is_better = learnt.is_understood & (tagged.confidence >= LEAST_CONFIDENCE)
            is_better &= tf.reduce_any(tagged.are("noun") & tf.strings.regex_full_match(tags, r"N\d.*"))
            return tf.nest.map_structure(lambda new, old: tf.where(is_better, new, old), learnt, by_rules)

        return tf.cond(tf.reduce_any(tags == "?") & ~by_rules.is_understood, by_tagger, lambda: by_rules)

    def _program(self, line: Any, words: Any, tags: Any, is_unknown: Any) -> Program:
        slots = Slots.of(line, self._values)
        classes, is_known, is_dropped = self._classes(slots)
        is_unknown |= tf.reduce_any(is_dropped & (tags[:, None] == slots.symbols), axis=1)
        is_understood = (
            tf.reduce_all(is_known | ~slots.has("R"))
            & is_known[0]
            & ~tf.strings.regex_full_match(line, rf".* [a-z?].*|(.* R){{{LANDMARKS + 1}}}.*")
            & ~tf.reduce_any(is_unknown)
            & tf.reduce_all(tf.reduce_any(classes, axis=1))
        )
        return program_of(slots, classes, is_known)._replace(
            has_words=tf.size(words) > 0,
            is_understood=is_understood,
            unknown_words=tf.strings.reduce_join(tf.boolean_mask(words, is_unknown), separator=" "),
        )

    def _classes(self, slots: Slots) -> tuple[Any, Any, Any]:
        """Each noun phrase's classes [3, C], whether its noun is known [3], and the modifiers of no use [L]."""
        terms = tf.gather(self._terms, tf.minimum(slots.values, len(self._terms) - 1))

        def any_of(kinds: str, covered: Any) -> Any:
            return tf.reduce_any(slots.are(kinds)[..., None] & covered, axis=1)

        by_noun = ~any_of("N", ~terms) & ~any_of("X", terms) & (any_of("U", terms) | ~slots.has("U")[:, None])
        classes = by_noun & ~any_of("M", ~terms)
        # Beside a white cell, "white" may be a platelet's colour. Beside a white queen, "black queen" is absent.
        plain = by_noun & self._is_unmodified
        is_mere_adjective = (~tf.reduce_any(classes, axis=1) & tf.reduce_any(plain, axis=1))[:, None]
        classes = tf.where(is_mere_adjective, plain, classes)
        # "The white", "the leftmost" and "left of the king" need no noun, but in "the white dog" there is one.
        is_implied = slots.has("MXUWSFO") | ((tf.range(1 + LANDMARKS) == 0) & slots.has("R")[1])
        is_known = slots.has("NG") | (is_implied & ~slots.has("?"))
        return classes | ~is_known[:, None], is_known, tf.reduce_any(is_mere_adjective & slots.are("M"), axis=0)


def _with_classes(tagged: Tagged, tags: Any) -> Any:
    """The tagger's symbols, with the lexicon's `tags` [L] for its nouns and modifiers."""
    terms = tf.strings.regex_replace(tags, r"^(?:and )?([NM]\d+).*|.*", r"\1")

    def joined(words: Any, *roles: str) -> Any:
        return tf.strings.reduce_join(tf.where(tagged.are(*roles), words, ""), separator=" ")

    def named(noun: str, *others: str) -> Any:
        symbols = joined(terms, noun, *others)
        is_unknown = tf.reduce_any(tagged.are(noun) & (tags == "?")) & ~tf.strings.regex_full_match(symbols, ".*N.*")
        return tf.where(is_unknown, "? ", "G ") + symbols

    subject = named("noun", "modifier", "also")
    subject = tf.where(tf.reduce_any(tagged.are("also")), tf.strings.regex_replace(subject, "N", "U"), subject)
    subject += " " + tf.strings.regex_replace(joined(terms, "excluded"), "[NM]", "X")
    return tagged.line(subject, named("first_noun", "first_modifier"), named("second_noun", "second_modifier"))
