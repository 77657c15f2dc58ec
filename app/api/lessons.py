"""From the user's folders to each word's photos, and from those to SigLIP vectors."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from deixis.beam_jobs.cached_siglip import PASSES_AT_ONCE, CachedSiglip
from deixis.formats.captions import read_word_folders
from deixis.formats.concepts import singular_name
from deixis.formats.dataset import Photo
from deixis.formats.errors import DeixisError
from deixis.formats.progress import progress, say
from deixis.formats.tokens import tokenize_all
from deixis.models.siglip.settings import SiglipSettings
from deixis.models.taught.examples import VIEWS, Examples, Lesson, example_of
from deixis.models.taught.known import prompt

MAX_WORDS_IN_NAME = 5


def read_words(folders: Sequence[Path], word: str | None) -> dict[str, list[Photo]]:
    """A folder's name is made singular; `word` is taken as it is."""
    photos: dict[str, list[Photo]] = defaultdict(list)
    for folder in folders:
        found = read_photos(folder)
        if word is None:
            words = {
                name: singular_name(as_words(name, f"In {folder}, the folder name")) for name in {p.word for p in found}
            }
        else:
            words = dict.fromkeys((photo.word for photo in found), as_words(word, "--word"))
        for photo in found:
            photos[words[photo.word]].append(photo)
    return dict(photos)


def read_photos(folder: Path) -> list[Photo]:
    dataset = read_word_folders(folder)
    for problem in dataset.problems:
        say(f"Skipped {problem.where}: {problem.detail or problem.kind}")
    if not dataset.photos:
        raise DeixisError(f"No photo or clip in {folder} can be read. Mend them, or name another folder.")
    return dataset.photos


def as_words(text: str, source: str) -> str:
    """In the spelling that the models read and write."""
    (words,) = tokenize_all([text])
    if not 1 <= len(words) <= MAX_WORDS_IN_NAME:
        raise DeixisError(
            f"{source} {text!r} must have 1 to {MAX_WORDS_IN_NAME} words of letters or digits. Change it."
        )
    return " ".join(words)


def look_at(words: Mapping[str, Sequence[Photo]], negatives: Sequence[Photo], backbone: SiglipSettings) -> Examples:
    # A rare name is where the text tower's shortcut is least to be trusted, and there are few of them.
    siglip = CachedSiglip(backbone.model_copy(update={"exact_text": True}))
    photos = list({photo.digest: photo for group in (*words.values(), negatives) for photo in group}.values())
    vectors = {}
    with progress("looking", total=len(photos), unit="photo") as bar:
        for start in range(0, len(photos), PASSES_AT_ONCE):
            some = photos[start : start + PASSES_AT_ONCE]
            for photo, frames in zip(some, siglip.patches_of(some), strict=True):
                if isinstance(frames, DeixisError):
                    say(f"Skipped {photo.path}: {frames}")
                else:
                    vectors[photo.digest] = example_of(np.stack([siglip.towers.pool(frame, VIEWS) for frame in frames]))
            bar.update(len(some))

    def digests(group: Sequence[Photo]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(photo.digest for photo in group if photo.digest in vectors))

    if unseen := [word for word, group in words.items() if not digests(group)]:
        raise DeixisError(f"No photo of {unseen[0]!r} can be decoded, such as {words[unseen[0]][0].path}. Mend them.")
    texts = siglip.read(list(map(prompt, words)))
    lessons = {
        word: Lesson(text, digests(words[word]), digests(negatives)) for word, text in zip(words, texts, strict=True)
    }
    return Examples(lessons, vectors)
