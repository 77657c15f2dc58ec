"""Teaching words to trained models, from a support set of photos for each."""

import functools
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from more_itertools import chunked, flatten

from deixis.api.defaults import default_model, is_default, shipped_model
from deixis.api.images import ImageLike, as_folders
from deixis.api.taught_words import Paths, TaughtEntry, folders_of, newest_versions, taught_words
from deixis.core.errors import DeixisError, suggestion
from deixis.core.files import file_digest, fingerprint
from deixis.core.prefetch import map_prefetching
from deixis.core.progress import progress, say
from deixis.core.storage import one_or_many
from deixis.data.dataset import Photo
from deixis.data.language.words import singular_name
from deixis.data.reading.sources import read_word_folders
from deixis.models.encoders.cached import CachedEncoder
from deixis.models.encoders.image_text import PASSES_AT_ONCE
from deixis.models.encoders.settings import ImageTextSettings
from deixis.models.few_shot.fitting import FEWEST_TO_CHECK, WordCheck
from deixis.models.few_shot.known import prompt
from deixis.models.few_shot.support import VIEWS, SupportSet, SupportSets, example_of
from deixis.models.few_shot.table import LONGEST_NAME
from deixis.preprocessing.tokens import tokenize_all
from deixis.serving.export.card import TRAINED_WEIGHTS, encoder_of, read_card
from deixis.serving.export.taught_versions import TaughtModel, can_be_taught, with_served_words
from deixis.serving.runtime.versions import find_saved_model, list_versions

TASKS = ("caption", "refexp")
POOR = 0.7
_LOOSE = "photos given one by one"


@dataclass(frozen=True)
class Taught:
    """One word in one model, with how many `photos` taught it. `precision` and `recall` are from 0 to 1."""

    word: str
    model: str
    """The new version's SavedModel folder."""
    like: str
    """The known noun that it borrows grammar from."""
    photos: int
    precision: float | None
    """To expect where one photo in twenty shows the word."""
    recall: float | None
    """Both from photos that were held back, and None for a word with under five."""
    warnings: tuple[str, ...]


def teach(
    folders: ImageLike | Iterable[ImageLike],
    *,
    out: str | Path,
    word: str | None = None,
    like: str | None = None,
    negatives: ImageLike | Iterable[ImageLike] = (),
    models: Paths = (),
) -> list[Taught]:
    """Publishes a new version of each model under `out`, with a word for each folder. The models stay as they are.

    The arguments are those of `deixis teach`; `negatives` is `--not`. Returns a `Taught` for each model and word.
    With a `word`, photos in any form can stand in for folders.
    """
    out = _folder_of_models(out)
    with as_folders(folders, _LOOSE) as shown, as_folders(negatives, "negatives") as others:
        if word is None and any(Path(str(each)).name == _LOOSE for each in shown):
            raise DeixisError("Photos that are in no folder need a name. Give it with --word.")
        return _teach(shown, out, word, like, others, models)


def _teach(
    folders: Paths, out: Path, word: str | None, like: str | None, negatives: Paths, models: Paths
) -> list[Taught]:
    if not folders_of(folders):
        raise DeixisError("There is nothing to teach. Name a folder of photos.")
    words = _read_words(folders_of(folders), word)
    others = [photo for folder in folders_of(negatives) for photo in _read_photos(folder)]
    shown = {photo.digest: photo for photos in words.values() for photo in photos}
    if both := next((photo for photo in others if photo.digest in shown), None):
        raise DeixisError(f"{both.path}, under --not, is the same file as {shown[both.digest].path}. Remove one.")
    teachable = _teachable_models(models, out)
    like = like if like is None else _as_words(like, "--like")
    if like and not any(like in each.known.words for each in teachable):
        kinds = {kind for each in teachable for kind in each.known.kinds}
        raise DeixisError(f"--like {like!r} is not a word that the model knows. {suggestion(like, kinds)}")

    backbones = {each.backbone for each in teachable}
    supports = {backbone: embed_support_sets(words, others, backbone) for backbone in backbones}
    return [taught for each in teachable for taught in each.learn(supports[each.backbone], like)]


