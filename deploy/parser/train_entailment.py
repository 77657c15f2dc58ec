"""Trains the head that says whether a name means a class, on WordNet 3.0 and the lists in names/.

    python -m deploy.parser.train_entailment /usr/share/wordnet             # Writes the shipped weights.
    python -m deploy.parser.train_entailment /usr/share/wordnet --hold-out  # Measures on classes that it never saw.

Debian's package `wordnet-base` holds that folder.
"""

import argparse
import itertools
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from deixis.models.encoders.minilm import WIDTH, shared_minilm
from deixis.models.refexp.language.entailment import SENSES, WEIGHTS, Entailment
from deixis.models.weights import save_weights

NAMES = Path(__file__).parent / "names"
OTHER, SAME, BROADER, NARROWER = range(len(SENSES))
UNKNOWN = -1
"""For a pair that may be related, such as in a rare sense. It is neither taught nor scored."""

CONCRETE_FILES = {5, 6, 8, 13, 17, 18, 20, 25}
"""WordNet's files of animals, artifacts, body parts, foods, natural objects, people, plants and shapes."""
PEOPLE_FILE, MADE_FILES = 18, {6, 13}
COMMON_SHARE = 0.35
"""A sense after the first is common if it has this share of the word's tagged uses."""
MOST_KINDS = 1200
"""A WordNet name with more kinds than this, such as "artifact", is too vague to teach."""
MODIFIERS = ("black", "white", "red", "blue", "green", "yellow"), ("small", "large"), ("ripe", "unripe")
"""Classes are often named like "black knight". Two words of one group exclude each other."""
NEGATIONS, NEGATED = ("no", "without"), -1
"""A class such as "no helmet" is never what "helmet" means."""

GROUPS, RANDOM_PAIRS = 32, 1536
"""A batch is all pairs within each of some groups of close names, and random pairs across the groups."""
LISTED_SHARE = 0.6
"""Of the groups, those around a name from the lists, which are cleaner than WordNet and closer to real use."""
MODIFIED_SHARE = 0.15
"""Of the groups, those in which every name has a modifier. By chance, two that exclude each other seldom meet."""
NEIGHBOURS = 40
"""The hard negatives of a name are drawn from this many names that are closest to it by cosine."""
NOISE = 0.3
"""The length of the noise on each unit vector, which makes the head carry what it learns over to close names."""
SENSE_WEIGHTS = (1.0, 1.5, 1.5, 1.5)
"""In the loss. Trained with even weights, the head refuses too many names of classes that it never saw."""
HELD_OUT_EVERY = 6

Pairs = set[tuple[str, str]]


@dataclass
class Relations:
    same: Pairs = field(default_factory=set)
    kinds: Pairs = field(default_factory=set)
    """Each is a narrower name and a broader one."""
    families: list[set[str]] = field(default_factory=list)
    """Names that are easily confused: siblings, or parts and their whole."""

    def names(self) -> set[str]:
        return set().union(*self.same, *self.kinds, *self.families)


def read_lists(paths: Iterable[Path]) -> tuple[Relations, dict[str, set[str]]]:
    """What the lists say, and each class with its synonyms."""
    relations = Relations()
    synonyms: dict[str, set[str]] = defaultdict(set)
    narrower: dict[str, set[str]] = defaultdict(set)
    for line in (line for path in paths for line in path.read_text("utf-8").splitlines()):
        if line.startswith("##"):
            relations.families.append(set())
        elif line and not line.startswith("#"):
            name, _, rest = line.replace(" =", ": |").partition(":")
            same, kinds = ({each.strip() for each in part.split(",")} - {""} for part in rest.split("|"))
            synonyms[name] |= {name} | same
            narrower[name] |= kinds
            relations.families[-1] |= {name} | same | kinds
    for name, same in synonyms.items():
        kinds = set().union(*(synonyms.get(kind, {kind}) for kind in _reached(name, narrower)))
        relations.same |= set(itertools.product(same, same))
        relations.kinds |= set(itertools.product(kinds, same))
    return relations, synonyms


