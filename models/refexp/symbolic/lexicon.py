"""What the names and looks in a phrase mean among one list of classes: by their spelling, or else by their meaning."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from deixis.data.class_names import UNNAMED, ClassName
from deixis.models.refexp.language.english import ANY_CLASS
from deixis.models.refexp.language.labels import ROLES
from deixis.models.refexp.language.meanings import Meanings
from deixis.models.refexp.language.parser import Parse
from deixis.models.refexp.language.program import (
    NONE,
    NOUN_PHRASES,
    SUBJECT,
    Tagged,
    names_of,
    stems_of,
    without_possessives,
)
from deixis.models.refexp.language.tables import joined, string_table
from deixis.models.refexp.language.wording import Said
from deixis.preprocessing.tokens import tokenize_all

LEAST_FOR_NOUN, LEAST_FOR_LOOKS = 0.5, 0.8
"""The chances from which a word goes by its meaning. Colours are each other's near neighbours, so they need more."""
MOST_OPTIONS = 6
"""Names that "or" joins in one noun phrase."""

_NEGATIONS = ("no", "non", "not", "without", "missing")
"""A "helmet" is no `no helmet`."""

Senses = dict[str, set[int]]
"""The classes that each wording covers."""


class Named(NamedTuple):
    classes: Any
    """bool [phrases, C]"""
    is_known: Any
    """bool [phrases]: false where a noun names no class. Then `classes` has them all."""
    is_unknown: Any
    """bool [L]: the nouns and looks that the classes can't tell."""
    said: Said


