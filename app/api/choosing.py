"""Choosing a model for a long job, before it is loaded."""

from pathlib import Path

from deixis.api.defaults import default_model, is_default
from deixis.formats.errors import DeixisError
from deixis.serving.inspection import ModelFacts, inspect_model


def model_with(signature: str, reference: str | Path | None) -> ModelFacts:
    """The model at `reference`, or else the default one, which must have `signature`."""
    task = "caption" if signature == "caption" else "refexp"
    model = inspect_model(default_model(task) if reference is None or is_default(reference) else reference, task)
    if signature not in model.signatures:
        raise DeixisError(
            f"The model at {model.reference} has no signature {signature!r}, "
            f"only {', '.join(model.signatures) or 'none'}. Name a model that has it."
        )
    return model
