"""Teaching words to trained models."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from deixis.api.defaults import default_model
from deixis.api.lessons import as_words, look_at, read_photos, read_words
from deixis.formats.concepts import article_of, plural_of
from deixis.formats.copies import local_copy
from deixis.formats.errors import DeixisError, suggestion
from deixis.formats.progress import progress, say
from deixis.formats.storage import absolute, one_or_many
from deixis.models.siglip.settings import SiglipSettings
from deixis.models.taught.background import Mixture
from deixis.models.taught.examples import Examples
from deixis.models.taught.known import KnownWords
from deixis.models.taught.learning import FEWEST_TO_CHECK, Check, Learner
from deixis.models.taught.words import TaughtWord, read_taught
from deixis.serving.card import TRAINED_WEIGHTS, read_card
from deixis.serving.folders import find_models, find_saved_model
from deixis.serving.predictor import is_remote
from deixis.serving.taught_versions import can_be_taught, publish_taught
from deixis.serving.versions import is_saved_model, list_versions

Paths = str | Path | Sequence[str | Path]
TASKS = ("caption", "refexp")
POOR = 0.7


@dataclass(frozen=True)
class Taught:
    """One word in one model."""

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
    folders: Paths,
    *,
    out: str | Path,
    word: str | None = None,
    like: str | None = None,
    negatives: Paths = (),
    models: Paths = (),
) -> list[Taught]:
    """Publishes a new version of each model under `out`, with a word for each folder. The models stay as they are.

    The arguments are those of `deixis teach`; `negatives` is `--not`.
    """
    out = _paths(out)[0]
    if any(path.exists() and not path.is_dir() for path in (out, *out.parents)):
        raise DeixisError(f"{out} is not a folder. Give --out a folder to publish models in.")
    if not _paths(folders):
        raise DeixisError("There is nothing to teach. Name a folder of photos.")
    words = read_words(_paths(folders), word)
    others = [photo for folder in _paths(negatives) for photo in read_photos(folder)]
    shown = {photo.digest: photo for photos in words.values() for photo in photos}
    if both := next((photo for photo in others if photo.digest in shown), None):
        raise DeixisError(f"{both.path}, under --not, is the same file as {shown[both.digest].path}. Remove one.")
    pupils = _pupils(_paths(models), out)
    like = like if like is None else as_words(like, "--like")
    if like and not any(like in pupil.known.words for pupil in pupils):
        kinds = {kind for pupil in pupils for kind in pupil.known.kinds}
        raise DeixisError(f"--like {like!r} is not a word that the model knows. {suggestion(like, kinds)}")

    seen = {backbone: look_at(words, others, backbone) for backbone in {pupil.backbone for pupil in pupils}}
    return [taught for pupil in pupils for taught in pupil.learn(seen[pupil.backbone], like, out)]


class _Pupil:
    """A model to teach. All that it needs is read at once, so that a fault stops the command before any work."""

    def __init__(self, name: str, model: Path) -> None:
        if not can_be_taught(model):
            raise DeixisError(
                f"{model} can't be taught. Give --model one made by the recipe caption, refexp or refexp-fast."
            )
        model = local_copy(model)
        trained, card = model / TRAINED_WEIGHTS, read_card(model)
        self._name, self._model = name, model
        self.backbone = SiglipSettings(**card["recipe"]["backbone"])
        self.known, self._background = KnownWords.read(trained), Mixture.read(trained)
        self._earlier = {each.word: each for each in read_taught(trained)}
        self._examples = Examples.read(trained) if self._earlier else Examples()

    def learn(self, new: Examples, like: str | None, out: Path) -> list[Taught]:
        """Earlier words are fitted again, since the new photos are examples of what they are not."""
        examples = self._examples | new
        learner = Learner(examples, self._background, self.known)
        if like and like not in self.known.words:
            say(f"The {self._name} model doesn't know {like!r}, and borrows from its own nearest word.")
            like = None
        words = {}
        for word in progress("learning", examples.lessons, unit="word"):
            source = (word in new.lessons and like) or (word in self._earlier and self._earlier[word].like)
            words[word] = TaughtWord(
                word, plural_of(word), article_of(word), source or learner.like(word), learner.weights(word)
            )
        checks = {word: learner.check(word) for word in progress("checking", new.lessons, unit="word")}
        counts = {word: len(lesson.shown) for word, lesson in examples.lessons.items()}
        facts = [{"word": word, "like": each.like, "photos": counts[word]} for word, each in words.items()]
        version = publish_taught(self._model, out / self._name, list(words.values()), examples, facts)
        return [
            Taught(
                word,
                str(version),
                words[word].like,
                counts[word],
                check.precision,
                check.recall,
                _warnings(word, check),
            )
            for word, check in checks.items()
        ]


def _warnings(word: str, check: Check) -> tuple[str, ...]:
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


def _pupils(references: Sequence[Path], out: Path) -> list[_Pupil]:
    if not references:
        # Starting afresh from the defaults would make the newest version forget what the one before was taught.
        return [
            _Pupil(task, find_saved_model(out / task, task) if list_versions(out / task) else default_model(task))
            for task in TASKS
        ]
    models: dict[str, Path] = {}
    for reference in references:
        if is_saved_model(reference):
            name = reference.parent.name if reference.name.isdigit() else read_card(reference).get("task", "")
            found = {name: reference}
        else:
            found = {name: find_saved_model(base, name) for name, base in find_models(reference).items()}
        for name, model in found.items():
            if models.setdefault(name, model) != model:
                raise DeixisError(f"{models[name]} and {model} would both be {out / name}. Teach them one at a time.")
    return [_Pupil(name, model) for name, model in models.items()]


def _paths(given: Paths) -> list[Path]:
    paths = one_or_many(given)
    if remote := next((path for path in paths if is_remote(path)), None):
        raise DeixisError(f"{remote} is a server. Teaching needs the model's folder.")
    return list(map(absolute, paths))