def _reached(start: str, links: dict[str, set[str]]) -> set[str]:
    found: set[str] = set()
    latest = {start}
    while latest := set().union(*(links.get(each, ()) for each in latest)) - found:
        found |= latest
    return found


def _rows(path: Path) -> Iterator[list[str]]:
    lines = path.read_text("utf-8").splitlines()
    return (line.partition("|")[0].split() for line in lines if not line.startswith(" "))


def read_wordnet(folder: Path, lists: Relations) -> tuple[Relations, Relations]:
    """The relations of everyday concrete nouns in their common senses, and in all their senses."""
    parents: dict[str, set[str]] = defaultdict(set)
    relatives: dict[str, set[str]] = defaultdict(set)
    listed, concrete, made = lists.names(), {}, set()
    # WordNet's first "excavator" or "printer" is a person, so the lists decide which of their names are people.
    things = listed - {name for name, broader in lists.kinds | lists.same if broader == "person"}
    for synset, file, _, count, *rest in _rows(folder / "data.noun"):
        words, pointers = rest[: 2 * int(count, 16) : 2], rest[2 * int(count, 16) + 1 :]
        if int(file) in CONCRETE_FILES or words[0] in ("person", "animal", "plant", "food"):
            concrete[synset] = set(words) - things if int(file) == PEOPLE_FILE else set(words)
        if int(file) in MADE_FILES:
            made.add(synset)
        for symbol, target in zip(pointers[::4], pointers[1::4], strict=True):
            if symbol == "@":
                parents[synset].add(target)
            if symbol in ("~", "%p"):
                relatives[synset] |= {synset, target}
    uses = {
        (key.partition("%")[0], int(n)): int(count) for key, n, count in _rows(folder / "cntlist.rev") if "%1" in key
    }
    senses = {row[0]: row[-int(row[2]) :] for row in _rows(folder / "index.noun")}
    names = {word: word.replace("_", " ").replace("-", " ") for word in senses}
    pieces = shared_minilm().pieces(tf.constant(list(names.values()))).row_lengths().numpy()
    common: dict[str, set[str]] = defaultdict(set)
    every: dict[str, set[str]] = defaultdict(set)
    for (word, name), length in zip(names.items(), pieces, strict=True):
        counts = [uses.get((word, number + 1), 0) for number in range(len(senses[word]))]
        # BERT's vocabulary has one piece for a frequent word. Two-word names of living things are mostly rare.
        is_frequent = length == 1 or (length == 2 and " " in name and senses[word][0] in made)
        if name in listed or (len(name) > 2 and name.replace(" ", "").isalpha() and (is_frequent or any(counts))):
            for number, (synset, count) in enumerate(zip(senses[word], counts, strict=True)):
                every[synset].add(name)
                if word in concrete.get(synset, ()) and (number == 0 or count > COMMON_SHARE * sum(counts)):
                    common[synset].add(name)
    return _related(common, parents, relatives, MOST_KINDS), _related(every, parents, {}, len(senses))


def _related(
    names: dict[str, set[str]], parents: dict[str, set[str]], relatives: dict[str, set[str]], most_kinds: int
) -> Relations:
    relations = Relations()
    kinds: dict[str, set[str]] = defaultdict(set)
    for synset, same in names.items():
        relations.same |= set(itertools.product(same, same))
        for ancestor in _reached(synset, parents):
            kinds[ancestor] |= same
    for synset, narrower in kinds.items():
        same = names.get(synset, set())
        if len(narrower) <= most_kinds or "person" in same:
            relations.kinds |= set(itertools.product(narrower, same))
    relations.families = [set().union(*(names.get(each, ()) for each in family)) for family in relatives.values()]
    return relations


