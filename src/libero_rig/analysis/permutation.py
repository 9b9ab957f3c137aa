"""Tests that flip signs or shuffle labels, many columns at a time."""

import itertools
import math
import string
from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np

from libero_rig.analysis.samples import ALPHA, TaskRates, UnsupportedError, divide

SHUFFLES = 10_000
# Rates are ratios of small whole numbers, so ties are common, and rounding must not break them.
TIE = 1e-11


def sign_flip_p(differences: np.ndarray, seed: int = 0) -> np.ndarray:
    """Return the two-sided p of each column of `[block, column]`, where 0 is an absent block.

    It is exact up to 13 blocks, and from 10,000 random flips beyond.
    """
    differences = differences[differences.any(1)]
    signs = _signs(len(differences), seed)
    sums = differences.T @ signs.T
    hits = (np.abs(sums, out=sums) >= np.abs(differences.sum(0))[:, None] - TIE).sum(1)
    return hits / len(signs) if len(signs) < SHUFFLES else _monte_carlo_p(hits)


def corrected_sign_flips(
    differences: np.ndarray, unit: str, seed: int = 0
) -> tuple[np.ndarray, np.ndarray, str]:
    """Return each column's p, the same corrected for all columns, and the correction's name."""
    blocks, tests = differences.shape
    require_blocks(blocks, unit)
    p = sign_flip_p(differences, seed)
    # Ten tasks give no p under 0.002, which Holm's correction for 45 pairs puts out of reach.
    if tests * 2 / 2**blocks > ALPHA:
        return p, _step_down_p(differences, seed), "Westfall-Young"
    return p, holm(p), "Holm"


def paired_p(first: TaskRates, second: TaskRates, seed: int = 0) -> np.ndarray:
    """Return the p of each difference between two samples, from flipping signs by task."""
    return sign_flip_p(task_differences(first, second), seed).reshape(first.rates.shape[:-2])


def task_differences(first: TaskRates, second: TaskRates) -> np.ndarray:
    """Return each task's part of each difference of means, by `[task, sample]`.

    Undecided episodes go whichever way makes the difference smallest.
    """
    tasks = math.prod(first.rates.shape[-2:])
    present, shares = first.present.reshape(-1, tasks).any(0), first.shares
    least, most = (
        ((a.rates - b.rates) * shares).reshape(-1, tasks)[:, present].T
        for a, b in ((first.worst, second.best), (first.best, second.worst))
    )
    return nearest_zero(least, most)


def nearest_zero(least: np.ndarray, most: np.ndarray) -> np.ndarray:
    """Return the differences by `[block, column]`, within these bounds, whose sums are nearest 0.

    A sign-flip p only rises as any one difference moves that way, so these give the largest p.
    """
    return least + way_to_zero(least.sum(0), most.sum(0)) * (most - least)


def way_to_zero(least: np.ndarray, most: np.ndarray) -> np.ndarray:
    """Return the share of the way from `least` to `most` at which a value is nearest 0."""
    return np.clip(divide(-least, most - least, 0), 0, 1)


def require_blocks(blocks: int, unit: str) -> None:
    """Refuse a sign test that no outcome could make significant."""
    needed = math.ceil(math.log2(2 / ALPHA))
    if blocks < needed:
        raise UnsupportedError(f"it needs at least {needed} {unit}s, and the data has {blocks}")


