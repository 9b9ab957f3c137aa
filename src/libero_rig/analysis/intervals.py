"""Rates, differences and ratios with 95% intervals, as docs/evidence/statistics.md derives them."""

from collections.abc import Callable

import numpy as np
from scipy.special import ndtri, stdtrit

from libero_rig.analysis.bootstrap import percentiles, resampled_means
from libero_rig.analysis.samples import (
    ALPHA,
    DEFAULT,
    OVER_TASKS,
    Estimate,
    Method,
    TaskRates,
    divide,
)

# Near 0 or 1 most of the spread comes from rare tasks, which ten may well not include. These set
# the allowance for them; they were chosen by simulation (benchmarks/coverage.py checks them).
EDGE_POWER = 6
UNSEEN_TASK_VARIANCE = 0.7

Limits = tuple[np.ndarray, np.ndarray, np.ndarray]


def rate(sample: TaskRates, method: Method = DEFAULT) -> Estimate:
    """Estimate the success rate, with tasks as the independent units."""
    if sample.doubt is None:
        return Estimate.of(*_rate(sample, method))
    return _spanning(_rate(sample.worst, method), _rate(sample.best, method))


def difference(first: TaskRates, second: TaskRates, method: Method = DEFAULT) -> Estimate:
    """Estimate `first` less `second`, paired: both must hold the same tasks."""
    return _contrast(_difference, first, second, method)


def ratio(first: TaskRates, second: TaskRates, method: Method = DEFAULT) -> Estimate:
    """Estimate `first` over `second`, paired. It is NaN where `second` never succeeds."""
    return _contrast(_ratio, first, second, method)


def _contrast(
    limits: Callable[..., Limits], first: TaskRates, second: TaskRates, method: Method
) -> Estimate:
    if first.doubt is None and second.doubt is None:
        return Estimate.of(*limits(first, second, method))
    least = limits(first.worst, second.best, method)
    return _spanning(least, limits(first.best, second.worst, method))


def _spanning(least: Limits, most: Limits) -> Estimate:
    # A ratio has no upper bound if only undecided episodes keep its divisor from 0.
    endless = np.isnan(most[0]) & ~np.isnan(least[0])
    high = np.where(endless, np.inf, np.maximum(least[2], most[2]))
    low = np.fmin(least[1], most[1])
    return Estimate.of(least[0], low, high, np.where(endless, np.inf, most[0]))


def _rate(sample: TaskRates, method: Method) -> Limits:
    limits = _wilson_limits(sample)
    if method.interval == "percentile":
        limits = _from_draws(resampled_means(sample, method.seed), limits)
    return limits


def _difference(first: TaskRates, second: TaskRates, method: Method) -> Limits:
    (a, a_low, a_high), (b, b_low, b_high) = _wilson_limits(first), _wilson_limits(second)
    r = _correlation(first, second)

    def reach(one: np.ndarray, other: np.ndarray) -> np.ndarray:
        return np.sqrt(one**2 + other**2 - 2 * r * one * other)

    limits = a - b, a - b - reach(a - a_low, b_high - b), a - b + reach(a_high - a, b - b_low)
    if method.interval == "percentile":
        draws = resampled_means(first, method.seed) - resampled_means(second, method.seed)
        limits = _from_draws(draws, limits)
    return limits


