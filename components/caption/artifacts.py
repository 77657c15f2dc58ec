"""The kinds of folder that only captioning's stages pass to each other."""

import dataclasses
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from deixis.components.stage import Artifact
from deixis.formats.concepts import Concept

if TYPE_CHECKING:
    from gensim.models import KeyedVectors


class Corpus(Artifact):
    """Files of one tokenised sentence a line. Summary: `sentences`."""

    @property
    def shards(self) -> list[Path]:
        return sorted(self.path.glob("text-*.txt"))


class WordVectors(Artifact):
    @property
    def file(self) -> Path:
        return self.path / "vectors.bin"

    def load(self) -> "KeyedVectors":
        from gensim.models import KeyedVectors

        return KeyedVectors.load_word2vec_format(str(self.file), binary=True)


class Concepts(Artifact):
    @property
    def concepts(self) -> list[Concept]:
        return [Concept.from_json(stored) for stored in self.summary["concepts"]]

    @property
    def new(self) -> list[Concept]:
        return [concept for concept in self.concepts if concept.is_new]

    def write(self, concepts: Iterable[Concept], **facts: object) -> None:
        self.write_summary(concepts=[dataclasses.asdict(concept) for concept in concepts], **facts)


class Tags(Artifact):
    """A tagger and a background, and in `tags.npz` what the tagger makes of the `train` and `val` photos."""

    @property
    def file(self) -> Path:
        return self.path / "tags.npz"


class Sources(Artifact):
    """Summary: `pairs`, each with a new `word`, its `source`, and their `similarity` unless the user chose."""
