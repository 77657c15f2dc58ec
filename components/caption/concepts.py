"""The stages that choose concepts: the held-out words, whose pairs are withheld, and those that captions name."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from pydantic import PositiveInt

from deixis.components.artifacts import Concepts, Examples, TrainedModel, WordVectors
from deixis.components.examples import check_splits, save_examples
from deixis.components.stage import Context, Stage
from deixis.core.errors import DeixisError, suggestion
from deixis.core.files import read_stored
from deixis.core.progress import progress, say
from deixis.core.settings import Settings
from deixis.data.language.class_names import COCO_CATEGORIES
from deixis.data.language.words import Concept, new_concept, plural_of, singular_name, singular_of, words_meant

CLUSTERED = "clustered"


class ClusterSettings(Settings):
    """For `hold_out: clustered`."""

    count: PositiveInt = 8
    """The categories' vectors make this many clusters, and each one's most central word is held out."""
    categories: tuple[str, ...] | None = None
    """The words to choose among. By default, COCO's 80."""


class WordChooser(Stage[Concepts]):
    """The recipe's `hold_out`, to new concepts with their plurals and synonyms (Hendricks et al., section 4.1)."""

    produces = Concepts
    words: tuple[str, ...]
    synonyms: dict[str, tuple[str, ...]]
    clusters: ClusterSettings
    vectors: Stage[WordVectors] | None

    def run(self, context: Context, output: Concepts) -> None:
        words = [word for word in words_meant(self.words) if word != CLUSTERED]
        if self.vectors:
            categories = self.clusters.categories or list(COCO_CATEGORIES.values())
            words += one_from_each_cluster(categories, context.get(self.vectors).load(), self.clusters.count)
            say(f"  holding out {', '.join(words)}")
        synonyms = {_token(word): [_token(name) for name in names] for word, names in self.synonyms.items()}
        output.write(new_concept(word, synonyms.get(word, ())) for word in dict.fromkeys(map(_token, words)))


class PairWithholder(Stage[Examples]):
    """Captioned photos, to those of `train` and `val` whose captions name no held-out word."""

    produces = Examples
    examples: Stage[Examples]
    held_out: Stage[Concepts]

    def run(self, context: Context, output: Examples) -> None:
        from deixis.preprocessing.tokens import with_words

        examples = context.get(self.examples)
        names = {name for concept in context.get(self.held_out).concepts for name in concept.names}
        photos = (photo for photo in examples.photos() if photo.split != "test")
        said = with_words(photos, lambda photo: " ".join(caption.text for caption in photo.captions))
        save_examples(output, (photo for photo, words in said if names.isdisjoint(words)), [])
        withheld = examples.counts["train"]["photos"] - output.counts["train"]["photos"]
        say(f"  the captions of {withheld:,} training photos are withheld")
        check_splits(output.counts)


def one_from_each_cluster(categories: Sequence[str], vectors: Any, count: int) -> list[str]:
    """Clusters the categories' vectors, and takes each cluster's most central word, which has kin left behind."""
    import numpy as np
    from scipy.cluster.hierarchy import fcluster, linkage

    # A name's last word is its noun, as in "tennis racket".
    words = [word for word in dict.fromkeys(name.lower().split()[-1] for name in categories) if word in vectors]
    if len(words) <= count:
        raise DeixisError(f"Only {len(words)} categories have a word vector, too few for {count} clusters.")
    points = np.stack([vectors.get_vector(word, norm=True) for word in words])
    clusters = fcluster(linkage(points, "ward"), count, "maxclust")
    members = (np.flatnonzero(clusters == cluster) for cluster in np.unique(clusters))
    return sorted(words[rows[np.argmax(points[rows] @ points[rows].mean(axis=0))]] for rows in members)


def check_chosen(chosen: dict[str, str], new: list[str], known: list[str]) -> None:
    """Refuses the user's `sources` unless each pairs a `new` word with a `known` one."""
    for word, source in chosen.items():
        if word not in new:
            raise DeixisError(f"sources names {word!r}, which is not a new word. {suggestion(word, new)}")
        if source not in known:
            raise DeixisError(
                f"{source!r}, the source given for {word!r}, is not a concept of the paired captions. "
                + suggestion(source, known)
            )


def _token(word: str) -> str:
    from deixis.preprocessing.tokens import tokenize_all

    (tokens,) = tokenize_all([word])
    if len(tokens) != 1:
        raise DeixisError(f"{word!r} is not one word, so it can't be held out. Use its last word.")
    return tokens[0]


TagCounts = Mapping[str, Counter[str]]
"""For each word, how often it had each Penn Treebank tag."""


