import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.multitest import multipletests

from libero_rig.analysis import UnsupportedError, permutation

MONTE_CARLO = {"abs": 0.015}


def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize(("blocks", "closeness"), [(10, {}), (16, MONTE_CARLO)])
def test_sign_flips_equal_scipys(blocks, closeness):
    differences = rng().integers(-5, 9, (blocks, 3)) / 50
    expected = stats.permutation_test(
        [differences], np.mean, permutation_type="samples", n_resamples=np.inf
    )
    assert permutation.sign_flip_p(differences) == pytest.approx(expected.pvalue, **closeness)


def test_a_random_test_never_gives_zero():
    assert permutation.sign_flip_p(np.ones((40, 1))) == [1 / 10_001]


@settings(max_examples=10)
@given(st.lists(st.floats(0, 1), min_size=1, max_size=12))
def test_holm_equals_statsmodels(p):
    assert permutation.holm(np.array(p)) == pytest.approx(multipletests(p, method="holm")[1])


def test_the_step_down_correction_equals_an_enumeration_of_t_statistics():
    differences = rng().normal([1.5, 0, 0.8, 3], 1, (7, 4))
    flips = np.array(list(itertools.product((1, -1), repeat=7)))
    t = abs(stats.ttest_1samp(flips[:, :, None] * differences, 0, axis=1).statistic)
    expected, floor, left = {}, 0, list(np.argsort(-t[0]))
    while left:
        floor = expected[left[0]] = max(floor, np.mean(t[:, left].max(1) >= t[0, left[0]] - 1e-9))
        left.pop(0)
    _, adjusted, correction = permutation.corrected_sign_flips(differences, "task")
    assert correction == "Westfall-Young"
    assert dict(enumerate(adjusted)) == pytest.approx(expected)


def test_five_blocks_support_no_sign_test():
    with pytest.raises(UnsupportedError, match="at least 6 tasks, and the data has 5"):
        permutation.corrected_sign_flips(np.ones((5, 1)), "task")


def test_the_spread_test_equals_an_enumeration_where_a_block_lacks_an_axis():
    rates = np.array([[0.9, 0.5, 0.7], [0.8, 0.6, 0.8], [1.0, 0.7, 0.6], [0.4, 0.3, np.nan]])
    orders = [itertools.permutations(row) for row in rates[:3]]
    orders.append([(0.4, 0.3, np.nan), (0.3, 0.4, np.nan)])
    spreads = np.array([np.ptp(np.nanmean(table, 0)) for table in itertools.product(*orders)])
    spread, p = permutation.spread_p(np.nan_to_num(rates), np.isfinite(rates))
    assert spread == pytest.approx(0.25)
    assert p == pytest.approx(np.mean(spreads >= 0.25 - 1e-9), **MONTE_CARLO)


def test_rank_scores_give_scipys_spearman_with_ties():
    rates, levels = np.array([0.9, 0.9, 0.5, 0.7, 0.1]), np.arange(5.0)
    found = permutation.rank_scores(rates) @ permutation.rank_scores(levels)
    assert found == pytest.approx(stats.spearmanr(levels, rates).statistic)


def test_the_trend_test_equals_an_enumeration():
    rates = np.array([[0.9, 0.8, 0.8], [0.7, 0.9, 0.2], [0.6, 0.5, 0.1]])
    each = [
        [stats.spearmanr(range(3), o).statistic for o in itertools.permutations(r)] for r in rates
    ]
    totals = np.sum(list(itertools.product(*each)), 1)
    found = permutation.falling_p(permutation.rank_scores(rates))
    assert found == pytest.approx(np.mean(totals <= totals[0] + 1e-9), abs=0.005)


def test_the_two_sample_test_equals_scipys():
    first, second = np.split(rng().normal([0.6] * 5 + [0.7] * 9, 0.1), [5])
    expected = stats.permutation_test(
        [first, second],
        lambda a, b, axis: abs(stats.ttest_ind(a, b, axis=axis, equal_var=False).statistic),
        n_resamples=np.inf,
        alternative="greater",
    )
    assert permutation.two_sample_p(first, second) == pytest.approx(expected.pvalue, **MONTE_CARLO)


@given(st.sets(st.sampled_from(list(itertools.combinations("pqrstuv", 2)))))
def test_two_names_share_a_letter_unless_they_are_separated(separated):
    letters = permutation.compact_letters("pqrstuv", separated)
    for a, b in itertools.combinations("pqrstuv", 2):
        assert set(letters[a]).isdisjoint(letters[b]) == ((a, b) in separated)
    assert all(letters.values())
