"""Makes a new version of a SavedModel that differs from it only in its taught words and its card."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from deixis.core.errors import DeixisError
from deixis.core.files import digest_of, file_digest, local_copy
from deixis.core.progress import progress, say
from deixis.core.storage import is_file
from deixis.data.language.words import article_of, plural_of
from deixis.evaluation.tables import Table
from deixis.models.few_shot.background import BACKGROUND_FILE, GaussianMixture, l2_normalize
from deixis.models.few_shot.fitting import FewShotLearner
from deixis.models.few_shot.known import KnownWords
from deixis.models.few_shot.support import COUNTS_FILE, Classifier, SupportSets, photo_counts, write_photo_counts
from deixis.models.few_shot.words import WORDS_FILE, TaughtWord, read_taught, write_taught
from deixis.serving.export.card import CARD, EXTRAS, TRAINED_WEIGHTS, read_card, write_card
from deixis.serving.export.private import PRIVATE_NAMES, TAUGHT_EXAMPLES, home_of
from deixis.serving.runtime.versions import list_versions, publish

ASSETS = Path("assets")
REWRITTEN_FILES = (CARD.name, "model_card.md", WORDS_FILE, COUNTS_FILE, BACKGROUND_FILE)
"""In which a taught version may differ from its export."""
_HEADING = "## Taught words"
_SAME_ENCODER = 0.9
"""The cosine between two models' vectors of a word. The text tower's shortcuts move it a little below 1."""


def can_be_taught(model: Path) -> bool:
    """Whether a SavedModel's folder has a table of taught words and a card."""
    return is_file(model / ASSETS / WORDS_FILE) and bool(read_card(model))


class NotCarriedError(DeixisError):
    """A new version would lack words that the one before it has."""


@dataclass(frozen=True, eq=False)
class TaughtModel:
    """A SavedModel that can be taught, and the words that its next version will have."""

    folder: Path
    known: KnownWords
    background: GaussianMixture
    examples: SupportSets
    likes: Mapping[str, str]
    """By word, the noun that it borrows grammar from, if that is settled."""

    @classmethod
    def read(cls, model: Path) -> "TaughtModel":
        trained = local_copy(model / TRAINED_WEIGHTS)
        words, examples = read_taught(trained), SupportSets()
        if words and (folder := TAUGHT_EXAMPLES.find(model)):
            examples = SupportSets.read(local_copy(folder))
        elif words:
            counts = photo_counts(trained)
            examples = SupportSets(
                classifiers={each.word: Classifier(each.weights, counts[each.word]) for each in words}
            )
            say(
                f"{model} is apart from the folder `private` that has its taught photos' vectors. Its words are kept "
                "as they are, and one that gets more photos is averaged with what it was."
            )
        likes = {each.word: each.like for each in words}
        return cls(model, KnownWords.read(trained), GaussianMixture.read(trained), examples, likes)

    @cached_property
    def learner(self) -> FewShotLearner:
        """There must be a support set."""
        return FewShotLearner(self.examples, self.background, self.known)

    def publish(self, base: Path, **facts: Any) -> tuple[Path, dict[str, TaughtWord]]:
        """Fits every word, since each one's photos are examples of what the others are not. `facts` go on the card."""
        words = {word: self._fit(word) for word in progress("learning", self.examples.counts, unit="word")}
        return publish_taught(self.folder, base, list(words.values()), self.examples, facts), words

    def _fit(self, word: str) -> TaughtWord:
        parts = [earlier] if (earlier := self.examples.classifiers.get(word)) else []
        if support := self.examples.supports.get(word):
            parts.append(Classifier(self.learner.weights(word), len(support.shown)))
        weights = np.average([each.weights for each in parts], 0, [max(each.photos, 1) for each in parts])
        like = self.likes.get(word)
        if like is None or (like not in self.known.words and self.known.kinds):  # New data may lack the old noun.
            like = self.learner.like(word) if support else self.known.kind_in(weights[:-1])
        return TaughtWord(word, plural_of(word), article_of(word), like, weights.astype(np.float32))


