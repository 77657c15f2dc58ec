"""What the names and looks in a phrase mean among one list of classes: by their spelling, or else by their meaning."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from deixis.data.language.class_names import UNNAMED, ClassName
from deixis.models.graph_functions import after_zeros, joined_words, string_table
from deixis.models.refexp.language.english import ANY_CLASS
from deixis.models.refexp.language.meanings import Meanings
from deixis.models.refexp.language.parser import Parse
from deixis.models.refexp.language.program import (
    NONE,
    NOUN_PHRASES,
    SUBJECT,
    Tagged,
    inheriting,
    names_of,
    stems_of,
    without_possessives,
)
from deixis.models.refexp.language.wording import Said
from deixis.preprocessing.tokens import ngrams, tokenize_all

LEAST_FOR_NOUN, LEAST_FOR_OTHERS = 0.5, 0.8
"""The chances from which a word goes by its meaning. Colours are each other's near neighbours, so looks need more. So
do nouns among a stock detector's classes, which people are less likely to mean than their own."""
MOST_OPTIONS = 6
"""Names that "or" joins in one noun phrase."""

_NEGATIONS = ("no", "non", "not", "without", "missing")
"""A "helmet" is no `no helmet`."""

Senses = dict[str, set[int]]
"""The classes that each wording covers."""


class Named(NamedTuple):
    """What the classes tell of a phrase of L words."""

    tagged: Tagged
    """With vague nouns as `anything`, and with a noun that only qualifies a name ("police car") as an attribute."""
    classes: Any
    """bool [phrases, C]: those that each noun phrase allows. All of them, where it says nothing that they can tell."""
    is_unmatched: Any
    """bool [L]: the nouns and attributes that are left for other evidence to judge."""
    is_narrower: Any
    """bool [L]: the nouns that name only some things of their class, as "woman" does of persons."""
    is_clashing: Any
    """bool [L]: the nouns that give one thing two classes."""
    said: Said


