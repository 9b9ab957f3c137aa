"""The numbers and the words of a condition's failures claim no more than the episodes show."""

import re

import numpy as np
import pytest

from libero_rig.analysis import failures
from libero_rig.analysis.accounts import Accounts
from libero_rig.failures.account import CAUSES, Details
from libero_rig.report import failure_words
from libero_rig.run.records import Row


def breakdown(*conditions):
    return failures.breakdown(*map(Accounts, conditions))


def row(task, start, failure="", progress=None, **details):
    outcome, progress = ("failure", progress or 0.25) if failure else ("success", 1.0)
    known = {"failure": failure, "progress": progress, "details": Details(**details).to_json()}
    return Row("", "libero_goal", task, "nominal", 0, start, outcome, **known)


def grid(make, tasks=10, starts=4):
    return [make(task, start) for task in range(tasks) for start in range(starts)]


def grasping(offset_m, random, failure="", spread_m=0.003, **shape):
    """Each task is grasped at a place of its own, and has an error of its own."""
    errors = random.normal(0, spread_m, (10, 3))

    def make(task, start):
        at = 0.01 * task + errors[task] + random.normal(offset_m, spread_m, 3)
        return row(task, start, failure, grasps={"bowl": tuple(at.tolist())})

    return grid(make, **shape)


def test_counts_and_changes_can_be_checked_on_paper():
    causes = ["dropped", "dropped", "missed_grasp", ""]
    rows = grid(
        lambda task, start: row(task, start, causes[start], collision="table" * (start < 2))
    )
    found = breakdown(rows, grid(lambda task, start: row(task, start, "dropped" * (start == 0))))
    assert (found.episodes, found.failures, found.explained) == (40, 30, 30)
    dropped, missed = found.causes
    assert (dropped.cause, dropped.failures, missed.failures) == ("dropped", 20, 10)
    assert dropped.share.value == pytest.approx(2 / 3) and dropped.rate.mean.value == 0.5
    assert dropped.rate.against_nominal.value == missed.rate.against_nominal.value == 0.25
    assert found.progress.mean.value == 0.4375 and found.progress.against_nominal.value == -0.375
    assert found.incidents["collision"].against_nominal.value == 0.5
    assert "It collides with something in 50% of " in next(failure_words.remarks(found))


def test_a_failure_that_was_not_replayed_leaves_no_rate():
    rows = grid(lambda task, start: row(task, start, "dropped"))
    rows[0] = rows[0]._replace(failure="", progress=None, details="")
    found = breakdown(rows, grid(row))
    assert (found.explained, found.progress, found.incidents) == (39, None, {})
    assert found.causes[0].rate is None
    assert "all 39 replayed failures" in failure_words.summary(found)


def test_mostly_needs_an_interval_above_a_half():
    few, many = (grid(lambda t, s: row(t, s, "dropped" if t else "stalled"), n, 1) for n in (3, 10))
    assert failure_words.summary(breakdown(few)).endswith("on the way in 2 of 3 failures.")
    assert failure_words.summary(breakdown(many)).startswith("With no fault, it mostly drops")


def test_a_cause_of_half_the_failures_is_seldom_called_most_of_them():
    random, claims = np.random.default_rng(0), 0
    for _ in range(200):
        failing, dropping = random.uniform(0, 1, 10), random.beta(1, 1, 10)
        rows = [
            row(task, start, "dropped" if random.random() < dropping[task] else "misplaced")
            for task in range(10)
            for start in range(random.binomial(8, failing[task]))
        ]
        claims += "mostly" in failure_words.summary(breakdown(rows))
    assert claims <= 0.05 * 200 + 4


def test_a_steady_offset_is_worded_with_its_size_and_its_direction():
    random = np.random.default_rng(0)
    nominal = grasping(0, random, spread_m=0.001)
    found = breakdown(grasping((0, -0.015, 0.03), random, "missed_grasp", 0.001), nominal)
    assert found.grasp.z_m.low < 0.03 < found.grasp.z_m.high and set(found.grasp.steady) == {1, 2}
    summary = failure_words.summary(found)
    assert re.search(r"close (2.9|3.0|3.1) cm too high .* and 1.[456] cm .* robot's right", summary)


@pytest.mark.parametrize("tasks", [1, 5, 10])
def test_scatter_alone_is_seldom_called_an_offset(tasks):
    random = np.random.default_rng(tasks)
    # One task's own error is a true offset for it, so there both sides share it.
    pairs = (grasping(0, random, spread_m=0.01, tasks=tasks, starts=8) for _ in range(100))
    if tasks == 1:
        found = [breakdown([r._replace(start=r.start - 4) for r in p[4:]], p[:4]) for p in pairs]
    else:
        found = [
            breakdown(p, grasping(0, random, spread_m=0.01, tasks=tasks, starts=8)) for p in pairs
        ]
    assert sum(bool(each.grasp.steady) for each in found) <= 5


def test_with_no_success_the_grasp_is_measured_from_the_objects_top():
    found = breakdown(
        grid(lambda t, s: row(t, s, "missed_grasp", grasps={"bowl": (0.05, 0, 0.02)}))
    )
    assert found.grasp.against == "scene"
    assert failure_words.summary(found).endswith(
        "close 2.0 cm above the object's top (2.0 to 2.0)."
    )


def test_a_release_with_no_height_still_has_its_other_offsets():
    nominal = grid(lambda task, start: row(task, start, releases={"can": (0, 0, None)}))
    rows = grid(lambda task, start: row(task, start, "misplaced", releases={"can": (0.07, 0, 0.1)}))
    miss = breakdown(rows, nominal).release
    assert set(miss.steady) == {0} and np.isnan(miss.z_m.value) and miss.distance_m == 0.07


def test_damaged_or_unknown_accounts_explain_nothing():
    odd = row(0, 0, "<b>new</b>")._replace(details='{"grasps": 3', progress=7.0)
    found = breakdown([odd])
    assert (found.explained, found.grasp, failure_words.summary(found)) == (0, None, "")


def test_every_cause_has_its_words():
    assert set(failure_words.CAUSES) == set(CAUSES)
