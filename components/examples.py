"""Reading a run's data: how it is split, counted and stored, and how much of it may be lost."""

import dataclasses
import textwrap
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import NonNegativeInt

from deixis.components.artifacts import Examples
from deixis.components.stage import Context, Stage
from deixis.core.errors import DeixisError
from deixis.core.files import atomically
from deixis.core.limits import MAX_BOXES, MAX_SPEAKER_BOXES
from deixis.core.progress import say
from deixis.core.settings import Settings, Share
from deixis.data.dataset import MADE_UP_SOURCES, SPLITS, Dataset, Photo, Problem, Sentence
from deixis.data.splitting.splits import Splitting
from deixis.data.stored.examples import write_dataset
from deixis.evaluation.tables import classes_table

if TYPE_CHECKING:
    from deixis.data.formats.base import Kind
    from deixis.data.reading.assembly import Assembly


class DataSettings(Settings):
    """How the data is split, and how much of it may be unusable."""

    val_share: Share = 0.1
    """The share of photos for `val`, where the data gives no split."""
    test_share: Share = 0.1
    """The same for `test`."""
    split_seed: NonNegativeInt = 0
    """The seed of that split."""
    by_photo: bool = False
    """Deal photos without sentences into `val` and `test` too."""
    keep_leaks: bool = False
    """Train on a photo even if it has sentences in `val` or `test`, as splits by object do."""
    max_lost_share: Share = 0.05
    """The share of photos that may be missing or corrupt."""

    @property
    def splitting(self) -> Splitting:
        return Splitting(self.split_seed, self.val_share, self.test_share, self.keep_leaks, self.by_photo)


class ExampleGen(Stage[Examples]):
    """Folders or annotation files, to their photos pooled, checked and split, with boxes in pixels and sentences."""

    produces = Examples
    finds_photos = True

    task: str
    paths: tuple[Path, ...]
    settings: DataSettings
    needs: Literal["sentences", "boxes"] = "sentences"
    """What both `train` and `val` must have."""

    def run(self, context: Context, output: Examples) -> None:
        from deixis.data.reading.assembly import Assembly
        from deixis.data.reading.sources import read_data
        from deixis.data.reading.unlabelled import as_photos

        kind: Kind = "captions" if self.task == "caption" else "boxes"
        data = read_data(self.paths, kind, lower_case=self.needs != "boxes", for_detector=self.needs == "boxes")
        dataset = Assembly(data.annotations, self.settings.splitting)
        context.watch(*data.unlabelled)
        accept(dataset, self.settings.max_lost_share, context, output, as_photos(data.unlabelled, dataset.photos))
        if self.task != "caption":
            check_crowding(output.photos(), MAX_BOXES if self.needs == "boxes" else MAX_SPEAKER_BOXES)
        classes = {name: {split: counts[split] for split in SPLITS} for name, counts in dataset.class_counts.items()}
        output.write_summary(**output.summary, classes=classes)
        photos = ", ".join(f"{count['photos']:,} in {split}" for split, count in output.counts.items())
        say(f"  {' and '.join(data.formats)}: {len(dataset.photos):,} photos ({photos})")
        if self.needs == "boxes":
            say(textwrap.indent(str(classes_table(classes)), "  "))
        check_splits(output.counts, self.needs)


class FolderGen(Stage[Examples]):
    """A folder of photos or clips for each word, to `train` photos that each have their `word`."""

    produces = Examples
    finds_photos = True
    folder: Path
    max_lost_share: float

    def run(self, context: Context, output: Examples) -> None:
        from deixis.data.reading.sources import read_word_folders
        from deixis.preprocessing.tokens import tokenize_all

        dataset = read_word_folders(self.folder)
        words = tokenize_all([photo.word for photo in dataset.photos])
        dataset.photos = [
            dataclasses.replace(photo, word=" ".join(word) or photo.word)
            for photo, word in zip(dataset.photos, words, strict=True)
        ]
        accept(dataset, self.max_lost_share, context, output)


