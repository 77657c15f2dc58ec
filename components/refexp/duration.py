"""How long a run of the user's classes takes. Each part's `Cost` is from timed runs."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from deixis.models.detectors.dense.planning import Plan
from deixis.models.detectors.dense.settings import MOST_HELD_OUT_CROPS, MOST_TRAIN_CROPS, TRIAL_CROPS

if TYPE_CHECKING:
    from deixis.models.training.speed import Speed

MOST_COMPARED = 40
"""Photos of `val` that both detectors are tried on."""
FIRST_COMPARED = 10
"""The stock detector gets the others only if it is near the trained one on these."""
ASKED_PHOTOS, ASKED_IN_A_HURRY = 20, 5
"""Of a split, for scoring descriptions and made phrases, each of which takes far longer than scoring a box."""
_MOST_CROPS_A_SCORED_PHOTO = 32
"""Half for its true boxes, and half for its detections."""


class Cost(NamedTuple):
    """The work that one part of a run takes."""

    gflops: float = 0
    """Arithmetic, which more cores or a GPU shorten."""
    serial: float = 0
    """Seconds of work such as tracing and optimising graphs, which they don't."""


_START_TO_PUBLISHED, _LOOKS = Cost(1_000, 90), Cost(2_000, 60)
_ROUND, _STEP, _CELL_OF_A_STEP = Cost(4_000, 35), Cost(0, 0.025), Cost(0.0043)
_SCORED_PHOTO, _ASKED_PHOTO, _STOCK_PHOTO, _CROP = Cost(15, 0.1), Cost(0, 0.8), Cost(100), Cost(35)
_LISTENERS, _LISTENERS_A_PHOTO, _LISTENERS_A_SCORED_PHOTO = Cost(20_000), Cost(70), Cost(100)


@dataclass(frozen=True)
class Workload:
    """All but the detector's plan that a run's length depends on."""

    counts: dict[str, dict[str, int]]
    """Photos and boxes, by split."""
    classes: int
    with_listeners: bool
    with_looks: bool
    with_stock: bool
    asked_photos: int
    speed: "Speed"

    def seconds(self, plan: Plan, has_trials: bool) -> float:
        """With nothing cached, on an idle machine."""
        scored = self._held_out("photos")
        cells = plan.steps * plan.training.batch_size * plan.crop**2
        return self._seconds(
            (1, _START_TO_PUBLISHED),
            (self.with_looks, _LOOKS),
            (1, Cost(plan.feature_gflops)),
            (len(plan.rounds), _ROUND),
            (plan.steps, _STEP),
            (cells, _CELL_OF_A_STEP),
            (scored, _SCORED_PHOTO),
            (scored if self.with_listeners else min(scored, 2 * self.asked_photos), _ASKED_PHOTO),
            (has_trials * self.with_stock * min(self.counts["val"]["photos"], FIRST_COMPARED), _STOCK_PHOTO),
            (has_trials * self._may_look_closer * TRIAL_CROPS, _CROP),
            (self.with_listeners, _LISTENERS),
            (self.with_listeners * (self.counts["train"]["photos"] + scored), _LISTENERS_A_PHOTO),
            (self.with_listeners * scored, _LISTENERS_A_SCORED_PHOTO),
        )

    @property
    def closer_look_seconds(self) -> float:
        """What a closer look at crops adds, if its trial goes well."""
        crops = min(self.counts["train"]["boxes"], MOST_TRAIN_CROPS) + min(
            self.counts["val"]["boxes"], MOST_HELD_OUT_CROPS
        )
        crops += min(2 * self._held_out("boxes"), _MOST_CROPS_A_SCORED_PHOTO * self._held_out("photos"))
        return self._seconds((self._may_look_closer * crops, _CROP))

    @property
    def _may_look_closer(self) -> bool:
        return self.with_looks and self.classes > 1

    def _held_out(self, what: str) -> int:
        return self.counts["val"][what] + self.counts["test"][what]

    def _seconds(self, *parts: tuple[float, Cost]) -> float:
        return sum(
            times * (cost.gflops / self.speed.gflops + cost.serial * self.speed.slowness) for times, cost in parts
        )
