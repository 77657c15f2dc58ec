"""Describe, locate and caption particular things in photos.

The names in `__all__` are the public Python interface. Every other module is internal.
"""

import importlib
from typing import TYPE_CHECKING, Any

from deixis.core.errors import DeixisError
from deixis.core.startup import configure_libraries

if TYPE_CHECKING:
    from deixis.api.captioning import Caption, caption
    from deixis.api.describing import Description, describe
    from deixis.api.locating import Location, locate
    from deixis.api.running import RunResult, run
    from deixis.api.taught_words import taught_words
    from deixis.api.teaching import Taught, forget, teach
    from deixis.api.training import train
    from deixis.data.dataset import Box
    from deixis.serving.runtime.client import Client

__version__ = "0.1.0"
__all__ = [
    "Box",
    "Caption",
    "Client",
    "DeixisError",
    "Description",
    "Location",
    "RunResult",
    "Taught",
    "caption",
    "describe",
    "forget",
    "locate",
    "run",
    "taught_words",
    "teach",
    "train",
]

# Imported on first use, so that `deixis --help` loads nothing heavy.
_HOMES = {
    "Box": "data.dataset",
    "Caption": "api.captioning",
    "Client": "serving.runtime.client",
    "Description": "api.describing",
    "Location": "api.locating",
    "RunResult": "api.running",
    "Taught": "api.teaching",
    "caption": "api.captioning",
    "describe": "api.describing",
    "forget": "api.teaching",
    "locate": "api.locating",
    "run": "api.running",
    "taught_words": "api.taught_words",
    "teach": "api.teaching",
    "train": "api.training",
}

configure_libraries()


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'deixis' has no attribute {name!r}")
    return getattr(importlib.import_module(f"deixis.{_HOMES[name]}"), name)
