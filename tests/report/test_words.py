import pytest

from libero_rig.analysis import Outcomes, condition_rates, tolerances
from libero_rig.report import words

LEVEL_OF_HZ = {25: 1, 10: 2, 50: 3, 5: 4, 100: 5}


@pytest.mark.parametrize(
    ("passed", "failed", "text"),
    [
        ([10, 25, 50], [5, 100], "10 to 50 Hz"),
        ([5, 10, 25, 50, 100], [], "≤ 5 to ≥ 100 Hz"),
        ([5, 25], [10, 50], "20 to 25 Hz"),
        ([], [10, 25], "20 Hz only"),
        ([50], [100], "up to 50 Hz"),
        ([], [10], "> 10 Hz"),
    ],
)
def test_control_rate_reads_as_a_range_about_nominal(passed, failed, text):
    outcomes = Outcomes.from_rows(
        ("p", "libero_goal", 0, "control_rate", LEVEL_OF_HZ[hz], 0, hz in passed)
        for hz in passed + failed
    )
    assert words.tolerated(tolerances(condition_rates(outcomes)), "control_rate") == text


def test_only_an_exact_rate_reads_0_or_100():
    assert [words.percent(rate) for rate in (0, 0.002, 0.998, 1)] == ["0", "1", "99", "100"]
