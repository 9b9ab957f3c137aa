import pytest

from libero_rig.analysis import Outcomes, condition_rates, tolerances


def limits(axis, successes_in_50, nominal=40):
    conditions = [("nominal", 0, nominal)] * (nominal is not None)
    conditions += [(axis, level, count) for level, count in enumerate(successes_in_50, 1)]
    rows = [
        ("p", "libero_goal", 0, name, level, start, start < count)
        for name, level, count in conditions
        for start in range(50)
    ]
    found = tolerances(condition_rates(Outcomes.from_rows(rows)))
    return {(limit.criterion, limit.side): limit.text for limit in found}


@pytest.mark.parametrize(
    ("successes", "absolute", "relative"),
    [
        ([40, 40, 40, 40, 40], "≥ 25°", "≥ 25°"),
        ([40, 40, 36, 35, 0], "5°", "10°"),
        ([39, 50, 50, 50, 50], "< 2°", "≥ 25°"),
        ([50, 10, 50, 50, 50], "2°", "2°"),
        ([50, 50], "≥ 5°", "≥ 5°"),
    ],
)
def test_tolerance_is_the_last_level_passed_before_the_first_failure(successes, absolute, relative):
    expected = {("absolute", None): absolute, ("relative", None): relative}
    assert limits("action_frame", successes) == expected


def test_control_rate_is_also_judged_slower_and_faster():
    # The ladder is 25, 10, 50, 5 and 100 Hz.
    found = limits("control_rate", [50, 10, 50, 50, 10])
    assert [found["absolute", side] for side in (None, "slower", "faster")] == [
        "25 Hz",
        "> 10 Hz",
        "50 Hz",
    ]


@pytest.mark.parametrize("nominal", [None, 0])
def test_there_is_no_relative_tolerance_without_nominal_success(nominal):
    assert limits("action_frame", [0], nominal) == {("absolute", None): "< 2°"}