def spread_p(
    rates: np.ndarray, present: np.ndarray, seed: int = 0, most: np.ndarray | None = None
) -> tuple[float, float]:
    """Return the range of the column means of `[block, column]`, and its p by shuffling blocks.

    If the rates could be as high as `most`, the least range is set against the shuffles' largest.
    """
    counts = present.sum(0)

    def means(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        sums = np.zeros((table.shape[1], SHUFFLES))
        for block, (values, columns) in enumerate(zip(table, present, strict=True)):
            sums[columns] += values[columns].take(_orders(int(columns.sum()), block, seed))
        return (table * present).sum(0) / counts, sums / counts[:, None]

    low, shuffled_low = means(rates)
    high, shuffled_high = (low, shuffled_low) if most is None else means(most)
    spread = max(low.max() - high.min(), 0)
    hits = (shuffled_high.max(0) - shuffled_low.min(0) >= spread - TIE).sum()
    return float(spread), float(_monte_carlo_p(hits))


def rank_scores(rates: np.ndarray) -> np.ndarray:
    """Return ranks along the last axis, scaled so that a dot product is Spearman's correlation."""
    gaps = rates[..., :, None] - rates[..., None, :]
    centred = np.where(np.abs(gaps) > TIE, np.sign(gaps), 0).sum(-1)
    return divide(centred, np.linalg.norm(centred, axis=-1, keepdims=True), 0)


def falling_p(scores: np.ndarray, seed: int = 0) -> float:
    """Return the one-sided p that rank scores by `[block, level]` fall, by shuffling each block."""
    rising = rank_scores(np.arange(scores.shape[1], dtype=float))
    by_order = scores @ np.array(list(itertools.permutations(rising))).T
    totals = np.zeros(SHUFFLES)
    for values, picks in zip(by_order, _picks(*by_order.shape, seed), strict=True):
        totals += values.take(picks)
    return float(_monte_carlo_p((totals <= (scores @ rising).sum() + TIE).sum()))


def two_sample_p(first: np.ndarray, second: np.ndarray, seed: int = 0) -> float:
    """Return the two-sided p for a difference of means, from shuffles of Welch's statistic."""

    def welch(values: np.ndarray) -> np.ndarray:
        a, b = values[: len(first)], values[len(first) :]
        variance = a.var(0, ddof=1) / len(first) + b.var(0, ddof=1) / len(second)
        return np.abs(a.mean(0) - b.mean(0)) / np.sqrt(variance + TIE)

    values = np.concatenate([first, second])
    shuffled = values.take(_shuffles(len(values), seed))
    return float(_monte_carlo_p((welch(shuffled) >= welch(values) * (1 - 1e-9) - 1e-9).sum()))


def _monte_carlo_p(hits: np.ndarray) -> np.ndarray:
    """Return the p of a test in which this many shuffles were as extreme as the data."""
    return (1 + hits) / (1 + SHUFFLES)


def holm(p: np.ndarray) -> np.ndarray:
    """Apply Holm's correction to a family of p-values."""
    order = np.argsort(p)
    adjusted = np.empty(len(p))
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return np.minimum(adjusted, 1)


def compact_letters(names: Sequence[str], separated: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Give each name letters, such that two names share one unless they are `separated`."""
    groups = {frozenset(names)}
    for pair in separated:
        split = {group for group in groups if group.issuperset(pair)}
        groups = groups - split | {group - {name} for group in split for name in pair}
        groups = {group for group in groups if not any(group < other for other in groups)}
    ordered = sorted(groups, key=lambda group: sorted(map(names.index, group)))
    letters = dict(zip(ordered, string.ascii_letters + string.digits, strict=False))
    return {name: "".join(letters[g] for g in ordered if name in g) for name in names}


def _step_down_p(differences: np.ndarray, seed: int) -> np.ndarray:
    """Ranks each standardised sum among the flips' largest over the columns that are no larger."""
    scaled = divide(differences, np.linalg.norm(differences, axis=0), 0)
    observed = np.abs(scaled.sum(0))
    order = np.argsort(observed)
    largest = np.maximum.accumulate(np.abs(_signs(len(scaled), seed) @ scaled[:, order]), axis=1)
    p = (largest >= observed[order] - TIE).mean(0)
    adjusted = np.empty(len(p))
    adjusted[order] = np.maximum.accumulate(p[::-1])[::-1]
    return adjusted


@lru_cache(maxsize=8)
def _signs(blocks: int, seed: int) -> np.ndarray:
    if 2**blocks < SHUFFLES:
        return np.array(list(itertools.product((1.0, -1.0), repeat=blocks)))
    return np.random.default_rng(seed).choice((1.0, -1.0), (SHUFFLES, blocks))


@lru_cache(maxsize=256)
def _orders(size: int, block: int, seed: int) -> np.ndarray:
    """One block's shuffles, by `[place, shuffle]`. Every policy's test takes the same ones."""
    in_order = np.tile(np.arange(size, dtype=np.uint8)[:, None], SHUFFLES)
    return np.random.default_rng([seed, block]).permuted(in_order, axis=0)


@lru_cache(maxsize=2)
def _picks(blocks: int, orders: int, seed: int) -> np.ndarray:
    """Return which order each shuffle gives each block, by `[block, shuffle]`."""
    picks = np.random.default_rng(seed).integers(orders, size=(blocks, SHUFFLES))
    return picks.astype(np.min_scalar_type(orders))


@lru_cache(maxsize=2)
def _shuffles(count: int, seed: int) -> np.ndarray:
    """Return orders of so many values, by `[place, shuffle]`."""
    places = np.tile(np.arange(count), (SHUFFLES, 1))
    return np.random.default_rng(seed).permuted(places, axis=1).T.copy()
