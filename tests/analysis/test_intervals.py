import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import optimize, stats
from statsmodels.stats.proportion import confint_proportions_2indep, proportion_confint

from benchmarks import coverage
from libero_rig.analysis import Method, TaskRates, difference, rate, ratio

PERCENTILE = Method(interval="percentile")
COUNTS = np.random.default_rng(0).binomial(50, np.random.default_rng(1).beta(6, 2, (2, 4, 10)))
counts = arrays(int, (4, 10), elements=st.integers(0, 8))


def sample(successes, episodes=50):
    return TaskRates.from_counts(successes, episodes)


def test_one_task_gets_the_plain_wilson_interval():
    found = rate(sample([41]))
    assert (found.low, found.high) == pytest.approx(proportion_confint(41, 50, method="wilson"))


@pytest.mark.parametrize("suites", [1, 4])
def test_the_default_interval_is_wilsons_at_the_documented_size(suites):
    rates = COUNTS[0, :suites] / 50
    mean, parts = rates.mean(), stats.sem(rates, axis=1) ** 2 / suites**2
    t = stats.t.ppf(0.975, parts.sum() ** 2 / (parts**2 / 9).sum())
    observed = parts.sum() / (mean * (1 - mean))
    widened = observed + (2 * mean - 1) ** 6 * (observed + 0.7 / rates.size**2)

    def wilson(size):
        return proportion_confint(mean * size, size, 2 * stats.norm.sf(t), "wilson")

    found = rate(sample(COUNTS[0, :suites]))
    assert found.value == pytest.approx(mean)
    assert (found.low, found.high) == pytest.approx(
        (wilson(1 / widened)[0], wilson(1 / observed)[1])
    )


def test_the_percentile_interval_is_scipys_stratified_bootstrap():
    expected = stats.bootstrap(
        COUNTS[0] / 50,
        lambda *suites, axis: np.mean([s.mean(axis) for s in suites], 0),
        n_resamples=50_000,
        method="percentile",
        rng=0,
    ).confidence_interval
    found = rate(sample(COUNTS[0]), PERCENTILE)
    assert (found.low, found.high) == pytest.approx(expected, abs=0.003)


def test_a_resampled_ratio_is_scipys_paired_bootstrap():
    expected = stats.bootstrap(
        COUNTS[:, 0],
        lambda a, b, axis: a.sum(axis) / b.sum(axis),
        paired=True,
        n_resamples=50_000,
        method="percentile",
        rng=0,
    ).confidence_interval
    found = ratio(sample(COUNTS[0, 0]), sample(COUNTS[1, 0]), PERCENTILE)
    assert (found.low, found.high) == pytest.approx(expected, abs=0.01)


def test_resampling_follows_the_seed_and_not_the_company():
    alone = rate(sample(COUNTS[1]), PERCENTILE)
    assert rate(sample(COUNTS), PERCENTILE)[1] == alone
    assert rate(sample(COUNTS[1]), Method("percentile", seed=1)) != alone


def test_a_difference_on_one_task_is_newcombes():
    found = difference(sample([45]), sample([31]))
    expected = confint_proportions_2indep(45, 50, 31, 50, method="newcomb")
    assert (found.low, found.high) == pytest.approx(expected)


def test_a_paired_difference_in_mid_range_is_close_to_the_paired_t_interval():
    first = np.array([20, 31, 18, 35, 27, 22, 30, 16, 33, 28])
    second = first - [1, 6, -2, 5, 0, 4, 3, -1, 7, 2]
    found = difference(sample(first), sample(second))
    expected = stats.ttest_rel(first / 50, second / 50).confidence_interval()
    assert (found.low, found.high) == pytest.approx(expected, abs=0.004)


def test_a_ratios_limits_are_where_the_difference_from_a_multiple_reaches_zero():
    first, second = COUNTS[0, 0] - 10, (COUNTS[0, 0] + COUNTS[1, 0]) // 2
    a, b, r = rate(sample(first)), rate(sample(second)), stats.pearsonr(first, second).statistic

    def limit(multiple, a_limit, b_limit, sign):
        one, other = abs(a.value - a_limit), multiple * abs(b.value - b_limit)
        return (
            a.value - multiple * b.value + sign * np.sqrt(one**2 + other**2 - 2 * r * one * other)
        )

    found = ratio(sample(first), sample(second))
    assert found.low == pytest.approx(optimize.brentq(limit, 0, 5, (a.low, b.high, -1)), abs=1e-3)
    assert found.high == pytest.approx(optimize.brentq(limit, 0, 5, (a.high, b.low, 1)), abs=1e-3)


@pytest.mark.parametrize("method", [Method(), PERCENTILE])
@pytest.mark.parametrize("shape", [(1, 1), (1, 10), (4, 1), (4, 10)])
def test_a_perfect_score_has_an_interval_of_some_width(method, shape):
    perfect = sample(np.full(shape, 50))
    assert rate(perfect, method).low < 0.999 < rate(perfect, method).high == 1
    assert ratio(perfect, perfect, method).low < 0.999
    assert difference(perfect, perfect, method).high > 0.001


@given(counts, counts, arrays(bool, (4, 10)).filter(np.any))
def test_an_interval_holds_its_estimate_and_mirrors_with_failure(first, second, present):
    a, b = sample(first * present, 8 * present), sample(second * present, 8 * present)
    found, mirror = rate(a), rate(sample((8 - first) * present, 8 * present))
    assert 0 <= found.low <= found.value <= found.high <= 1
    assert found.low == pytest.approx(1 - mirror.high)
    gap = difference(a, b)
    assert gap.low <= gap.value <= gap.high
    assert gap.low < gap.high == pytest.approx(-difference(b, a).low)
    kept = ratio(a, b)
    assert kept.low <= kept.value < kept.high if b.mean else np.isnan(kept.value)


def test_pairing_keeps_only_episodes_that_both_arms_scored():
    first, second = TaskRates.paired([[1, 1, 0], [1, 0, 0]], [[1, 1, np.nan], [np.nan] * 3])
    assert (first.mean, second.mean, first.tasks) == (1, 1, 1)


@pytest.mark.parametrize("suites", [1, 4])
@pytest.mark.parametrize("mean", coverage.RATES)
def test_the_default_interval_covers_and_is_not_needlessly_wide(suites, mean):
    for name, tasks in coverage.TASK_EFFECTS.items():
        covered, width, ideal = coverage.measure(tasks, mean, suites, 50, repeats=4000)
        assert covered >= 0.93, name
        if name == "log-odds sd 1":
            assert width < ideal * (1.2 if mean <= 0.85 else 2)


def test_the_papers_interval_falls_short_near_the_ceiling():
    tasks = coverage.TASK_EFFECTS["log-odds sd 1"]
    assert coverage.measure(tasks, 0.97, 1, 50, PERCENTILE, repeats=500)[0] < 0.9


@pytest.mark.parametrize("suites", [1, 4])
def test_paired_intervals_cover(suites):
    for nominal, faulted in [(0.97, 0.92), (0.93, 0.3), (0.6, 0.5)]:
        assert min(coverage.paired_coverage(nominal, faulted, suites, 50, repeats=4000)) >= 0.93
