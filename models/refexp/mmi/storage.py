"""A trained speaker as a folder, and growing one to know more words."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from deixis.core.files import read_stored, write_stored
from deixis.models.refexp.mmi.settings import LossSettings, SpeakerSettings
from deixis.models.refexp.mmi.speaker import Speaker
from deixis.models.token_ids import SPECIAL_TOKENS
from deixis.models.weights import copy_into_corner, load_weights, save_weights, start_unlikely


@dataclass(frozen=True)
class TrainedSpeaker:
    """A speaker with its words, and the loss and backbone that it was trained with."""

    speaker: Speaker
    words: Sequence[str]
    loss: LossSettings
    backbone: str

    def save(self, folder: Path) -> None:
        description = {
            "speaker": self.speaker.settings.model_dump(),
            "feature_size": self.speaker.feature_size,
            "last_layer_size": self.speaker.last_layer_size,
            "loss": self.loss.model_dump(),
            "backbone": self.backbone,
            "words": list(self.words),
        }
        write_stored(folder / "speaker.json", description)
        save_weights(self.speaker.named_weights(), folder / "speaker.safetensors")

    @classmethod
    def load(cls, folder: Path) -> "TrainedSpeaker":
        stored = read_stored(folder / "speaker.json")
        speaker = Speaker(
            SpeakerSettings(**stored["speaker"]),
            len(SPECIAL_TOKENS) + len(stored["words"]),
            stored["feature_size"],
            stored["last_layer_size"],
        )
        load_weights(speaker.named_weights(), folder / "speaker.safetensors")
        return cls(speaker, stored["words"], LossSettings(**stored["loss"]), stored["backbone"])

    def grown(self, words: Sequence[str], settings: SpeakerSettings) -> Speaker:
        """A copy for `words`, which begin with the known ones."""
        old = self.speaker
        # How inputs are scaled belongs to the weights.
        settings = settings.model_copy(
            update=old.settings.model_dump(include={"photo_gain", "region_gain", "location_gain"})
        )
        new = Speaker(settings, len(SPECIAL_TOKENS) + len(words), old.feature_size, old.last_layer_size)
        start_unlikely(new.next_word, old.next_word)
        copy_into_corner(old.named_weights(), new.named_weights())
        return new
