"""Finding every object in a photo."""

from pathlib import Path

from deixis.api.asking import ask_about
from deixis.core.storage import location
from deixis.data.dataset import Detection
from deixis.serving.runtime.queries import detected_boxes, detections_in, naming


def detect(
    image: str | Path, *, model: str | Path | None = None, min_confidence: float | None = None
) -> list[Detection]:
    """A photo's objects, best first: each a box (x, y, width, height in pixels), its class, and a confidence up to 1.

    By default, those that the model is confident of. `min_confidence` also reaches the weaker ones that it ranks.
    """
    path = location(image)
    queries, _ = ask_about(path, None, model)
    with naming(path):
        outputs = queries.detect()
    found = list(detections_in(outputs))
    if min_confidence is None:
        return found[: len(detected_boxes(outputs))]
    return [each for each in found if each.confidence >= min_confidence]
