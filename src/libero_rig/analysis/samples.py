"""What the estimators take and give."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from libero_rig.errors import InputError, require_name

ALPHA = 0.05
INTERVALS = ("wilson", "percentile")
BLOCKS = ("task", "policy-suite")
# The last two dimensions of a `TaskRates`.
OVER_TASKS = (-2, -1)


class UnsupportedError(InputError):
    """The data can't support an analysis. The message says why."""


@dataclass(frozen=True)
class Method:
    """How to estimate and test. The paper's choices are "percentile" and "policy-suite"."""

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
    """A value with its 95% interval, or arrays of them. NaN stands for no estimate."""

    value: Any
    low: Any
    high: Any

    @classmethod
    def of(cls, value: np.ndarray, low: np.ndarray, high: np.ndarray) -> Estimate:
        # Rounding removes the noise of summing, so that 933 of 1,000 reads 0.933.
        return cls(*(_plain(part.round(12)) for part in (value, low, high)))

    def __getitem__(self, index: Any) -> Estimate:
        return Estimate(*(_plain(part[index]) for part in (self.value, self.low, self.high)))


@dataclass(frozen=True, eq=False)
class TaskRates:
    """Each task's success rate, by `[..., suite, task]`. Leading dimensions are separate samples.

    A task that is absent has rate and weight 0. The tasks of one suite weigh the same.
    """

    rates: np.ndarray
    weights: np.ndarray
    episodes: np.ndarray

    @classmethod
    def from_counts(cls, successes: ArrayLike, episodes: ArrayLike) -> TaskRates:
        """From counts by `[task]` or `[..., suite, task]`."""
        successes, episodes = np.broadcast_arrays(np.atleast_2d(successes), episodes)
        return cls(divide(successes, episodes, 0), (episodes > 0).astype(float), episodes)

    @classmethod
    def from_episodes(cls, success: ArrayLike) -> TaskRates:
        """From 1, 0 or NaN (not scored), by `[task, start]` or `[..., suite, task, start]`."""
        success = np.asarray(success, float)
        return cls.from_counts(np.nansum(success, -1), np.isfinite(success).sum(-1))

    @classmethod
    def paired(cls, first: ArrayLike, second: ArrayLike) -> tuple[TaskRates, TaskRates]:
        """As `from_episodes`, for two arms, on the episodes that both scored."""
        both = np.array([first, second], float)
        both[:, np.isnan(both).any(0)] = np.nan
        return cls.from_episodes(both[0]), cls.from_episodes(both[1])

    def __getitem__(self, index: Any) -> TaskRates:
        return TaskRates(self.rates[index], self.weights[index], self.episodes[index])

    @property
    def present(self) -> np.ndarray:
        return self.weights > 0

    @property
    def tasks(self) -> np.ndarray:
        return self.present.sum(OVER_TASKS)

    @property
    def shares(self) -> np.ndarray:
        """The weights, scaled to sum to 1 in each sample."""
        return divide(self.weights, self.weights.sum(OVER_TASKS, keepdims=True), 0)

    @property
    def mean(self) -> np.ndarray:
        return divide((self.rates * self.weights).sum(OVER_TASKS), self.weights.sum(OVER_TASKS))


def divide(top: Any, bottom: Any, otherwise: float = np.nan) -> np.ndarray:
    """`top / bottom`, and `otherwise` where `bottom` is 0."""
    result = np.full(np.broadcast_shapes(np.shape(top), np.shape(bottom)), otherwise, float)
    return np.divide(top, bottom, out=result, where=bottom != 0)


def _plain(array: np.ndarray) -> Any:
    return array.item() if array.ndim == 0 else array
