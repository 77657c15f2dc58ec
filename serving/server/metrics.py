"""Request counts and latencies in Prometheus's text format, under TF Serving's names.

Written out here because Prometheus's own client would rename the counter to end in `_total`.
"""

import math
import threading
from collections import Counter

from deixis.serving.runtime.status import Code

METRICS_PATH = "/monitoring/prometheus/metrics"
_COUNT = ":tensorflow:serving:request_count"
_LATENCY = ":tensorflow:serving:request_latency"
_BOUNDS = (*(10 * 1.8**power for power in range(33)), math.inf)  # Microseconds.


class Metrics:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._counts: Counter[str] = Counter()
        self._latencies: Counter[str] = Counter()

    def record(self, model: str, entrypoint: str, code: Code, seconds: float) -> None:
        """Counts one Predict request, and its latency if it succeeded. `entrypoint` is GRPC or REST."""
        name = model.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n")
        labels = f'model_name="{name}",API="Predict",entrypoint="{entrypoint}"'
        microseconds = round(seconds * 1e6)
        with self._lock:
            self._counts[f'{_COUNT}{{model_name="{name}",status="{code.name}"}}'] += 1
            if code == Code.OK:
                for bound in _BOUNDS:
                    limit = "+Inf" if bound == math.inf else f"{bound:g}"
                    self._latencies[f'{_LATENCY}_bucket{{{labels},le="{limit}"}}'] += microseconds <= bound
                self._latencies[f"{_LATENCY}_sum{{{labels}}}"] += microseconds
                self._latencies[f"{_LATENCY}_count{{{labels}}}"] += 1

    def page(self) -> str:
        with self._lock:
            lines = [
                f"# TYPE {_COUNT} counter",
                *(f"{series} {value}" for series, value in self._counts.items()),
                f"# TYPE {_LATENCY} histogram",
                *(f"{series} {value}" for series, value in self._latencies.items()),
            ]
        return "\n".join(lines) + "\n"
