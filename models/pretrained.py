"""Where a pretrained network's files come from, and how a recipe names one."""

import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from pydantic import model_validator

from deixis.core.errors import DeixisError, suggestion
from deixis.core.files import file_digest, local_copy
from deixis.core.settings import Settings
from deixis.core.storage import absolute
from deixis.models.download_faults import hub_fault

WEIGHTS_FILE = "model.safetensors"
REVISIONS = {
    "facebook/detr-resnet-50": "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
    "facebook/dinov2-base": "f9e44c814b77203eaa57a6bdbbd535f21ede1415",
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "facebook/sam-vit-base": "70c1a07f894ebb5b307fd9eaaee97b9dfc16068f",
    "google/owlvit-base-patch32": "cbc355fb364588351c5d51c7f74465e8e7ec6f72",
    "google/siglip-base-patch16-224": "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
    "sentence-transformers/all-MiniLM-L6-v2": "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    "timm/resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "timm/resnet50.a1_in1k": "767268603ca0cb0bfe326fa87277f19c419566ef",
    "timm/vgg16.tv_in1k": "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f",
}
"""The commit of each built-in repository. Heads and cached features know it by name alone, so never move one."""


@dataclass(frozen=True)
class PretrainedSource:
    """A repository on Hugging Face, or a folder with the user's own weights."""

    name: str
    """A Hugging Face repository, perhaps with `@revision`, a folder with its files, or its weights file."""
    usual: str
    """The repository whose layout the files must have. Empty where one's own weights are a Keras file instead."""
    part: str
    """The section of a recipe that names it."""
    is_fixed: bool = False
    """No recipe can name other weights."""

    @property
    def own_weights(self) -> Path | None:
        """None for a repository."""
        path = absolute(self.name)
        return path / WEIGHTS_FILE if path.is_dir() else path if path.exists() else None

    def identity(self) -> str:
        """What tells these weights from others in a cache."""
        return file_digest(self.fetch()) if self.own_weights else self.name

    def fetch(self, file: str = WEIGHTS_FILE) -> Path:
        """A local file."""
        if weights := self.own_weights:
            return local_copy(weights if file == WEIGHTS_FILE else weights.with_name(file))
        import huggingface_hub

        repository, _, asked = self.name.partition("@")
        revision = asked or REVISIONS.get(repository)
        try:
            # A copy in the cache is used without asking the hub, so that workers start quickly and offline.
            if isinstance(cached := huggingface_hub.try_to_load_from_cache(repository, file, revision=revision), str):
                return Path(cached)
            return Path(huggingface_hub.hf_hub_download(repository, file, revision=revision))
        except Exception as error:  # The hub's client, its HTTP library and its transfer tool share no base class.
            own = f"a folder that holds the files of {self.usual}" if self.usual else "a Keras weights file"
            if self.is_fixed:
                raise DeixisError(
                    f"The {self.part}'s weights {self.name!r} could not be downloaded from Hugging Face.\n"
                    f"{hub_fault(error)}\nOr run `python -m deixis.models.downloads` on a machine that can reach it, "
                    "and copy its Hugging Face cache here."
                ) from error
            raise DeixisError(
                f"The {self.part}'s weights {self.name!r} are not a folder here, and could not be downloaded from "
                f"Hugging Face.\n{hub_fault(error)}\nOr set the {self.part}'s `weights` to {own}."
            ) from error


class Network(NamedTuple):
    """A row in the table of encoders or of detectors."""

    implementation: str
    """`module:Class`, as text, so that reading a recipe loads no TensorFlow."""
    weights: str
    """Its usual Hugging Face repository, which has a line in `REVISIONS`."""
    licence: str
    other_files: tuple[str, ...] = ()
    """What it needs beside the weights, such as a tokenizer."""
    larger: tuple[str, ...] = ()
    """Repositories of its larger sizes, under the same licence."""


class PretrainedSettings(Settings):
    """The recipe keys that choose a row of `table`, and its weights."""

    table: ClassVar[Mapping[str, Network]]
    part: ClassVar[str]
    """The section of a recipe that holds these keys."""

    name: str = ""
    """The network."""
    weights: str = ""
    """A Hugging Face repository, or a folder that holds its files.

    The built-in repositories are pinned to a commit; pin another as `NAME@REVISION`.
    """

    @model_validator(mode="before")
    @classmethod
    def _with_defaults(cls, keys: Any) -> Any:
        if not isinstance(keys, dict):
            return keys
        if (name := str(keys.get("name", next(iter(cls.table))))) not in cls.table:
            raise ValueError(f"there is none named {name!r}. {suggestion(name, cls.table)}".rstrip("."))
        return {"name": name, "weights": cls.table[name].weights} | keys

    @property
    def network(self) -> Network:
        return self.table[self.name]

    @property
    def origin(self) -> PretrainedSource:
        return PretrainedSource(self.weights, self.network.weights, self.part)

    @property
    def own_weights(self) -> Path | None:
        return self.origin.own_weights

    @property
    def licences(self) -> dict[str, str]:
        """By weights, for a model card."""
        is_built_in = self.weights in (self.network.weights, *self.network.larger)
        return {self.weights: self.network.licence if is_built_in else "see its source"}

    def build(self, *arguments: Any) -> Any:
        """The row's class, given these settings and `arguments`."""
        return pkgutil.resolve_name(self.network.implementation)(self, *arguments)