class ConceptMiner(Stage[Concepts]):
    """The paired captions, to their commonest nouns, verbs and adjectives, followed by the new words.

    The summary also has `paired_words`, the words that the paired captions use often enough to learn.
    """

    produces = Concepts
    paired: Stage[Examples]
    held_out: Stage[Concepts]
    folders: Stage[Examples] | None
    evidence: tuple[Stage[Examples], ...]
    """What the classifier will learn from."""
    earlier: Stage[TrainedModel] | None
    count: int
    min_count: int
    broad: bool = False
    """Goes past the paper's rule: see `broadened`."""

    def run(self, context: Context, output: Concepts) -> None:
        captions = (caption.text for photo in context.get(self.paired).photos("train") for caption in photo.captions)
        tags = {word: counts for word, counts in _tag(captions).items() if counts.total() >= self.min_count}
        if self.broad:
            tags = broadened(tags)
        new = context.get(self.held_out).concepts
        known = mine_concepts(tags, self.count)
        if self.folders:
            for name in sorted({photo.word for photo in context.get(self.folders).photos()}):
                word = singular_name(name)
                if any(not concept.names.isdisjoint((name, word)) for concept in new + known):
                    continue
                if paired_form := next((form for form in (word, plural_of(word)) if form in tags), None):
                    known.append(replace(_known_concept(paired_form, tags), other_names=(name,)))
                else:
                    new.append(new_concept(word))
        inherited = []
        if self.earlier:
            inherited = read_stored(context.get(self.earlier).path / "captioner.json")["concepts"]
        self._check_evidence(context, [c for c in new if all(c.word != old["word"] for old in inherited)])
        # An earlier model's concepts keep their rows.
        concepts = {
            old["word"]: Concept.from_json(old | {"is_new": False, "was_new": old["is_new"] or old["was_new"]})
            for old in inherited
        }
        concepts |= {concept.word: concept for concept in known if concept.word not in concepts}
        concepts |= {concept.word: concept for concept in new}
        if not known:
            raise DeixisError(
                f"No noun, verb or adjective occurs {self.min_count} times in the paired captions. "
                "Add captions, or use --set vocabulary.min_count=1."
            )
        say(f"  {len(concepts) - len(new)} known concepts and {len(new)} new")
        output.write(concepts.values(), paired_words=sorted(tags, key=lambda word: (-tags[word].total(), word)))

    def _check_evidence(self, context: Context, new: list[Concept]) -> None:
        from deixis.preprocessing.tokens import with_words

        photos = (photo for source in self.evidence for photo in context.get(source).photos("train"))
        seen: set[str] = set()
        for photo, words in with_words(photos, lambda photo: " ".join([photo.word, *(c.text for c in photo.captions)])):
            seen.update([photo.word], words)
        if unseen := [concept.word for concept in new if concept.names.isdisjoint(seen)]:
            mend = "Add a folder of photos for each under --objects, or change the words with --set hold_out=[...]."
            if self.folders and self.folders not in self.evidence:
                mend = "To learn from the folders of --objects, add --set classifier.new_words_from=both."
            raise DeixisError(
                f"No classifier can be learnt for {', '.join(unseen)}: no training photo shows it.\n{mend}"
            )


def mine_concepts(tags: TagCounts, count: int) -> list[Concept]:
    """The `count` commonest nouns, verbs and adjectives. A noun's plural counts with it (Hendricks et al., 3.1)."""
    totals: Counter[str] = Counter()
    for word, counts in tags.items():
        tag = _usual(counts)
        if tag[:2] in ("NN", "VB", "JJ") and "'" not in word:
            singular = singular_of(word) if tag.startswith("NN") else word
            is_plural = singular in tags and plural_of(singular) == word
            totals[singular if is_plural else word] += counts.total()
    return [_known_concept(word, tags) for word in sorted(totals, key=lambda word: (-totals[word], word))[:count]]


def broadened(tags: TagCounts) -> dict[str, Counter[str]]:
    """Makes concepts of numbers, which tell a decoder to use a plural, and nouns of "bear" and "bears".

    The part-of-speech tagger takes those two for verbs, and so would leave them apart.
    """
    retagged = dict(tags)
    for word, counts in tags.items():
        if _usual(counts) == "CD":
            retagged[word] = Counter(JJ=counts.total())
        elif _usual(counts)[:2] in ("NN", "VB") and (plural := plural_of(word)) in tags and plural != word:
            retagged |= {form: Counter(NN=tags[form].total()) for form in (word, plural)}
    return retagged


def _known_concept(word: str, tags: TagCounts) -> Concept:
    plural = plural_of(word)
    has_plural = plural in tags and _usual(tags[plural]).startswith("NN") and singular_of(plural) == word
    return Concept(word, plural if has_plural else "")


def _usual(counts: Counter[str]) -> str:
    return counts.most_common(1)[0][0]


def _tag(captions: Iterable[str]) -> TagCounts:
    from textblob.taggers import PatternTagger

    from deixis.preprocessing.tokens import with_words

    tagger, tags = PatternTagger(), defaultdict[str, Counter[str]](Counter)
    for _, words in with_words(progress("tagging", captions, unit="caption"), str):
        if words:
            for word, tag in tagger.tag(" ".join(words), tokenize=False):
                tags[word][tag] += 1
    return tags