class ClassLexicon:
    """An export must keep `layers` and `tables`."""

    def __init__(self, names: Sequence[ClassName]) -> None:
        singulars, plurals = _senses([n.singulars for n in names]), _senses([n.plurals for n in names])
        nouns, modifiers = _nouns(singulars), _modifiers(singulars)
        nouns.pop("piece", None)  # Some tools list the parent of chess pieces as a class, though no box has it.
        spelt = _nouns(plurals) | nouns
        spelt.pop("pieces", None)
        spelt = {other: classes for text, classes in spelt.items() for other in _respellings(text)} | spelt
        wordings = modifiers | spelt
        self.words = {word for text in (*nouns, *plurals) for word in text.split()}
        self.preferred = [frozenset(nouns.get(text, range(len(names)))) for text in _read(n.singular for n in names)]
        """For each class, the classes that its preferred name covers."""

        self._table = string_table({text: number for number, text in enumerate(wordings, 1)}, 0)
        self._longest = max((len(text.split()) for text in wordings), default=1)
        self._is_name = tf.constant([False, *(text in spelt for text in wordings)])
        self._members = _padded([set(), *wordings.values()])
        meant = modifiers | nouns
        self._meanings, self._meant = Meanings(list(meant)), _padded(meant.values())
        self._is_noun = np.array([text in nouns for text in meant], bool)
        self._is_whole = np.array([text in singulars for text in meant], bool)
        self._names, self._are_qualities = names, _are_qualities(names)
        self._spelt = tf.function(self._longest_wordings, [tf.TensorSpec([None], tf.string)], autograph=False)
        self.layers, self.tables = self._meanings.layers, [self._table]

    def name_ends(self, words: Any) -> Any:
        """What `Parser.parse` takes."""
        terms, ends = self._spelt(without_possessives(words))
        return tf.where(tf.gather(self._is_name, terms), ends, NONE)

    def _longest_wordings(self, words: Any) -> tuple[Any, Any]:
        """For each of L words: the number of the wording that it is in, or 0, and the index of that one's last word."""
        count, padded = tf.size(words), tf.concat([words, ["."] * self._longest], axis=0)
        runs = [words]
        for extra in range(1, self._longest):
            runs.append(runs[-1] + " " + padded[extra : count + extra])
        found = self._table.lookup(tf.stack(runs, axis=1))
        extras = tf.reduce_max(tf.where(found > 0, tf.range(self._longest), 0), axis=1)
        found, places = tf.gather(found, extras, batch_dims=1), tf.range(count)

        def take(at: Any, starts: Any) -> tuple[Any, Any]:
            return at + extras[at] + 1, tf.where(places >= at, at, starts)

        _, starts = tf.while_loop(lambda at, _: at < count, take, (0, places), (None, tf.TensorShape([None])))
        return tf.gather(found, starts), starts + tf.gather(extras, starts)

    def named(self, parse: Parse) -> Named:
        tagged, words = parse.tagged, without_possessives(parse.words)
        terms, _ = self._spelt(tf.where(tagged.are("noun", "attribute", "anything", "pronoun"), words, "."))
        is_vague = tf.strings.regex_full_match(words, ANY_CLASS) & ((terms == 0) | self._are_qualities)
        tagged = tagged._replace(roles=tf.where(tagged.are("noun") & is_vague, ROLES.index("anything"), tagged.roles))
        is_noun, is_look, names = tagged.are("noun"), tagged.are("attribute"), names_of(tagged, words)
        is_spelt = (terms > 0) & (is_noun | is_look)
        classes = self._classes(self._members, terms)

        is_open = tf.reduce_any(names.runs & ~is_spelt, axis=1)
        texts = tf.concat([names.texts, tf.boolean_mask(words, is_look & ~is_spelt)], axis=0)
        by_run, by_look = tf.cond(
            tf.reduce_any((is_noun | is_look) & ~is_spelt),
            lambda: self._by_meaning(texts, names.runs, is_spelt & tf.gather(self._is_name, terms)),
            lambda: (self._nothing(tf.size(names.texts)), self._nothing(0)),
        )
        by_run = _any_of(tf.transpose(names.runs & is_open[:, None]), by_run)
        by_look = tf.gather(tf.pad(by_look, [[1, 0], [0, 0]]), _numbered(is_look & ~is_spelt))
        classes = tf.where(is_spelt[:, None], classes, by_run | by_look)
        is_used = tf.reduce_any(classes, axis=1) & (is_noun | is_look)
        is_unknown = (is_noun | is_look) & ~is_used
        if self._are_qualities:
            is_unknown &= ~self._is_the_things_name(parse, names.runs, is_used)
        # "Chess piece" is one more name for a thing of any class.
        is_unknown &= ~(is_noun & tf.concat([is_vague[1:], [False]], axis=0))

        alone = self._table.lookup(words)
        lent = tf.where((alone > 0)[:, None], self._classes(self._members, alone), classes)
        by_noun, by_all = (
            _fitting(tagged, names.options, classes, lent, each) for each in (is_used & is_noun, is_used)
        )
        # "The left one" is of the kind that its parent is.
        is_pronoun = tagged.has(tagged.are("pronoun")) | parse.program.are("except")
        inherits = (is_pronoun & ~tagged.has(is_noun))[:, None]
        has_looks = tagged.has(is_look & is_used)[:, None]
        parents = parse.program.parents
        by_all &= ~inherits | tf.where(has_looks, tf.gather(by_noun, parents), tf.gather(by_all, parents))
        # Where no class has both, "white" is no class's word here, but a look: a white platelet beside a white cell.
        is_clash, is_noun_clash = ~tf.reduce_any(by_all, axis=1), ~tf.reduce_any(by_noun, axis=1)
        at_fault = tagged.by_phrase(is_look) & is_clash[:, None] | tagged.by_phrase(is_noun) & is_noun_clash[:, None]
        is_unknown |= tf.reduce_any(at_fault, axis=0)
        is_known = ~tagged.has(is_noun & is_unknown & ~tagged.is_negated)
        is_known |= tagged.has(is_noun & is_used & ~tagged.is_negated) & ~is_noun_clash
        chosen = tf.where(is_clash[:, None], by_noun, by_all) | ~is_known[:, None]
        return Named(chosen, is_known, is_unknown, self._said(chosen))

    def _by_meaning(self, texts: Any, runs: Any, is_spelt_name: Any) -> tuple[Any, Any]:
        """The classes of each run of nouns [R, C] and of each look. `texts` has the runs and then the looks."""
        count = tf.shape(runs)[0]
        least = tf.where(tf.range(tf.size(texts)) < count, LEAST_FOR_NOUN, LEAST_FOR_LOOKS)
        is_allowed = (tf.range(tf.size(texts)) >= count)[:, None] | self._is_noun
        meant = self._meanings.of(texts, least, is_allowed)
        every = self._classes(self._meant, tf.range(len(self._meant)))
        same, broader = _any_of(meant.same, every), _any_of(meant.broader, every)
        # A "worker" may pass for a `person`, unless it might as well be of another class. But "police car" and the
        # name of a shade say more than their class does.
        narrower = _any_of(meant.narrower & self._is_whole, every)
        may_pass = tf.pad(~tf.reduce_any(runs & is_spelt_name, axis=1), [[0, tf.size(texts) - count]])
        narrower &= (may_pass & (tf.math.count_nonzero(narrower, axis=1) == 1))[:, None]
        classes = tf.where(tf.reduce_any(same, axis=1, keepdims=True), same, broader | narrower)
        return classes[:count], classes[count:]

    def _is_the_things_name(self, parse: Parse, runs: Any, is_used: Any) -> Any:
        """bool [L]. With classes such as `ripe` and `unripe`, the model was never told what its things are called.

        So the subject's noun is taken for that, and a landmark's if it is the same noun or has a class's word.
        """
        tagged = parse.tagged
        stems = stems_of(parse.words)
        has_class = tagged.has(is_used) | (tf.range(NOUN_PHRASES) == SUBJECT)
        is_sure = tagged.are("noun") & tf.gather(has_class, tf.maximum(tagged.phrases, 0))
        is_same = tf.reduce_any((stems[:, None] == stems) & is_sure, axis=1)
        return tf.reduce_any(runs & tf.reduce_any(runs & is_same, axis=1, keepdims=True), axis=0) & ~tagged.is_negated

    def _said(self, classes: Any) -> Said:
        """The classes themselves, so that a reading shows what a word was taken for."""
        count, is_any = tf.math.count_nonzero(classes, axis=1), tf.reduce_all(classes, axis=1) & (len(self._names) > 1)
        is_inverse = count > np.int64(max(len(self._names) // 2, 3))
        forms = []
        for form, anything in (("singular", "thing"), ("plural", "things")):
            texts = [getattr(name, form) + " or" for name in self._names]
            listed = tf.strings.regex_replace(joined(texts, classes != is_inverse[:, None]), " or$", "")
            forms.append(tf.where(is_any, anything, tf.where(is_inverse, f"{anything} other than " + listed, listed)))
        return Said(*forms)

    def _classes(self, members: np.ndarray, rows: Any) -> Any:
        """bool [rows, C]"""
        found = tf.gather(members, rows)
        ids = tf.where(found == NONE, NONE, found + len(self._names) * tf.range(tf.size(rows))[:, None])
        hits = tf.math.unsorted_segment_sum(tf.ones_like(ids), ids, len(self._names) * tf.size(rows))
        return tf.reshape(hits, [tf.size(rows), len(self._names)]) > 0

    def _nothing(self, rows: Any) -> Any:
        return tf.zeros([rows, len(self._names)], tf.bool)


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
