"""Loads the built-in server over loopback, and fails if a target is missed. It needs an otherwise idle machine."""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks.serving import crowd, latency, overload, soak
from benchmarks.serving.models import demo_model, tiny_model
from deixis.core.progress import say
from deixis.core.startup import silence_libraries
from deixis.evaluation.tables import Table
from deixis.serving.runtime.versions import find_saved_model

PARTS = ("latency", "overload", "crowd", "soak")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.serving", description=__doc__)
    parser.add_argument("--only", choices=PARTS, nargs="+", default=PARTS)
    parser.add_argument("--model", type=Path, help="a refexp run's folder or SavedModel, in place of those made here")
    parser.add_argument("--work", type=Path, help="a folder in which to keep the models made here")
    parser.add_argument("--requests", type=int, default=20_000, help="the fewest in the soak")
    options = parser.parse_args()
    silence_libraries()
    lines = []
    with tempfile.TemporaryDirectory() as scratch:
        work, given = options.work or Path(scratch), options.model and find_saved_model(options.model, "refexp")
        parts = {
            "latency": lambda: latency.lines(given or demo_model(work)),
            "overload": lambda: overload.lines(given or demo_model(work)),
            "crowd": lambda: crowd.lines(given or demo_model(work)),
            "soak": lambda: soak.lines(given or tiny_model(work), options.requests),
        }
        for name in options.only:
            for line in parts[name]():
                say(f"{line.tried}: {line.measured}")
                lines.append(line)
    rows = [[*line[:-1], "yes" if line.is_met else "**no**"] for line in lines]
    print(Table("Serving", ["tried", "measured", "target", "met"], rows))
    return not all(line.is_met for line in lines)


if __name__ == "__main__":
    sys.exit(main())
