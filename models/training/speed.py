"""How fast this machine is, to tell a user how long a run will take."""

import statistics
import time
import timeit
from typing import NamedTuple

import tensorflow as tf

_SIDE = 1_024
_SHARE_OF_PEAK = 0.6
"""What a whole network reaches of the rate of one large product."""
_USUAL_SERIAL_SECONDS = 0.0124


class Speed(NamedTuple):
    """This machine's rate of arithmetic, and how slowly it does work that has one thread."""

    gflops: float
    """`gflops_a_second`."""
    slowness: float
    """How long one core takes for work that isn't arithmetic, where 1 is a core of an AMD EPYC (Zen 5)."""

    @classmethod
    def measure(cls) -> "Speed":
        seconds = timeit.repeat(lambda: sorted({str(number): number for number in range(20_000)}), number=5, repeat=15)
        return cls(gflops_a_second(), statistics.median(seconds) / _USUAL_SERIAL_SECONDS)


def gflops_a_second() -> float:
    """The rate to expect of a network on the default device, when idle. Measuring it takes about a second."""
    square = tf.random.stateless_normal([_SIDE, _SIDE], [0, 0])
    seconds = []
    for _ in range(20):
        started = time.perf_counter()
        (square @ square)[0, 0].numpy()
        seconds.append(time.perf_counter() - started)
    return _SHARE_OF_PEAK * 2 * _SIDE**3 / 1e9 / statistics.median(seconds)


def about(seconds: float) -> str:
    """Such as `about 7 minutes`."""
    minutes = max(round(seconds / 60), 1)
    return f"about {minutes / 60:.1f} hours" if minutes > 120 else f"about {minutes} minute{'s' * (minutes > 1)}"
