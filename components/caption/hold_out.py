"""Chooses words to hold out, and withholds every pair that names one (Hendricks et al., section 4.1)."""

from collections.abc import Sequence
from typing import Any

from pydantic import PositiveInt

from deixis.components.artifacts import Examples
from deixis.components.caption.artifacts import Concepts, WordVectors
from deixis.components.data_checks import check_splits, save_examples
from deixis.components.stage import Context, Stage
from deixis.formats.coco_categories import COCO_CATEGORIES
from deixis.formats.concepts import new_concept, words_meant
from deixis.formats.errors import DeixisError
from deixis.formats.progress import say
from deixis.formats.settings import Settings

CLUSTERED = "clustered"


class ClusterSettings(Settings):
    """For `hold_out: clustered`."""

    count: PositiveInt = 8
    categories: tuple[str, ...] | None = None
    """By default, COCO's 80."""


class WordChooser(Stage[Concepts]):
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
    """The pairs that the caption model may learn from, and choose its epoch on."""

    produces = Examples
    examples: Stage[Examples]
    held_out: Stage[Concepts]

    def run(self, context: Context, output: Examples) -> None:
        from deixis.formats.tokens import with_words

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


def _token(word: str) -> str:
    from deixis.formats.tokens import tokenize_all

    (tokens,) = tokenize_all([word])
    if len(tokens) != 1:
        raise DeixisError(f"{word!r} is not one word, so it can't be held out. Use its last word.")
    return tokens[0]
