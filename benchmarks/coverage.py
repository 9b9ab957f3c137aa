"""How often the 95% intervals hold the truth: `python -m benchmarks.coverage`."""

import itertools
from collections.abc import Callable

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, ndtri

from libero_rig.analysis import Method, TaskRates, difference, rate, ratio
from libero_rig.analysis.samples import DEFAULT

REPEATS = 10_000
RATES = (0.3, 0.5, 0.7, 0.85, 0.93, 0.97)
# Episodes of a task: the screening tier, one full condition, and a level pooled over the axes.
EPISODES = (8, 50, 550)
_NORMAL = ndtri((np.arange(4000) + 0.5) / 4000)

Tasks = Callable[[np.random.Generator, float, tuple[int, int, int]], np.ndarray]


def intercept(mean: float, sd: float, offsets: np.ndarray | float = 0.0) -> float:
    """The log-odds at which tasks with normal effects of this size succeed at `mean`."""
    effects = np.add.outer(offsets, sd * _NORMAL)
    return brentq(lambda centre: expit(centre + effects).mean() - mean, -30, 30)


def logit_normal(sd: float, hardest_suite: float = 0.0) -> Tasks:
    def draw(rng, mean, shape):
        offsets = np.linspace(-hardest_suite, 0, shape[1])
        effects = offsets[:, None] + sd * rng.standard_normal(shape)
        return expit(intercept(mean, sd, offsets) + effects)

    return draw


def beta(correlation: float) -> Tasks:
    size = 1 / correlation - 1
    return lambda rng, mean, shape: rng.beta(mean * size, (1 - mean) * size, shape)


TASK_EFFECTS = {
    "none": logit_normal(0),
    "log-odds sd 0.5": logit_normal(0.5),
    "log-odds sd 1": logit_normal(1),
    "log-odds sd 1, unequal suites": logit_normal(1, hardest_suite=2),
    "log-odds sd 2": logit_normal(2),
    "beta, correlation 0.1": beta(0.1),
    "beta, correlation 0.3": beta(0.3),
}
# Beyond the interval's design: most tasks always succeed and a few nearly always fail.
EXTREME = beta(0.5)


def measure(tasks: Tasks, mean, suites, episodes, method=DEFAULT, repeats=REPEATS):
    """Coverage, mean width, and the width of the central 95% of the estimates themselves."""
    rng = np.random.default_rng([suites, episodes, round(100 * mean)])
    successes = rng.binomial(episodes, tasks(rng, mean, (repeats, suites, 10)))
    found = rate(TaskRates.from_counts(successes, episodes), method)
    ideal = np.ptp(np.quantile(found.value, [0.025, 0.975]))
    return _covers(found, mean), np.mean(found.high - found.low), ideal


def paired_coverage(nominal, faulted, suites, episodes, repeats=REPEATS):
    """Coverage of the difference and the ratio, with shared task effects and each arm's own."""
    rng = np.random.default_rng([suites, episodes, round(100 * faulted)])
    shared = rng.standard_normal((repeats, suites, 10))

    def arm(mean):
        effects = shared + 0.5 * rng.standard_normal(shared.shape)
        chances = expit(intercept(mean, np.hypot(1, 0.5)) + effects)
        return TaskRates.from_counts(rng.binomial(episodes, chances), episodes)

    first, second = arm(faulted), arm(nominal)
    return (
        _covers(difference(first, second), faulted - nominal),
        _covers(ratio(first, second), faulted / nominal),
    )


def _covers(found, truth):
    return np.mean((found.low <= truth) & (truth <= found.high))


def main() -> None:
    paper = Method(interval="percentile")
    print("| Suites | True rate | Default: typical, worst | Percentile: typical, worst ", end="")
    print("| Width: default, percentile, ideal |\n|---|---|---|---|---|")
    for suites, mean in itertools.product((1, 4), RATES):
        cases = list(itertools.product(TASK_EFFECTS, EPISODES))
        ours = {(k, n): measure(TASK_EFFECTS[k], mean, suites, n) for k, n in cases}
        theirs = {(k, n): measure(TASK_EFFECTS[k], mean, suites, n, paper, 2000) for k, n in cases}
        (a, width, ideal), (b, paper_width, _) = (r["log-odds sd 1", 50] for r in (ours, theirs))
        worst, paper_worst = (min(found[0] for found in r.values()) for r in (ours, theirs))
        print(
            f"| {suites} | {mean} | {a:.1%}, {worst:.1%} | {b:.1%}, {paper_worst:.1%} "
            f"| {width:.3f}, {paper_width:.3f}, {ideal:.3f} |"
        )
    for suites in (1, 4):
        extreme = [min(measure(EXTREME, m, suites, n)[0] for n in EPISODES) for m in RATES]
        print(f"{suites} suite(s), beta with correlation 0.5:", *(f"{c:.1%}" for c in extreme))
        pairs = [(0.97, 0.97), (0.97, 0.92), (0.93, 0.77), (0.93, 0.3), (0.6, 0.5), (0.5, 0.1)]
        found = np.array([paired_coverage(*pair, suites, n) for pair in pairs for n in EPISODES])
        for name, column in zip(("differences", "ratios"), found.T, strict=True):
            print(f"{suites} suite(s), paired {name}: {column.min():.1%} to {column.max():.1%}")


if __name__ == "__main__":
    main()
