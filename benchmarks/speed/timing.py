"""Timing work beside its baseline, and a line of the result."""

import statistics
import time
from collections.abc import Callable
from typing import NamedTuple


class Line(NamedTuple):
    work: str
    ours: str
    baseline: str
    measured: str
    target: str
    is_met: bool


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def medians(*works: Callable[[], object], rounds: int) -> list[float]:
    """After one unmeasured round. The works take turns, so that drift in the machine's speed hits all alike."""
    timed = [[seconds(work) for work in works] for _ in range(1 + rounds)][1:]
    return [statistics.median(each) for each in zip(*timed, strict=True)]


def faster(work: str, ours: float, baseline: float, times: float) -> Line:
    """From seconds each."""
    ratio = baseline / ours
    return Line(work, f"{ours:.3g} s", f"{baseline:.3g} s", f"{ratio:.2f} times", f"{times:g} times", ratio >= times)


def within(work: str, ours: float, baseline: float, share: float) -> Line:
    """From seconds each."""
    ratio = ours / baseline
    return Line(work, f"{ours:.3g} s", f"{baseline:.3g} s", f"{ratio:.2f} of the time", f"{share:.2g}", ratio <= share)


def under(work: str, measured: float, bound: float, unit: str) -> Line:
    return Line(work, "", "", f"{measured:.3g} {unit}", f"under {bound:g} {unit}", measured < bound)
