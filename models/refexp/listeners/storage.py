"""The whitening, the listener and the speaker as files. Weights are kept in float16."""

from collections.abc import Sequence
from pathlib import Path

from deixis.core.files import read_stored, write_stored
from deixis.models.few_shot.known import KnownWords
from deixis.models.refexp.listeners.listener import Listener
from deixis.models.refexp.listeners.settings import WHITENING_FILE, ContextSpeakerSettings, ListenerSettings
from deixis.models.refexp.listeners.speaker import ContextSpeaker
from deixis.models.refexp.listeners.whitening import Whitening
from deixis.models.token_ids import SPECIAL_TOKENS
from deixis.models.weights import load_weights, save_weights


def save_whitening(whitening: Whitening, folder: Path) -> None:
    """Writes its known words and its weights."""
    KnownWords(list(whitening.words), whitening.vectors.numpy(), list(whitening.kinds)).write(folder)
    save_weights(whitening.named_weights(), folder / WHITENING_FILE, "float16")


def load_whitening(folder: Path, added: KnownWords | None = None) -> Whitening:
    """What `save_whitening` wrote. With `added`, it also knows those words, after its own."""
    known = KnownWords.read(folder)
    vectors = dict(zip(known.words, known.vectors, strict=True))
    kinds: Sequence[str] = known.kinds
    if added:
        vectors |= {
            word: vector for word, vector in zip(added.words, added.vectors, strict=True) if word not in vectors
        }
        kinds = list(dict.fromkeys([*kinds, *added.kinds]))
    whitening = Whitening(list(vectors), list(vectors.values()), kinds)
    load_weights(whitening.named_weights(), folder / WHITENING_FILE)
    return whitening


def save_head(head: Listener | ContextSpeaker, folder: Path) -> None:
    """Writes its settings and weights, in files named after it."""
    write_stored(folder / f"{head.name}.json", {"settings": head.settings.model_dump()})
    save_weights(head.named_weights(), folder / f"{head.name}.safetensors", "float16")


def load_listener(folder: Path, whitening: Whitening) -> Listener:
    """The listeners that `save_head` wrote, for the words of `whitening`."""
    settings = ListenerSettings(**read_stored(folder / "listener.json")["settings"])
    listener = Listener(settings, len(SPECIAL_TOKENS) + len(whitening.words))
    load_weights(listener.named_weights(), folder / "listener.safetensors")
    return listener


def load_speaker(folder: Path, whitening: Whitening) -> ContextSpeaker:
    """The speaker that `save_head` wrote, for the words of `whitening`."""
    speaker = ContextSpeaker(
        ContextSpeakerSettings(**read_stored(folder / "context_speaker.json")["settings"]), whitening
    )
    load_weights(speaker.named_weights(), folder / "context_speaker.safetensors")
    return speaker