def forget(words: str | Sequence[str], *, out: str | Path, models: Paths = ()) -> list[TaughtEntry]:
    """Publishes under `out` a version without `words`, of each model that was taught any. Returns the words left.

    The models are by default those in `out`. They stay as they are, so `deixis rollback` brings a word back.
    """
    out = _folder_of_models(out)
    versions = newest_versions(models or out)
    known = {each.word for each in taught_words(list(versions.values()))}
    unwanted = set()
    for given in [words] if isinstance(words, str) else words:
        spelt = _as_words(given, "--forget")
        if (word := spelt if spelt in known else singular_name(spelt)) not in known:
            advice = suggestion(spelt, known) if known else "These models have none."
            raise DeixisError(f"{given!r} is not a taught word. {advice}")
        unwanted.add(word)
    affected = {
        name: _TeachableModel(model, out / name)
        for name, model in versions.items()
        if any(each.word in unwanted for each in taught_words(model))
    }
    versions |= {name: model.forget(unwanted) for name, model in affected.items()}
    return taught_words(list(versions.values()))


def _folder_of_models(given: str | Path) -> Path:
    (out,) = folders_of(given)
    if any(path.exists() and not path.is_dir() for path in (out, *out.parents)):
        raise DeixisError(f"{out} is not a folder. Give --out a folder to publish models in.")
    return out


class _TeachableModel:
    """A model to teach. All that it needs is read at once, so that a fault stops the command before any work."""

    def __init__(self, model: Path, base: Path) -> None:
        """`base` is the folder of versions to publish into."""
        if not can_be_taught(model):
            raise DeixisError(
                f"{model} can't be taught. Give --model one made by the recipe caption, refexp or refexp-fast, or by "
                "`deixis train` with its looks. If an earlier release trained it on boxes, run its command again."
            )
        self.backbone = encoder_of(read_card(model))
        # A model from elsewhere takes over the words there. Naming one of its versions means going on from that.
        is_from_elsewhere = model.parent.resolve() != base.resolve()
        self._model = (with_served_words(model, base) if is_from_elsewhere else None) or TaughtModel.read(model)
        self._base, self.known = base, self._model.known

    def learn(self, new: SupportSets, like: str | None) -> list[Taught]:
        if like and like not in self.known.words:
            say(f"The {self._base.name} model doesn't know {like!r}, and borrows from its own nearest word.")
            like = None
        likes = {**self._model.likes, **(dict.fromkeys(new.supports, like) if like else {})}
        model = replace(self._model, examples=self._model.examples | new, likes=likes)
        checks = {word: model.learner.check(word) for word in progress("checking", new.supports, unit="word")}
        for word, check in checks.items():
            if check.nearest:
                say(f"The {self._base.name} model tells {word!r} from its nearest kinds: {', '.join(check.nearest)}.")
        (version, words), counts = model.publish(self._base), model.examples.counts
        return [
            Taught(
                word, str(version), words[word].like, counts[word], each.precision, each.recall, _warnings(word, each)
            )
            for word, each in checks.items()
        ]

    def forget(self, unwanted: Collection[str]) -> Path:
        """The other words are fitted again, so that nothing of the forgotten photos is left in them."""
        return replace(self._model, examples=self._model.examples.without(unwanted)).publish(self._base)[0]


def _warnings(word: str, check: WordCheck) -> tuple[str, ...]:
    warnings = []
    if check.lookalike and check.lookalike != word:
        warnings.append(
            f"The photos of {word!r} can't be told well from those of {check.lookalike!r}, which may get its name. "
            "Add photos of each, with --not for those that it is not."
        )
    if check.precision is None or check.recall is None:
        warnings.append(f"{word!r} is unchecked: that takes {FEWEST_TO_CHECK} photos or more.")
    elif min(check.precision, check.recall) < POOR and not warnings:
        warnings.append(f"{word!r} was learnt poorly. Add photos in which it fills most of the frame.")
    return tuple(warnings)


def _teachable_models(given: Paths, out: Path) -> list[_TeachableModel]:
    if references := one_or_many(given):
        models = newest_versions([each for each in references if not is_default(each)])
        adds_defaults = any(map(is_default, references))
    else:
        models = _named_by_their_owner(out)
        adds_defaults = not models
    for task in (task for task in TASKS if task not in models):
        is_there = bool(list_versions(out / task))
        if adds_defaults or (is_there and not references):
            newest = find_saved_model(out / task, task) if is_there else None
            # A taught default model moves to today's graph, which takes over its words.
            models[task] = newest if newest and not _is_taught_default(newest, task) else default_model(task)
    return [_TeachableModel(model, out / name) for name, model in models.items()]