def _ratio(first: TaskRates, second: TaskRates, method: Method) -> Limits:
    (a, a_low, a_high), (b, b_low, b_high) = _wilson_limits(first), _wilson_limits(second)
    r = _correlation(first, second)

    def roots(a_limit: np.ndarray, b_limit: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The ratios R at which that limit of `a - R b` is 0."""
        square, constant = b_limit * (2 * b - b_limit), a_limit * (2 * a - a_limit)
        half = a * b - r * (a - a_limit) * (b_limit - b)
        far = half + np.sqrt(np.maximum(half**2 - square * constant, 0))
        return divide(constant, far, 0), divide(far, square, np.inf)

    value = divide(a, b)
    limits = (
        value,
        np.minimum(roots(a_low, b_high)[0], value),
        np.maximum(roots(a_high, b_low)[1], value),
    )
    if method.interval == "percentile":
        draws = divide(resampled_means(first, method.seed), resampled_means(second, method.seed))
        limits = _from_draws(draws, limits)
    return limits


def _wilson_limits(sample: TaskRates) -> Limits:
    """Wilson's interval, at the number of independent episodes that the tasks are worth."""
    mean, tasks = sample.mean, sample.tasks
    by_suite, freedom = _covariance_by_suite(sample, sample)
    variance = by_suite.sum(-1)
    satterthwaite = divide(variance**2, divide(by_suite**2, freedom, 0).sum(-1), 0)
    degrees = np.where(variance > 1e-24, satterthwaite, freedom.sum(-1))
    # A single task says nothing of others, so its interval is the plain one for its episodes.
    # So is that of tasks with one episode each, which are independent trials.
    several = (tasks > 1) & (sample.episodes.sum(OVER_TASKS) > tasks)
    quantile = np.where(several, stdtrit(np.maximum(degrees, 1), 1 - ALPHA / 2), -ndtri(ALPHA / 2))

    observed = divide(variance, mean * (1 - mean), 0)
    plain = np.maximum(observed, divide(1, sample.episodes.sum(OVER_TASKS)))
    unseen = divide(UNSEEN_TASK_VARIANCE * several, tasks**2)
    widened = plain + (2 * mean - 1) ** EDGE_POWER * (observed + unseen)
    low = _wilson_low(mean, quantile**2 * np.where(mean > 0.5, widened, plain))
    high = 1 - _wilson_low(1 - mean, quantile**2 * np.where(mean > 0.5, plain, widened))
    return mean, np.clip(low, 0, mean), np.clip(high, mean, 1)


def _wilson_low(mean: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """The lower root of `(mean - p)² = spread · p (1 - p)`."""
    return mean**2 / (mean + spread / 2 + np.sqrt(spread * mean * (1 - mean) + spread**2 / 4))


def _covariance_by_suite(first: TaskRates, second: TaskRates) -> tuple[np.ndarray, np.ndarray]:
    """Each suite's part of the covariance of two means, and its degrees of freedom."""
    present = first.present
    counts = present.sum(-1)
    # A suite with one task shows no spread of its own, so then all tasks form one group.
    merged = (counts == 1).any(-1, keepdims=True)

    def residuals(sample: TaskRates) -> np.ndarray:
        centres = np.where(merged, sample.mean[..., None], divide(sample.rates.sum(-1), counts, 0))
        return (sample.rates - centres[..., None]) * sample.shares

    products = (residuals(first) * residuals(second)).sum(-1)
    into_first = merged & (np.arange(counts.shape[-1]) == 0)
    products = np.where(merged, into_first * products.sum(-1, keepdims=True), products)
    counts = np.where(merged, into_first * counts.sum(-1, keepdims=True), counts)
    freedom = np.maximum(counts - 1, 0)
    return products * divide(counts, freedom, 0), freedom


def _correlation(first: TaskRates, second: TaskRates) -> np.ndarray:
    def variance(sample: TaskRates) -> np.ndarray:
        # One episode's worth of doubt keeps two equal samples from an interval of no width.
        one_episode = divide(1, sample.episodes.sum(OVER_TASKS))
        return _covariance_by_suite(sample, sample)[0].sum(-1) + one_episode**2

    covariance = _covariance_by_suite(first, second)[0].sum(-1)
    return covariance / np.sqrt(variance(first) * variance(second))


def _from_draws(draws: np.ndarray, default: Limits) -> Limits:
    """The percentile interval; where it has no width, as at 100%, the default one."""
    low, high = percentiles(draws)
    usable = high - low > 1e-12
    return default[0], np.where(usable, low, default[1]), np.where(usable, high, default[2])
