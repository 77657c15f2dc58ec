"""What this machine's processor offers."""

import functools
import os
from pathlib import Path
from typing import Literal

Precision = Literal["float32", "bfloat16"]


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@functools.cache
def multiplies_bfloat16() -> bool:
    """Whether it has instructions for that, as AMD's have since Zen 4 and Intel's Xeons since Sapphire Rapids."""
    details = Path("/proc/cpuinfo")
    return details.exists() and "avx512_bf16" in details.read_text().split()