def accept(
    dataset: "Dataset | Assembly",
    max_lost_share: float,
    context: Context,
    output: Examples,
    unlabelled: Sequence[Photo] = (),
) -> None:
    """Stores what a reader returned, unless too much of it was lost."""
    context.watch(*dataset.paths_read)
    announce(dataset.problems)
    for note in (*dataset.notes, *dataset.training_notes):
        say(f"  {note}")
    check_losses(len(dataset.photos), dataset.problems, max_lost_share)
    if unlabelled:
        say(f"  unlabelled photos: {len(unlabelled):,} (first: {unlabelled[0].path})")
        say("  The detector labels those itself to learn from them. None is scored, or taken to show nothing.")
    save_examples(output, chain(dataset.photos, unlabelled), dataset.problems)


def write_training_text(examples: Examples, folder: Path) -> Path:
    """The training sentences as a corpus file."""
    path = folder / "sentences.txt"
    with atomically(path) as draft, draft.open("w", encoding="utf-8", errors="replace") as file:
        for photo in examples.photos("train"):
            file.writelines(" ".join(sentence.text.split()) + "\n" for sentence in sentences_of(photo))
    return path


def sentences_of(photo: Photo) -> list[Sentence]:
    return [*photo.captions, *(sentence for region in photo.regions for sentence in region.sentences)]


def save_examples(output: Examples, photos: Iterable[Photo], problems: Sequence[Problem]) -> None:
    counts = count_by_split(())

    def counted(photo: Photo) -> Photo:
        _add_to(counts, photo)
        return photo

    write_dataset(output.path, map(counted, photos), problems)
    output.write_summary(counts=counts, problems=list(map(dataclasses.asdict, problems)))


def count_by_split(photos: Iterable[Photo]) -> dict[str, Any]:
    counts: dict[str, Any] = {split: {"photos": 0, "boxes": 0, "sentences": 0} for split in SPLITS}
    for photo in photos:
        _add_to(counts, photo)
    return counts


def _add_to(counts: dict[str, Any], photo: Photo) -> None:
    if photo.is_unlabelled:
        return
    count = counts[photo.split]
    count["photos"] += 1
    count["boxes"] += len(photo.regions)
    count["sentences"] += sum(sentence.source not in MADE_UP_SOURCES for sentence in sentences_of(photo))


def announce(problems: Sequence[Problem]) -> None:
    first = {problem.kind: problem for problem in reversed(problems)}
    for kind, count in Counter(problem.kind for problem in problems).items():
        say(f"  {kind}: {count} (first: {first[kind].where})")


def check_losses(kept: int, problems: Sequence[Problem], max_lost_share: float) -> None:
    lost = [problem for problem in problems if problem.loses_photo]
    if len(lost) > max_lost_share * (kept + len(lost)):
        raise DeixisError(
            f"{len(lost)} of {kept + len(lost)} photos can't be used; the first is {lost[0].where} "
            f"({lost[0].detail or lost[0].kind}).\n"
            f"Mend them, or allow more than {max_lost_share:.0%} with --set data.max_lost_share=SHARE."
        )


def check_crowding(photos: Iterable[Photo], most: int) -> None:
    """Refuses a photo with more than `most` true boxes, since any that were left out would be learnt as background."""
    if crowded := [(photo.path, len(photo.regions)) for photo in photos if len(photo.regions) > most]:
        (path, count), others = crowded[0], len(crowded) - 1
        raise DeixisError(
            f"{path} has {count:,} boxes, and this recipe takes {most:,} a photo. Cut it into parts, or leave it out."
            + f" The same goes for {others:,} more." * bool(others)
            + f" `deixis train` takes {MAX_BOXES:,}." * (most < MAX_BOXES)
        )


def check_splits(counts: dict[str, Any], needs: str = "sentences") -> None:
    """Refuses data whose `train` or `val` has none of what training `needs`: `sentences` or `boxes`."""
    if needs == "sentences" and counts["train"]["boxes"] and not any(count["sentences"] for count in counts.values()):
        raise DeixisError(
            "The data has boxes but no usable sentence, which this recipe needs. Use `deixis train` on it."
        )
    for split in ("train", "val"):
        if not counts[split][needs]:
            what, photos = ("sentence", "described") if needs == "sentences" else ("box", "boxed")
            raise DeixisError(
                f"The data has no usable {what} in its {split} split. Training needs {photos} photos in "
                "both train and val: add some, name the whole data set, or leave the split out to have one drawn."
            )