class NameTable:
    """All names, the sense of each pair of them, and the vectors of each name's written forms."""

    def __init__(self, wordnet: Path, cache: Path | None) -> None:
        lists, self.classes = read_lists(sorted(NAMES.glob("*.txt")))
        listed = lists.names()
        common, every = read_wordnet(wordnet, lists)
        # What WordNet has under a class is also under the synonyms that the lists give it.
        common.kinds |= {(a, same) for a, b in common.kinds if a not in listed for same in self.classes.get(b, ())}
        self.names = sorted(listed) + sorted(common.names() - listed)
        self.listed = len(listed)
        self.index = {name: number for number, name in enumerate(self.names)}
        self.sections = [self.numbers(family) for family in lists.families]
        self.families = [self.numbers(family) for family in common.families if len(family) > 1]

        # Each source overrules those before it. A row is the said name, and a column the class.
        self.senses = np.full([len(self.names)] * 2, OTHER, np.int8)
        self._mark(every, UNKNOWN, UNKNOWN, UNKNOWN)
        among_listed = self.senses[: self.listed, : self.listed]
        among_listed[:] = OTHER
        self._mark(common, SAME, NARROWER, BROADER)
        among_listed[among_listed != OTHER] = UNKNOWN
        self._mark(lists, SAME, NARROWER, BROADER)
        np.fill_diagonal(self.senses, SAME)

        irregular = {row[1]: row[0] for row in _rows(wordnet / "noun.exc")}
        random = np.random.default_rng(0)
        forms = [(name, number, 0) for number, name in enumerate(self.names)]
        forms += [(_plural(name, irregular), number, 0) for number, name in enumerate(self.names)]
        synonyms = set().union(*self.classes.values())
        words = [word for group in MODIFIERS for word in group]
        for number, name in enumerate(self.names[: self.listed]):
            if name in self.classes and len(name) > 5:
                forms.append((_misspelt(name, random), number, 0))
            if name in synonyms:
                forms.append((f"{random.choice(NEGATIONS)} {name}", number, NEGATED))
            for choice in random.choice(len(words), 5 if name in self.classes else 1, replace=False):
                forms.append((f"{words[choice]} {name}", number, 1 + choice))
        self.vectors = _embedded([text for text, _, _ in forms], cache)
        self.owners, self.modifiers = np.array([form[1:] for form in forms]).T
        self.forms = [np.flatnonzero(self.owners == number) for number in range(len(self.names))]

    def numbers(self, names: Iterable[str]) -> np.ndarray:
        return np.array(sorted(self.index[name] for name in names))

    def senses_of_forms(self, said: np.ndarray, names: np.ndarray) -> np.ndarray:
        """The senses of pairs of forms. A modifier narrows its name."""
        senses = self.senses[self.owners[said], self.owners[names]]
        first, second = self.modifiers[said], self.modifiers[names]
        groups = np.array([0] + [1 + number for number, group in enumerate(MODIFIERS) for _ in group] + [NEGATED])
        senses[(senses == SAME) & (first > 0) & (second == 0)] = NARROWER
        senses[(senses == SAME) & (first == 0) & (second > 0)] = BROADER
        senses[(first != second) & (groups[first] == groups[second])] = OTHER
        senses[(first == NEGATED) != (second == NEGATED)] = OTHER
        return senses

    def _mark(self, relations: Relations, same: int, narrower: int, broader: int) -> None:
        first, second = self._places(relations.kinds)
        self.senses[second, first] = broader
        self.senses[first, second] = narrower
        self.senses[self._places(relations.same)] = same

    def _places(self, pairs: Pairs) -> tuple[np.ndarray, ...]:
        known = [(self.index[a], self.index[b]) for a, b in pairs if a in self.index and b in self.index]
        return tuple(np.array(known).T)


def _plural(name: str, irregular: dict[str, str]) -> str:
    start, space, last = name.rpartition(" ")
    if last in irregular or last.endswith("man"):
        return start + space + irregular.get(last, last[:-2] + "en")
    if last.endswith(("ss", "us", "x", "ch", "sh")):
        return name + "es"
    if last.endswith("y") and last[-2:-1] not in "aeiou":
        return name[:-1] + "ies"
    return name.removesuffix("s") + "s"


