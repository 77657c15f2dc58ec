"""All that a model of referring expressions has learnt. Models differ only in which of these parts they have."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from deixis.data.language.class_names import UNNAMED, ClassName, class_names, names_with
from deixis.models.detectors.dense.choice import CHOICE_FILE, Choice
from deixis.models.few_shot.table import TaughtTable
from deixis.models.few_shot.words import read_taught
from deixis.models.lexicon import Lexicon
from deixis.models.refexp.grounding.parts import Part, read_parts
from deixis.models.refexp.grounding.weights import Weights
from deixis.models.refexp.listeners.inference import Listeners
from deixis.models.refexp.listeners.settings import LISTENER_FILES, WHITENING_FILE
from deixis.models.refexp.listeners.storage import (
    load_listener,
    load_speaker,
    load_whitening,
)
from deixis.models.refexp.listeners.whitening import Whitening


@dataclass(frozen=True)
class EncoderHeads:
    """What a model needs to make use of SigLIP: for looks, nouns that are no class, and taught words."""

    whitening: Whitening
    vocabulary: Lexicon
    """The words whose text vectors the whitening holds."""
    weights: Weights
    taught: TaughtTable
    listeners: Listeners | None
    """Only a model that learnt from sentences has them."""

    @classmethod
    def load(cls, folder: Path) -> "EncoderHeads":
        whitening = load_whitening(folder)
        vocabulary, listeners = Lexicon(whitening.words), None
        if (folder / LISTENER_FILES[0]).exists():
            listeners = Listeners(load_listener(folder, whitening), load_speaker(folder, whitening), vocabulary)
        return cls(whitening, vocabulary, Weights.read(folder), TaughtTable(read_taught(folder)), listeners)


@dataclass(frozen=True)
class GroundingModel:
    """A model's classes, their parts, and its heads on the image-text encoder, if it has one."""

    classes: Sequence[ClassName]
    """The detector's, in its order. After a stock detector's come any that only the probe knows."""
    detector_classes: int
    is_trained: bool = True
    """Whether the detector was trained on the user's classes. Its chances are then calibrated."""
    parts: Sequence[Part] = ()
    heads: EncoderHeads | None = None

    @classmethod
    def load(cls, folder: Path, stock_classes: Sequence[str] = ()) -> "GroundingModel":
        """`stock_classes` are those of its detector, unless the folder has a trained one."""
        heads = EncoderHeads.load(folder) if (folder / WHITENING_FILE).exists() else None
        if (folder / CHOICE_FILE).exists():
            names = Choice.read(folder).names
            return cls(names, len(names), True, read_parts(folder), heads)
        classes = names_with(class_names(stock_classes), heads.weights.probed if heads else ())
        return cls(classes or class_names([UNNAMED]), len(stock_classes), False, (), heads)

    @property
    def listeners(self) -> Listeners | None:
        return self.heads.listeners if self.heads else None

    @property
    def trusts_detector(self) -> bool:
        """Whether a phrase of classes, colours and places is answered without the listeners."""
        return self.is_trained and (self.heads is None or self.heads.weights.trusts_detector)
