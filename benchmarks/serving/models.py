"""The models that are served, trained on the demo's drawn scenes."""

from pathlib import Path
from typing import Any

import deixis
from deixis.commands.demo import RECIPES
from deixis.demo.datasets import write_refexp_data
from tests.models.tiny_siglip import tiny_siglip

TRAINING = {"epochs": 1, "steps_per_epoch": 60, "batch_size": 16, "learning_rate": 0.02}
TINY = {
    "detector": None,
    "listener": {"members": 2, "width": 16, "rounds": 1},
    "speaker": {"width": 16},
    "choice": {"beam_width": 2},
    "listener_training": TRAINING,
    "speaker_training": TRAINING,
}


def demo_model(work: Path) -> Path:
    """The demo's recipe, in which each box costs a pass of ResNet-18."""
    return _trained(RECIPES / "refexp.yaml", work, "demo", {})


def tiny_model(work: Path) -> Path:
    """`refexp-fast` on a tiny random SigLIP, so that thousands of requests take minutes and not hours."""
    weights = work / "siglip" if (work / "siglip").is_dir() else tiny_siglip(work / "siglip")
    return _trained("refexp-fast", work, "tiny", TINY | {"backbone.weights": str(weights)})


def _trained(recipe: str | Path, work: Path, name: str, settings: dict[str, Any]) -> Path:
    write_refexp_data(work / "data", {"train": 20, "val": 4, "test": 4})
    result = deixis.run(recipe, data=work / "data", out=work / name, settings=settings)
    assert result.model, result.refusals
    return Path(result.model)
