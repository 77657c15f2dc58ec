"""The lens, the listener and the speaker as files, apart or together. Weights are kept in float16."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from deixis.formats.files import read_stored, write_stored
from deixis.models.pragmatic.lens import Lens
from deixis.models.pragmatic.listener import Listener
from deixis.models.pragmatic.mixing import Mixing
from deixis.models.pragmatic.settings import ContextSpeakerSettings, ListenerSettings
from deixis.models.pragmatic.speaker import ContextSpeaker
from deixis.models.taught.known import KnownWords
from deixis.models.taught.words import TaughtWord, read_taught
from deixis.models.token_ids import SPECIAL_TOKENS
from deixis.models.weights import load_weights, save_weights


def save_lens(lens: Lens, folder: Path) -> None:
    KnownWords(list(lens.words), lens.vectors.numpy(), list(lens.kinds)).write(folder)
    save_weights(lens.named_weights(), folder / "lens.safetensors", "float16")


def load_lens(folder: Path, added: KnownWords | None = None) -> Lens:
    """With `added`, the lens also knows those words, after its own."""
    known = KnownWords.read(folder)
    vectors = dict(zip(known.words, known.vectors, strict=True))
    kinds: Sequence[str] = known.kinds
    if added:
        vectors |= {
            word: vector for word, vector in zip(added.words, added.vectors, strict=True) if word not in vectors
        }
        kinds = list(dict.fromkeys([*kinds, *added.kinds]))
    lens = Lens(list(vectors), list(vectors.values()), kinds)
    load_weights(lens.named_weights(), folder / "lens.safetensors")
    return lens


def save_head(head: Listener | ContextSpeaker, folder: Path) -> None:
    write_stored(folder / f"{head.name}.json", {"settings": head.settings.model_dump()})
    save_weights(head.named_weights(), folder / f"{head.name}.safetensors", "float16")


def load_listener(folder: Path, lens: Lens) -> Listener:
    settings = ListenerSettings(**read_stored(folder / "listener.json")["settings"])
    listener = Listener(settings, len(SPECIAL_TOKENS) + len(lens.words))
    load_weights(listener.named_weights(), folder / "listener.safetensors")
    return listener


def load_speaker(folder: Path, lens: Lens) -> ContextSpeaker:
    speaker = ContextSpeaker(ContextSpeakerSettings(**read_stored(folder / "context_speaker.json")["settings"]), lens)
    load_weights(speaker.named_weights(), folder / "context_speaker.safetensors")
    return speaker


def save_mixing(mixing: Mixing, folder: Path) -> None:
    write_stored(folder / "mixing.json", dataclasses.asdict(mixing))


@dataclass(frozen=True)
class Heads:
    lens: Lens
    listener: Listener
    speaker: ContextSpeaker
    mixing: Mixing
    taught: Sequence[TaughtWord] = ()

    @classmethod
    def load(cls, folder: Path) -> "Heads":
        lens, mixing = load_lens(folder), Mixing(**read_stored(folder / "mixing.json"))
        return cls(lens, load_listener(folder, lens), load_speaker(folder, lens), mixing, read_taught(folder))
