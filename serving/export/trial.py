"""Loads a SavedModel and runs its warm-up requests. Run as a module, it prints what went wrong as JSON."""

import json
import sys
from contextlib import closing
from pathlib import Path

from deixis.core.errors import DeixisError
from deixis.serving.runtime.session import DEFAULT_SIGNATURE, Session
from deixis.serving.runtime.warmup import read_warmup


def try_model(model: Path, quick_start: bool = False) -> list[str]:
    """The reasons that a SavedModel's folder fails to load or to warm up, each a sentence."""
    try:
        requests = read_warmup(model)
        session = Session(model, quick_start)
    except DeixisError as error:
        return [str(error)]
    with closing(session):
        signatures = session.signatures()
        if not signatures:
            return ["The model has no signature."]
        reasons = []
        for name, inputs in requests:
            try:
                session.predict(name, inputs)
            except DeixisError as error:
                reasons.append(f"The signature {name!r} fails its warm-up request: {error}")
        # `serving_default` repeats another signature, whose requests will do for it.
        warmed = {name: inputs for name, inputs in requests if name in signatures}
        twin = next((name for name in warmed if signatures[name] == signatures.get(DEFAULT_SIGNATURE)), None)
        for name in signatures.keys() - warmed.keys():
            if name != DEFAULT_SIGNATURE or twin is None:
                reasons.append(f"The signature {name!r} has no warm-up request.")
            elif not reasons:
                try:
                    session.predict(name, warmed[twin])
                except DeixisError as error:
                    reasons.append(f"The signature {name!r} fails the warm-up request of {twin!r}: {error}")
        return sorted(set(reasons))


if __name__ == "__main__":
    print(json.dumps(try_model(Path(sys.argv[1]), quick_start="quick" in sys.argv[2:])))
