"""Where a pretrained network's files come from."""

from dataclasses import dataclass
from pathlib import Path

from deixis.core.errors import DeixisError
from deixis.core.files import file_digest, local_copy
from deixis.core.storage import absolute

WEIGHTS_FILE = "model.safetensors"
TOKENIZER_FILE = "spiece.model"


@dataclass(frozen=True)
class PretrainedSource:
    name: str
    """A Hugging Face repository, a folder with its files, or its weights file."""
    usual: str
    """The repository whose layout the files must have."""
    part: str
    """The section of a recipe that names it."""

    @property
    def own_weights(self) -> Path | None:
        """None for a repository."""
        path = absolute(self.name)
        return path / WEIGHTS_FILE if path.is_dir() else path if path.exists() else None

    @property
    def licences(self) -> dict[str, str]:
        """For a model card. Both of our usual repositories are under one licence."""
        return {self.name: "Apache-2.0" if self.name == self.usual else "see its source"}

    def identity(self) -> str:
        """What tells these weights from others in a cache."""
        return file_digest(self.fetch()) if self.own_weights else self.name

    def fetch(self, file: str = WEIGHTS_FILE) -> Path:
        """A local file."""
        if weights := self.own_weights:
            return local_copy(weights if file == WEIGHTS_FILE else weights.with_name(file))
        import huggingface_hub

        try:
            # A copy in the cache is used without asking the hub, so that workers start quickly and offline.
            cached = huggingface_hub.try_to_load_from_cache(self.name, file)
            return Path(cached if isinstance(cached, str) else huggingface_hub.hf_hub_download(self.name, file))
        except Exception as error:  # The hub's client, its HTTP library and its transfer tool share no base class.
            raise DeixisError(
                f"The {self.part}'s weights {self.name!r} are not a folder here, and could not be downloaded from "
                f"Hugging Face ({type(error).__name__}).\nCheck the name and the connection, or set the "
                f"{self.part}'s `weights` to a folder that holds the files of {self.usual}."
            ) from error