def _misspelt(name: str, random: np.random.Generator) -> str:
    """With one letter of its second half left out or doubled."""
    place = random.integers(len(name) // 2, len(name))
    return name[:place] + name[place] * random.choice([0, 2]) + name[place + 1 :]


def _embedded(texts: list[str], cache: Path | None) -> np.ndarray:
    known = {}
    if cache and cache.exists():
        with np.load(cache) as stored:
            known = dict(zip(stored["texts"].tolist(), stored["vectors"], strict=True))
    missing = sorted(set(texts) - set(known), key=lambda text: (len(text), text))
    for start in range(0, len(missing), 256):
        batch = missing[start : start + 256]
        known.update(zip(batch, shared_minilm().embed(tf.constant(batch)).numpy(), strict=True))
    if cache and missing:
        np.savez(cache, texts=list(known), vectors=list(known.values()))
    return np.stack([known[text] for text in texts])


def batches(table: NameTable, is_taught: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
    """Vectors [N, D], the places among them of each pair's said name and class [P], and the senses [P]."""
    random, senses = np.random.default_rng(0), table.senses
    taught = np.flatnonzero(is_taught)
    listed = taught[taught < table.listed]
    classes = np.intersect1d(listed, table.numbers(table.classes))
    families = defaultdict(list)
    for family in table.sections + table.families:
        for number in family:
            families[number].append(family[is_taught[family]])
    plain = table.vectors[: len(senses)]
    pools = {}
    for number in taught:
        among = listed if number < table.listed else taught
        related = [among[senses[among, number] == sense] for sense in (SAME, SAME, BROADER, NARROWER)]
        pools[number] = [pool if len(pool) else None for pool in related]
    modified = [forms[table.modifiers[forms] != 0] if len(forms) > 2 else forms for forms in table.forms]
    neighbours = {}
    for part in np.array_split(taught, 32):
        cosines = plain[part] @ plain[taught].T
        closest = taught[np.argpartition(-cosines, NEIGHBOURS)[:, :NEIGHBOURS]]
        closest_listed = listed[np.argpartition(-cosines[:, : len(listed)], NEIGHBOURS // 2)[:, : NEIGHBOURS // 2]]
        neighbours.update(zip(part, zip(closest, closest_listed, strict=True), strict=True))

    def pick(pool: Any) -> Any:
        return pool[int(random.random() * len(pool))]

    def group() -> list[int]:
        anchor = pick(pick([classes, listed]) if random.random() < LISTED_SHARE else taught)
        close, close_listed = neighbours[anchor]
        family = pick(families[anchor] or [close])
        sources = [close_listed if pool is None else pool for pool in pools[anchor]]
        members = [anchor, *map(pick, [*sources, family, close, close_listed])]
        if anchor < table.listed and random.random() < MODIFIED_SHARE / LISTED_SHARE:
            return [pick(modified[number]) for number in members]
        return [number if random.random() < 0.5 else pick(table.forms[number]) for number in members]

    while True:
        forms = np.array([group() for _ in range(GROUPS)])
        within = np.nonzero(np.kron(np.eye(GROUPS), 1 - np.eye(forms.shape[1])))
        said, names = np.concatenate([within, random.integers(forms.size, size=(2, RANDOM_PAIRS))], axis=1)
        forms = forms.ravel()
        yield table.vectors[forms], said, names, table.senses_of_forms(forms[said], forms[names])


def train(table: NameTable, is_taught: np.ndarray, steps: int) -> Entailment:
    keras.utils.set_random_seed(0)
    head = Entailment()
    rate = keras.optimizers.schedules.CosineDecay(0.0, steps - 100, warmup_target=3e-3, warmup_steps=100)
    optimizer = keras.optimizers.AdamW(rate, weight_decay=0.05)

    @tf.function
    def step(vectors: Any, said: Any, names: Any, senses: Any) -> Any:
        noisy = vectors + tf.random.normal(tf.shape(vectors), stddev=NOISE / WIDTH**0.5)
        cosines = tf.gather_nd(tf.matmul(vectors, vectors, transpose_b=True), tf.stack([said, names], 1))
        with tf.GradientTape() as tape:
            meanings = head.meanings(noisy)
            logits = head.judged(tf.gather(meanings, said), tf.gather(meanings, names), cosines)
            targets = tf.one_hot(tf.cast(senses, tf.int32), len(SENSES))  # An unknown pair's row is all zeros.
            loss = -tf.reduce_mean(tf.reduce_sum(targets * SENSE_WEIGHTS * tf.nn.log_softmax(logits), 1))
        optimizer.apply(tape.gradient(loss, head.trainable_weights), head.trainable_weights)
        return loss

    for number, batch in enumerate(itertools.islice(batches(table, is_taught), steps), 1):
        loss = step(*batch)
        if number % 1000 == 0:
            print(f"step {number}: loss {loss:.3f}", flush=True)
    return head


def report(head: Entailment, table: NameTable, classes: np.ndarray) -> None:
    """Prints how often each kind of listed name is accepted for the classes, by the head and by cosine thresholds."""
    said, senses = table.vectors[: table.listed], table.senses[: table.listed, classes].copy()
    senses[classes, np.arange(len(classes))] = UNKNOWN
    parts = [head(said, table.vectors[part]) for part in np.array_split(classes, len(classes) // 16)]
    accepted = tf.nn.softmax(tf.concat(parts, 1)).numpy()[..., OTHER] < 0.5
    cosines = said @ table.vectors[classes].T
    is_sibling = np.zeros(senses.shape, bool)
    for section in table.sections:
        is_sibling[np.ix_(section, np.isin(classes, section))] = True
    is_other = senses == OTHER
    ranks = np.argsort(np.argsort(-np.where(is_other, cosines, -1), axis=0), axis=0)
    kinds = {SENSES[sense]: senses == sense for sense in (SAME, BROADER, NARROWER)}
    kinds |= {"siblings": is_other & is_sibling, "5 closest others": ranks < 5, "random": is_other & ~is_sibling}

    def f1(threshold: float) -> float:
        found = (cosines > threshold) & (senses != UNKNOWN)
        return 2 * (found & ~is_other).sum() / (found.sum() + (senses > OTHER).sum())

    best = max(np.arange(0.2, 0.9, 0.01), key=f1)
    level = np.quantile(cosines[kinds["siblings"]], 1 - accepted[kinds["siblings"]].mean())
    print(f"{len(classes)} classes. The cosine has its best F1 at {best:.2f}, and the head's siblings at {level:.2f}.")
    print(f"{'accepted':18}{'pairs':>8}{'head':>8}{best:8.2f}{level:8.2f}")
    for kind, where in kinds.items():
        shares = "".join(f"{each[where].mean():8.2%}" for each in (accepted, cosines > best, cosines > level))
        print(f"{kind:18}{where.sum():8}{shares}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("wordnet", type=Path, help="the folder with WordNet's data.noun")
    parser.add_argument("--hold-out", action="store_true", help="measure on unseen classes, and write no weights")
    parser.add_argument("--steps", type=int, default=8000)
    parser.add_argument("--cache", type=Path, help="an .npz file that keeps the names' vectors between runs")
    arguments = parser.parse_args()
    table = NameTable(arguments.wordnet, arguments.cache)
    print(f"{len(table.names)} names, {table.listed} of them listed, in {len(table.vectors)} forms", flush=True)
    is_taught, classes = np.ones(len(table.names), bool), list(table.classes)
    if arguments.hold_out:
        classes = [name for name in classes if zlib.crc32(name.encode()) % HELD_OUT_EVERY == 0]
        is_taught[table.numbers(classes)] = False
    head = train(table, is_taught, arguments.steps)
    if not arguments.hold_out:
        save_weights(head.named_weights(), WEIGHTS, "float16")
    report(head, table, table.numbers(classes))


if __name__ == "__main__":
    main()
