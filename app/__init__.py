"""Describe, locate and caption particular things in photos.

The names in `__all__` are the public Python interface. Every other module is internal.
"""

import importlib
from typing import TYPE_CHECKING, Any

from deixis.core.errors import DeixisError
from deixis.core.startup import configure_libraries

if TYPE_CHECKING:
    from deixis.api.auditing import Audit, audit
    from deixis.api.captioning import Caption, caption
    from deixis.api.converting import convert
    from deixis.api.describing import Description, describe
    from deixis.api.detecting import Detection, detect
    from deixis.api.evaluating import evaluate
    from deixis.api.exporting import export
    from deixis.api.labelling import Labelling, label
    from deixis.api.locating import Location, locate
    from deixis.api.results import Answers
    from deixis.api.running import RunResult, run
    from deixis.api.scoring import Evaluation
    from deixis.api.survey import Survey
    from deixis.api.taught_words import taught_words
    from deixis.api.teaching import Taught, forget, teach
    from deixis.api.training import train
    from deixis.data.dataset import Box
    from deixis.serving.runtime.client import Client

__version__ = "0.3.0"
__all__ = [
    "Answers",
    "Audit",
    "Box",
    "Caption",
    "Client",
    "DeixisError",
    "Description",
    "Detection",
    "Evaluation",
    "Labelling",
    "Location",
    "RunResult",
    "Survey",
    "Taught",
    "audit",
    "caption",
    "convert",
    "describe",
    "detect",
    "evaluate",
    "export",
    "forget",
    "label",
    "locate",
    "run",
    "taught_words",
    "teach",
    "train",
]

# Imported on first use, so that `deixis --help` loads nothing heavy.
_HOMES = {
    "Answers": "api.results",
    "Audit": "api.auditing",
    "Box": "data.dataset",
    "Caption": "api.captioning",
    "Client": "serving.runtime.client",
    "Description": "api.describing",
    "Detection": "api.detecting",
    "Evaluation": "api.scoring",
    "Labelling": "api.labelling",
    "Location": "api.locating",
    "RunResult": "api.running",
    "Survey": "api.survey",
    "Taught": "api.teaching",
    "audit": "api.auditing",
    "caption": "api.captioning",
    "convert": "api.converting",
    "describe": "api.describing",
    "detect": "api.detecting",
    "evaluate": "api.evaluating",
    "export": "api.exporting",
    "forget": "api.teaching",
    "label": "api.labelling",
    "locate": "api.locating",
    "run": "api.running",
    "taught_words": "api.taught_words",
    "teach": "api.teaching",
    "train": "api.training",
}

configure_libraries()

if not TYPE_CHECKING:  # A type checker would take it to mean that every name exists.

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'deixis' has no attribute {name!r}")
        return getattr(importlib.import_module(f"deixis.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