def _named_by_their_owner(out: Path) -> dict[str, Path]:
    """The newest version of each teachable model in `out` whose name is not a task's."""
    bases = [base for base in sorted(out.iterdir()) if base.name not in TASKS] if out.is_dir() else []
    newest = {base.name: versions[max(versions)] for base in bases if (versions := list_versions(base))}
    return {name: model for name, model in newest.items() if can_be_taught(model)}


def _is_taught_default(model: Path, task: str) -> bool:
    """Teaching changes a card's id, and a new parser its scores, but neither changes the main learnt head."""
    head = TRAINED_WEIGHTS / ("listener.safetensors" if task == "refexp" else "decoder.safetensors")
    return (model / head).is_file() and file_digest(model / head) == file_digest(shipped_model(task) / head)


def _read_words(folders: Sequence[Path], word: str | None) -> dict[str, list[Photo]]:
    """A folder's name is made singular; `word` is taken as it is."""
    photos: dict[str, list[Photo]] = defaultdict(list)
    for folder in folders:
        found = _read_photos(folder)
        if word is None:
            words = {
                name: singular_name(_as_words(name, f"In {folder}, the folder name"))
                for name in {p.word for p in found}
            }
        else:
            words = dict.fromkeys((photo.word for photo in found), _as_words(word, "--word"))
        for photo in found:
            photos[words[photo.word]].append(photo)
    return dict(photos)


def _read_photos(folder: Path) -> list[Photo]:
    dataset = read_word_folders(folder)
    for problem in dataset.problems:
        say(f"Skipped {problem.where}: {problem.detail or problem.kind}")
    if not dataset.photos:
        raise DeixisError(f"No photo or clip in {folder} can be read. Mend them, or name another folder.")
    return dataset.photos


def _as_words(text: str, source: str) -> str:
    """In the spelling of the models' vocabularies."""
    (words,) = tokenize_all([text])
    if not 1 <= len(words) <= LONGEST_NAME:
        raise DeixisError(f"{source} {text!r} must have 1 to {LONGEST_NAME} words of letters or digits. Change it.")
    return " ".join(words)


@functools.lru_cache(maxsize=1)
def _encoder(backbone: ImageTextSettings, _state_of_weights: str | None) -> CachedEncoder:
    """Kept for the next word, since loading its towers takes as long as a few dozen photos."""
    # A rare name is where the text tower's shortcut is least to be trusted, and there are few of them.
    return CachedEncoder(backbone.model_copy(update={"exact_text": True}))


def embed_support_sets(
    words: Mapping[str, Sequence[Photo]], negatives: Sequence[Photo], backbone: ImageTextSettings
) -> SupportSets:
    """Each word's photos, and photos of other things, to a text vector [D] a word and vectors [2, D] a photo."""
    encoder = _encoder(backbone, backbone.own_weights and fingerprint(backbone.own_weights))
    photos = list({photo.digest: photo for group in (*words.values(), negatives) for photo in group}.values())
    vectors = {}
    patches = flatten(map_prefetching(encoder.patches_of, chunked(photos, PASSES_AT_ONCE)))
    for photo, frames in zip(progress("looking", photos, unit="photo"), patches, strict=True):
        if isinstance(frames, DeixisError):
            say(f"Skipped {photo.path}: {frames}")
        else:
            vectors[photo.digest] = example_of(np.stack([encoder.towers.pool(frame, VIEWS) for frame in frames]))

    def digests(group: Sequence[Photo]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(photo.digest for photo in group if photo.digest in vectors))

    if undecoded := [word for word, group in words.items() if not digests(group)]:
        raise DeixisError(
            f"No photo of {undecoded[0]!r} can be decoded, such as {words[undecoded[0]][0].path}. Mend them."
        )
    texts = encoder.embed_texts(list(map(prompt, words)))
    supports = {
        word: SupportSet(text, digests(words[word]), digests(negatives))
        for word, text in zip(words, texts, strict=True)
    }
    return SupportSets(supports, vectors)
