"""The kinds of folder that stages pass to each other."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING

from deixis.components.stage import Artifact
from deixis.core.files import write_text
from deixis.core.progress import progress, say
from deixis.data.dataset import Photo, Problem, Split
from deixis.data.language.words import Concept
from deixis.data.stored.examples import read_photos
from deixis.evaluation.tables import Table
from deixis.models.encoders.settings import FINE_TUNED_WEIGHTS, BackboneSettings

if TYPE_CHECKING:
    from gensim.models import KeyedVectors

    from deixis.data.stored.records import Record


class _Data(Artifact):
    @property
    def counts(self) -> dict[str, dict[str, int]]:
        """Photos, boxes and sentences, by split."""
        return dict(self.summary["counts"])

    @property
    def problems(self) -> list[Problem]:
        return [Problem(**problem) for problem in self.summary["problems"]]


class Examples(_Data):
    """Photos with their boxes and sentences."""

    def photos(self, split: Split | None = None) -> Iterator[Photo]:
        return (photo for photo in read_photos(self.path, split) if not photo.is_unlabelled)

    def unlabelled(self) -> Iterator[Photo]:
        """Those that only a detector's training has a use for. They are in no count."""
        return (photo for photo in read_photos(self.path, "train") if photo.is_unlabelled)


class Vocabulary(Artifact):
    """The words that a model knows, commonest first."""

    @property
    def words(self) -> list[str]:
        return (self.path / "vocabulary.txt").read_text(encoding="utf-8").split()

    def write(self, words: Iterable[str]) -> None:
        write_text(self.path / "vocabulary.txt", "".join(f"{word}\n" for word in words))


class Records(_Data):
    """Sharded TFRecords of features. Summary: also `feature_size`."""

    def shards(self, split: Split) -> list[Path]:
        return sorted(self.path.glob(f"{split}-*.tfrecord"))

    def read(self, *splits: Split, label: str = "") -> Iterator["Record"]:
        """Streams those splits' records, with a progress bar if it has a `label`."""
        from deixis.data.stored.records import read_records

        records = read_records([shard for split in splits for shard in self.shards(split)])
        total = sum(self.counts[split]["photos"] for split in splits)
        return iter(progress(label, records, total=total, unit="photo")) if label else records


class TrainedModel(Artifact):
    """Keras weights with all that rebuilds the model. Summary: `history` by epoch, and `best_epoch`."""

    def backbone(self, pretrained: BackboneSettings) -> BackboneSettings:
        """The backbone that goes with it, which it may have fine-tuned."""
        weights = self.path / FINE_TUNED_WEIGHTS
        return pretrained.model_copy(update={"weights": weights}) if weights.exists() else pretrained


class Scores(Artifact):
    """Summary: `scores`; `val_score` and `val_digest`, which gates compare; `examples` to show."""


class SavedModel(Artifact):
    """An export, in the folder `model`."""

    @property
    def model(self) -> Path:
        return self.path / "model"


class ServedModel(Artifact):
    """Summary: `path` and `version` of the model that a new one has to match, both None without one."""


class Verdict(Artifact):
    """A gate's decision."""

    @property
    def refusals(self) -> list[str]:
        """Empty when the model may pass."""
        return list(self.summary["refusals"])


class Release(Verdict):
    """Summary: also `version` and `path`, both None when the model was refused."""


class Report(Artifact):
    """`metrics.json` and `report.html`."""


class Appendix(Artifact):
    """One that has something of its own for the report."""

    def tables(self) -> list[Table]:
        return []


class Corpus(Artifact):
    """Files of one tokenised sentence a line. Summary: `sentences`."""

    @property
    def shards(self) -> list[Path]:
        return sorted(self.path.glob("text-*.txt"))

    def sentences(self) -> Iterator[list[str]]:
        return (line.split() for shard in self.shards for line in shard.read_text("utf-8").splitlines())


class WordVectors(Artifact):
    """Vectors of words, in word2vec's binary format."""

    @property
    def file(self) -> Path:
        return self.path / "vectors.bin"

    def load(self) -> "KeyedVectors":
        from gensim.models import KeyedVectors

        return KeyedVectors.load_word2vec_format(str(self.file), binary=True)


class Concepts(Artifact):
    """The nouns that a captioner recognises. Summary: `concepts`."""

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


class Sources(Appendix):
    """Summary: `pairs`, each with a new `word`, its `source`, and their `similarity` unless the user chose."""

    def write(self, sources: Mapping[str, tuple[str, float | None]]) -> None:
        """By new word: its source, and the cosine between the two."""
        pairs = [
            {"word": word, "source": source, "similarity": cosine and round(cosine, 3)}
            for word, (source, cosine) in sources.items()
        ]
        if pairs:
            say("  " + ", ".join(f"{pair['word']} from {pair['source']}" for pair in pairs))
        self.write_summary(pairs=pairs)

    def tables(self) -> list[Table]:
        pairs = map(itemgetter("word", "source", "similarity"), self.summary["pairs"])
        rows = [[*words, "chosen by you" if cosine is None else f"{cosine:.2f}"] for *words, cosine in pairs]
        note = "Change one with --set sources.WORD=SOURCE."
        return [Table("What each new word borrows from", ["word", "source", "cosine"], rows, note)]