def with_served_words(model: Path, base: Path) -> TaughtModel | None:
    """`model` with the words of the newest version in `base`, and without those that were forgotten there.

    None if that changes nothing. Versions that were rolled back have no say.
    """
    versions = list(list_versions(base).values())
    served, own = _words_of(versions[-1]) if versions else [], set(_words_of(model))
    forgotten = own and own & _forgotten(versions)
    if not (served or forgotten):
        return None
    new = TaughtModel.read(model) if can_be_taught(model) else None
    old = TaughtModel.read(versions[-1])
    if new is None or (served and not _share_an_encoder(new, old)):
        raise NotCarriedError(
            f"{versions[-1]} was taught {', '.join(map(repr, served))}, which the new model would lose, since it has "
            "another encoder. Publish it in another folder, or first drop the words with `deixis teach --forget`."
        )
    examples = new.examples.without({*served, *forgotten}) | old.examples
    return replace(new, examples=examples, likes={**new.likes, **old.likes})


def _words_of(model: Path) -> list[str]:
    return [each.word for each in read_taught(model / TRAINED_WEIGHTS)]


def _forgotten(versions: Sequence[Path]) -> set[str]:
    """The words that `--forget` took away, and that no later version has."""
    forgotten, before = set[str](), set[str]()
    for version in versions:
        words = set(_words_of(version))
        if before - words and "taught_from" in read_card(version):
            forgotten |= before
        forgotten, before = forgotten - words, words
    return forgotten


def _share_an_encoder(new: TaughtModel, old: TaughtModel) -> bool:
    """Own weights may have moved or been replaced, so their path can't tell. The vectors of common words can."""
    if read_card(new.folder).get("backbone") != read_card(old.folder).get("backbone"):
        return False
    if new.known.vectors.shape[1] != old.known.vectors.shape[1]:
        return False
    _, *rows = np.intersect1d(new.known.words, old.known.words, return_indices=True)
    ours, theirs = (l2_normalize(each.known.vectors[some]) for each, some in zip((new, old), rows, strict=True))
    return not len(ours) or bool(np.median(np.sum(ours * theirs, axis=1)) > _SAME_ENCODER)


def publish_taught(
    model: Path, base: Path, words: Sequence[TaughtWord], examples: SupportSets, facts: Mapping[str, Any]
) -> Path:
    """Returns the new version's folder in `base`. The `examples` are kept outside it, and `facts` go on its card."""
    source, counts = local_copy(model), examples.counts
    with tempfile.TemporaryDirectory(prefix="deixis-") as temporary:
        # Links, which `publish` follows. Every write below replaces a link, and leaves its target alone.
        staged, private = Path(temporary, "model"), Path(temporary, "private")
        for file in (file for file in source.rglob("*") if file.is_file() and file.name not in PRIVATE_NAMES):
            link = staged / file.relative_to(source)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(file.absolute())
        trained = staged / TRAINED_WEIGHTS
        for folder in (staged / ASSETS, trained):
            write_taught(folder, words)
        write_photo_counts(trained, counts)
        if (trained / BACKGROUND_FILE).exists():  # Reading merges an old one's clusters of a photo or two.
            GaussianMixture.read(trained).write(trained)
        if examples.supports:
            examples.write(private)
            TAUGHT_EXAMPLES.copy(private, TAUGHT_EXAMPLES.place(home_of(base), trained))

        card = {name: value for name, value in read_card(source).items() if name != "carried_from"}
        taught = [{"word": each.word, "like": each.like, "photos": counts.get(each.word, 0)} for each in words]
        card |= {
            "id": digest_of(card["id"], file_digest(staged / ASSETS / WORDS_FILE)),
            "export_id": card.get("export_id", card["id"]),
            "taught_from": card["id"],
            "taught": taught,
            "val_digest": None,  # A gate then scores this version afresh, and doesn't trust the untaught one's score.
            **facts,
        }
        markdown = (source / EXTRAS / "model_card.md").read_text("utf-8").partition(_HEADING)[0].rstrip()
        rows = [list(map(str, fact.values())) for fact in taught]
        note = "The figures above were measured before these were taught."
        section = f"\n\n{Table(_HEADING, ['word', 'like', 'photos'], rows, note)}" if rows else ""
        write_card(staged, card, f"{markdown}{section}\n")
        return base / str(publish(staged, base))
