"""What the estimators take and give."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from libero_rig.errors import InputError, require_name
from libero_rig.outcomes import UNDECIDED

ALPHA = 0.05
INTERVALS = ("wilson", "percentile")
BLOCKS = ("task", "policy-suite")
# The last two dimensions of a `TaskRates`.
OVER_TASKS = (-2, -1)

# The least and the most that a figure could be, however its undecided episodes would have ended.
Bounds = tuple[Any, Any]


class UnsupportedError(InputError):
    """The data can't support an analysis. The message says why."""


@dataclass(frozen=True)
class Method:
    """How a report estimates and tests.

    Args:
        interval: "wilson", or the paper's "percentile", which covers less often.
        blocks: What the tests shuffle within: "task", or the paper's "policy-suite".
        seed: Seeds the resampling and the shuffles.

    Example:
        libero_rig.Report.of("runs/mine", method=libero_rig.Method(interval="percentile"))
    """

    interval: str = "wilson"
    blocks: str = "task"
    seed: int = 0

    def __post_init__(self) -> None:
        require_name("interval", self.interval, INTERVALS)
        require_name("kind of block", self.blocks, BLOCKS)
        if self.seed < 0:
            raise InputError(f"The seed can't be {self.seed}. Give a whole number from 0 up.")


DEFAULT = Method()


@dataclass(frozen=True)
class Estimate:
    """A `value` with its 95% interval from `low` to `high`, or arrays of them. NaN is no estimate.

    Where errors could move the value, `bounds` holds the least and the most that it could be.
    `value` is then the least, and the interval holds the intervals of both.

    Example:
        found = results.rate(axis="nominal")
        print(f"{found.value:.0%}, from {found.low:.0%} to {found.high:.0%}")
    """

    value: Any
    low: Any
    high: Any
    bounds: Bounds | None = None

    @classmethod
    def of(
        cls, value: np.ndarray, low: np.ndarray, high: np.ndarray, most: np.ndarray | None = None
    ) -> Estimate:
        """Build an estimate from arrays. `most` is the upper bound, if there may be one."""
        # Rounding removes the noise of summing, so that 933 of 1,000 reads 0.933.
        parts = [_plain(part.round(12)) for part in (value, low, high)]
        is_open = most is not None and (most.round(12) > parts[0]).any()
        bounds = (parts[0], _plain(np.round(most, 12))) if most is not None and is_open else None
        return cls(parts[0], parts[1], parts[2], bounds)

    def __str__(self) -> str:
        if np.ndim(self.value):
            return repr(self)
        value = " to ".join(f"{part:.3f}" for part in self.bounds or [self.value])
        return f"{value} (95% interval {self.low:.3f} to {self.high:.3f})"

    def __getitem__(self, index: Any) -> Estimate:
        if self.bounds:
            return self.of(self.value[index], self.low[index], self.high[index], self.most[index])
        return Estimate(*(_plain(part[index]) for part in (self.value, self.low, self.high)))

    def known(self, index: int) -> Estimate | None:
        """Return one of an array of estimates, or None if there is none."""
        return None if np.isnan(self.value[index]) else self[index]

    @property
    def most(self) -> Any:
        """The value if every error had gone the way that raises it."""
        return self.bounds[1] if self.bounds else self.value


@dataclass(frozen=True, eq=False)
class TaskRates:
    """Each task's success rate, by `[..., suite, task]`. Leading dimensions are separate samples.

    A task that is absent has rate and weight 0. The tasks of one suite weigh the same. An undecided
    episode counts in `episodes` and as no success; `doubt` is the share of these, if there are any.
    """

    rates: np.ndarray
    weights: np.ndarray
    episodes: np.ndarray
    doubt: np.ndarray | None = None

    @classmethod
    def from_counts(
        cls, successes: ArrayLike, episodes: ArrayLike, undecided: ArrayLike = 0
    ) -> TaskRates:
        """Take counts by `[task]` or `[..., suite, task]`. `episodes` includes the undecided."""
        successes, episodes = np.broadcast_arrays(np.atleast_2d(successes), episodes)
        doubt = divide(undecided, episodes, 0) if np.any(undecided) else None
        return cls(divide(successes, episodes, 0), (episodes > 0).astype(float), episodes, doubt)

    @classmethod
    def from_episodes(cls, success: ArrayLike) -> TaskRates:
        """Take 1, 0, `UNDECIDED` or NaN (not run), by `[..., task, start]`."""
        success = np.asarray(success, float)
        is_undecided = success == UNDECIDED
        undecided = is_undecided.sum(-1) if is_undecided.any() else 0
        successes = np.nansum(success, -1) - UNDECIDED * undecided
        return cls.from_counts(successes, np.isfinite(success).sum(-1), undecided)

    @classmethod
    def paired(cls, first: ArrayLike, second: ArrayLike) -> tuple[TaskRates, TaskRates]:
        """Take two arrays as `from_episodes` does, and keep the episodes that both ran."""
        both = np.array([first, second], float)
        both[:, np.isnan(both).any(0)] = np.nan
        return cls.from_episodes(both[0]), cls.from_episodes(both[1])

    def __getitem__(self, index: Any) -> TaskRates:
        return self.mapped(lambda rates: rates[index], self.weights[index], self.episodes[index])

    def mapped(
        self, change: Callable[[np.ndarray], np.ndarray], weights: np.ndarray, episodes: np.ndarray
    ) -> TaskRates:
        """Return a new sample, with one linear change made to both the rates and their doubt."""
        doubt = None if self.doubt is None else change(self.doubt)
        return TaskRates(change(self.rates), weights, episodes, doubt)

    def as_one_suite(self) -> TaskRates:
        """Return one sample's tasks as one group, whose spread includes that between suites."""
        tasks = self.present
        return self.mapped(
            lambda r: r[None, tasks], self.weights[None, tasks], self.episodes[None, tasks]
        )

    @property
    def worst(self) -> TaskRates:
        """The sample if every undecided episode had failed."""
        return self if self.doubt is None else TaskRates(self.rates, self.weights, self.episodes)

    @property
    def best(self) -> TaskRates:
        """The sample if every undecided episode had succeeded."""
        if self.doubt is None:
            return self
        return TaskRates(np.minimum(self.rates + self.doubt, 1), self.weights, self.episodes)

    @property
    def bounds(self) -> Bounds | None:
        """The least and the most that one sample's mean could be, if they differ."""
        least, most = float(self.mean), float(self.best.mean)
        return (least, most) if most > least else None

    @property
    def present(self) -> np.ndarray:
        """Whether each task has episodes."""
        return self.weights > 0

    @property
    def tasks(self) -> np.ndarray:
        """How many tasks each sample has."""
        return self.present.sum(OVER_TASKS)

    @property
    def shares(self) -> np.ndarray:
        """The weights, scaled to sum to 1 in each sample."""
        return divide(self.weights, self.weights.sum(OVER_TASKS, keepdims=True), 0)

    @property
    def mean(self) -> np.ndarray:
        """Each sample's success rate, with undecided episodes as failures."""
        return divide((self.rates * self.weights).sum(OVER_TASKS), self.weights.sum(OVER_TASKS))


def divide(top: Any, bottom: Any, otherwise: float = np.nan) -> np.ndarray:
    """Return `top / bottom`, and `otherwise` where `bottom` is 0."""
    result = np.full(np.broadcast_shapes(np.shape(top), np.shape(bottom)), otherwise, float)
    return np.divide(top, bottom, out=result, where=bottom != 0)


def _plain(array: np.ndarray) -> Any:
    return array.item() if array.ndim == 0 else array