class ClassLexicon:
    """If the classes `are_own`, a part of a name stands for it, as "knight" does for `white knight`. That would be
    wrong of a stock detector's, where a "light" is no `traffic light`. An export must keep `layers` and `tables`.
    """

    def __init__(self, names: Sequence[ClassName], are_own: bool) -> None:
        singulars, plurals = _senses([n.singulars for n in names]), _senses([n.plurals for n in names])
        nouns, modifiers = (_nouns(singulars), _modifiers(singulars)) if are_own else (singulars, {})
        spelt = (_nouns(plurals) if are_own else plurals) | nouns
        spelt = {other: classes for text, classes in spelt.items() for other in _respellings(text)} | spelt
        wordings = modifiers | spelt
        self.names, self.are_own = names, are_own
        self.words = {word for text in (*nouns, *plurals) for word in text.split()}
        covered = [nouns.get(text, range(len(names))) for text in _read(name.singular for name in names)]
        self.covers = np.array([np.isin(range(len(names)), list(some)) for some in covered], np.float32)
        """[C, C]: 1 where the row's preferred name is also true of the column's class."""

        self._table = string_table({text: number for number, text in enumerate(wordings, 1)}, 0)
        self._longest = max((len(text.split()) for text in wordings), default=1)
        self._is_name = tf.constant([False, *(text in spelt for text in wordings)])
        self._members = _padded([set(), *wordings.values()])
        meant = modifiers | nouns
        self._meanings, self._meant = Meanings(list(meant)), _padded(meant.values())
        self._is_noun = np.array([text in nouns for text in meant], bool)
        self._is_whole = np.array([text in singulars for text in meant], bool)
        self._are_qualities = are_own and _are_qualities(names)
        self._spelt = tf.function(self._longest_wordings, [tf.TensorSpec([None], tf.string)], autograph=False)
        self.layers, self.tables = self._meanings.layers, [self._table]

    def name_ends(self, words: Any) -> Any:
        """What `Parser.parse` takes. A stock class of one word, such as `orange`, is left to the parser's English."""
        terms, ends = self._spelt(without_possessives(words))
        return tf.where(tf.gather(self._is_name, terms) & (_is_in_run(ends) | self.are_own), ends, NONE)

    def _longest_wordings(self, words: Any) -> tuple[Any, Any]:
        """For each of L words: the number of the wording that it is in, or 0, and the index of that one's last word."""
        count, found = tf.size(words), self._table.lookup(ngrams(words, self._longest))
        extras = tf.reduce_max(tf.where(found > 0, tf.range(self._longest), 0), axis=1)
        found, places = tf.gather(found, extras, batch_dims=1), tf.range(count)

        def take(at: Any, starts: Any) -> tuple[Any, Any]:
            return at + extras[at] + 1, tf.where(places >= at, at, starts)

        _, starts = tf.while_loop(lambda at, _: at < count, take, (0, places), (None, tf.TensorShape([None])))
        return tf.gather(found, starts), starts + tf.gather(extras, starts)

    def named(self, parse: Parse, is_taught: Any) -> Named:
        """`is_taught` [L] marks the words of taught names, which no class takes."""
        tagged, words = parse.tagged, without_possessives(parse.words)
        may_be_class = tagged.are("noun", "attribute", "anything", "pronoun") & ~is_taught
        terms, ends = self._spelt(tf.where(may_be_class, words, "."))
        is_vague = tf.strings.regex_full_match(words, ANY_CLASS) & ~is_taught
        is_vague &= (terms == 0) | self._are_qualities | (not self.are_own)
        tagged = tagged.with_role("anything", tagged.are("noun") & is_vague)
        is_noun, names = tagged.are("noun"), names_of(tagged, words)
        is_look = tagged.are("attribute") & (_is_in_run(ends) | self.are_own)
        classes, is_narrower = self._classes_of_words(words, terms, names.runs, is_noun & ~is_taught, is_look)
        is_used = tf.reduce_any(classes, axis=1) & (is_noun | is_look) & ~is_taught

        # "Chess piece" is one more name for a thing of any class.
        is_free = is_noun & tf.concat([is_vague[1:], [False]], axis=0)
        if self._are_qualities:
            is_free |= self._is_the_things_name(parse, names.runs, is_used) & ~is_taught
        # A name's last word decides: a "car door" is no car, and then "the white door" is no `white knight` either.
        is_open = is_noun & ~names.by_last_word(is_used | is_free)
        is_all_open = tagged.has(is_open & ~tagged.is_negated) & ~tagged.has(is_noun & ~is_open & ~tagged.is_negated)
        is_used &= ~is_open & ~(is_look & tagged.of_phrase(is_all_open))

        alone = self._table.lookup(words)
        lent = tf.where((alone > 0)[:, None], self._classes(self._members, alone), classes)
        is_first = tf.cumsum(tf.cast(tagged.by_phrase(is_used & is_noun), tf.int32), axis=1) == 1
        by_first, by_noun, by_all = (
            _fitting(tagged, names.options, classes, lent, is_used & each)
            for each in (tf.reduce_any(tagged.by_phrase(is_noun) & is_first, axis=0), is_noun, True)
        )
        # "The left one" is of the kind that its parent is.
        parents, has_looks = parse.program.parents, tagged.has(is_look & is_used)[:, None]
        inherited = tf.where(has_looks, tf.gather(by_noun, parents), tf.gather(by_all, parents))
        by_all &= ~inheriting(tagged, parse.program)[:, None] | inherited
        # Where no class has both, "white" is no class's word here, but a look: a white platelet beside a white cell.
        is_clash, is_noun_clash = ~tf.reduce_any(by_all, axis=1), ~tf.reduce_any(by_noun, axis=1)
        is_used &= ~(is_look & tagged.of_phrase(is_clash))
        chosen = tf.where(is_noun_clash[:, None], by_first, tf.where(is_clash[:, None], by_noun, by_all))

        is_unmatched = tagged.are("noun", "attribute") & ~is_used & ~is_free
        qualifies = is_unmatched & ~is_taught & names.by_last_word(is_used | is_free | is_taught)
        return Named(
            tagged=tagged.with_role("attribute", qualifies),
            classes=chosen,
            is_unmatched=is_unmatched,
            is_narrower=is_used & is_narrower,
            is_clashing=is_used & is_noun & tagged.of_phrase(is_noun_clash),
            said=self._said(chosen),
        )

    def _classes_of_words(self, words: Any, terms: Any, runs: Any, is_noun: Any, is_look: Any) -> tuple[Any, Any]:
        """bool [L, C], by each word's spelling or else by its meaning, and bool [L]: which mean less than that."""
        is_unspelt, count = terms == 0, tf.shape(runs)[0]
        texts = tf.concat([joined_words(words, runs), tf.boolean_mask(words, is_look & is_unspelt)], axis=0)
        is_run = tf.range(tf.size(texts)) < count

        def by_meaning() -> tuple[Any, Any]:
            least = tf.where(is_run & self.are_own, LEAST_FOR_NOUN, LEAST_FOR_OTHERS)
            meant = self._meanings.of(texts, least, ~is_run[:, None] | self._is_noun)
            every = self._classes(self._meant, tf.range(len(self._meant)))
            same, broader = _any_of(meant.same, every), _any_of(meant.broader, every)
            # A "worker" may pass for a `person`, unless it might as well be of another class. But "police car" and
            # the name of a shade say more than their class does.
            narrower = _any_of(meant.narrower & self._is_whole, every)
            may_pass = tf.pad(~tf.reduce_any(runs & tf.gather(self._is_name, terms), 1), [[0, tf.size(texts) - count]])
            narrower &= (may_pass & (tf.math.count_nonzero(narrower, axis=1) == 1))[:, None]
            is_same = tf.reduce_any(same, axis=1, keepdims=True)
            return tf.where(is_same, same, broader | narrower), ~tf.reduce_any(same | broader, axis=1)

        nothing = tf.zeros([tf.size(texts), len(self.names)], tf.bool), tf.zeros_like(is_run)
        meant, is_less = tf.cond(tf.reduce_any((is_noun | is_look) & is_unspelt), by_meaning, lambda: nothing)
        rows = tf.reduce_sum(tf.where(runs & is_noun, tf.range(1, count + 1)[:, None], 0), axis=0)
        rows = tf.where(is_look & is_unspelt, count + _numbered(is_look & is_unspelt), rows)
        meant, is_less = (tf.gather(after_zeros(each), rows) for each in (meant, is_less))
        return tf.where(is_unspelt[:, None], meant, self._classes(self._members, terms)), is_less & is_unspelt & is_noun

    def _is_the_things_name(self, parse: Parse, runs: Any, is_used: Any) -> Any:
        """bool [L]. With classes such as `ripe` and `unripe`, the model was never told what its things are called.

        So the subject's noun is taken for that, and a landmark's if it is the same noun or has a class's word.
        """
        tagged = parse.tagged
        stems = stems_of(parse.words)
        has_class = tagged.has(is_used) | (tf.range(NOUN_PHRASES) == SUBJECT)
        is_sure = tagged.are("noun") & tagged.of_phrase(has_class)
        is_same = tf.reduce_any((stems[:, None] == stems) & is_sure, axis=1)
        return tf.reduce_any(runs & tf.reduce_any(runs & is_same, axis=1, keepdims=True), axis=0) & ~tagged.is_negated

    def _said(self, classes: Any) -> Said:
        """The classes themselves, so that a reading shows what a word was taken for."""
        count, is_any = tf.math.count_nonzero(classes, axis=1), tf.reduce_all(classes, axis=1) & (len(self.names) > 1)
        is_inverse = count > np.int64(max(len(self.names) // 2, 3))
        forms = []
        for form, anything in (("singular", "thing"), ("plural", "things")):
            texts = [getattr(name, form) + " or" for name in self.names]
            listed = tf.strings.regex_replace(joined_words(texts, classes != is_inverse[:, None]), " or$", "")
            forms.append(tf.where(is_any, anything, tf.where(is_inverse, f"{anything} other than " + listed, listed)))
        return Said(*forms)

    def _classes(self, members: np.ndarray, rows: Any) -> Any:
        """bool [rows, C]"""
        found = tf.gather(members, rows)
        ids = tf.where(found == NONE, NONE, found + len(self.names) * tf.range(tf.size(rows))[:, None])
        hits = tf.math.unsorted_segment_sum(tf.ones_like(ids), ids, len(self.names) * tf.size(rows))
        return tf.reshape(hits, [tf.size(rows), len(self.names)]) > 0


def _fitting(tagged: Tagged, options: Any, classes: Any, lent: Any, is_chosen: Any) -> Any:
    """[phrases, C]: what fits every chosen word of one of a noun phrase's options, and no negated word.

    `classes` [L, C] are each word's. In "black or white pawns" the first option borrows the noun, whose classes are
    then `lent` [L, C]: those of "pawns", and not of "white pawns". Nothing fits if one of the options is no class.
    """
    is_own, is_noun = tagged.by_phrase(is_chosen & ~tagged.is_negated), tagged.are("noun")
    in_option = is_own[:, None] & (tf.minimum(options, MOST_OPTIONS - 1) == tf.range(MOST_OPTIONS)[:, None])
    is_said, has_noun = (tf.reduce_any(in_option & each, axis=2, keepdims=True) for each in (True, is_noun))
    last = tf.reduce_max(tf.where(is_own & is_noun, tf.range(tf.size(options)), NONE), axis=1, keepdims=True)
    borrowed = ~_any_of(tf.range(tf.size(options)) == last, ~lent)[:, None] | has_noun
    fitting = ~_any_of(in_option, ~classes) & borrowed & is_said
    is_sound = tf.reduce_all(tf.reduce_any(fitting, axis=2, keepdims=True) == is_said, axis=1)
    fitting = (tf.reduce_any(fitting, axis=1) & is_sound) | ~tf.reduce_any(is_said, axis=1)
    # The words of one negated name count together: "not a black pawn" leaves the white ones.
    is_negated = is_chosen & tagged.is_negated
    is_first = is_negated & ~tf.concat([[False], is_negated[:-1]], axis=0)
    together = (_numbered(is_first)[:, None] == tf.cumsum(tf.cast(is_first, tf.int32))) & is_negated
    return fitting & ~_any_of(tagged.by_phrase(is_first), ~_any_of(together, ~classes))


def _any_of(is_chosen: Any, rows: Any) -> Any:
    """bool [..., C]: the union of the chosen [..., R] of `rows` [R, C]."""
    return tf.matmul(tf.cast(is_chosen, tf.float32), tf.cast(rows, tf.float32)) > 0


def _is_in_run(ends: Any) -> Any:
    """bool [L]: which words share their wording with another, given where each one's ends."""
    return tf.math.count_nonzero(ends[:, None] == ends, axis=1) > 1


def _numbered(is_chosen: Any) -> Any:
    """From 1 for the chosen, and 0 for the others."""
    return tf.where(is_chosen, tf.cumsum(tf.cast(is_chosen, tf.int32)), 0)


def _padded(sets: Iterable[set[int]]) -> np.ndarray:
    rows = [sorted(each) for each in sets]
    width = max(map(len, rows), default=0) or 1
    return np.array([row + [NONE] * (width - len(row)) for row in rows], np.int32).reshape(-1, width)


def _are_qualities(names: Sequence[ClassName]) -> bool:
    """Whether the classes say how the things are, or nothing at all, and not what they are."""
    from textblob.en import lexicon as english  # Slow to import.

    tags = [english.get(name.singular.split()[-1], "") for name in names if name.label != UNNAMED]
    return 2 * sum(tag in ("JJ", "VBN", "VBD") for tag in tags) > len(tags) or not tags


def _read(texts: Iterable[str]) -> list[str]:
    return [" ".join(words) for words in tokenize_all(list(texts))]


def _senses(forms: Sequence[Sequence[str]]) -> Senses:
    senses = defaultdict(set)
    owners = [index for index, texts in enumerate(forms) for _ in texts]
    for index, text in zip(owners, _read(text for texts in forms for text in texts), strict=True):
        senses[text].add(index)
    return dict(senses)


def _nouns(whole: Senses) -> Senses:
    """Whole names, and their shorter forms: "blood cell", "red cell" and "cell"."""
    parts: Senses = defaultdict(set)
    for text, classes in whole.items():
        words = text.split()
        for start in range(1, len(words)) if words[0] not in _NEGATIONS else ():
            parts[" ".join(words[start:])] |= classes
            parts[f"{words[start - 1]} {words[-1]}"] |= classes
    nouns = dict(parts)
    for text, classes in whole.items():
        # Beside a black and a white bishop, "bishop" is their head noun. Beside one "hot dog", a dog is just a dog.
        longer = parts.get(text, set()) - classes
        nouns[text] = classes | longer if len(longer) > 1 else classes
    return nouns


def _modifiers(whole: Senses) -> Senses:
    modifiers: Senses = defaultdict(set)
    for text, classes in whole.items():
        for word in text.split()[:-1]:
            modifiers[word] |= classes
    return dict(modifiers)


def _respellings(text: str) -> list[str]:
    """With a gap more or less, as in "jelly fish" and "whiteknight", and as it is looked up: without any "'s"."""
    if " " in text or "'" in text:
        return [text.replace(" ", ""), re.sub(r"'s\b", "", text)]
    return [f"{text[:cut]} {text[cut:]}" for cut in range(3, len(text) - 2)]
