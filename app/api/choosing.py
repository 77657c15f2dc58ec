"""Choosing a model for a long job, before it is loaded."""

from pathlib import Path

from deixis.api.defaults import default_model, is_default
from deixis.serving.inspection import ModelFacts, inspect_model
from deixis.serving.predictor import require_signature


def model_with(signature: str, reference: str | Path | None) -> ModelFacts:
    """The model at `reference`, or else the default one, which must have `signature`."""
    task = "caption" if signature == "caption" else "refexp"
    model = inspect_model(default_model(task) if reference is None or is_default(reference) else reference, task)
    require_signature(signature, model.signatures, model.reference)
    return model
