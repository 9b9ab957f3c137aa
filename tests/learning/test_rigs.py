from hypothesis import given
from hypothesis import strategies as st

from libero_rig.faults import load_ladders
from libero_rig.learning.rigs import LadderRigs
from libero_rig.suites import DIRECTIONS, LEVELS

LADDERS = load_ladders()
AXES = list(LADDERS.table)
BENCHMARKS = {LADDERS.fault(a, level, d) for a in AXES for level in LEVELS for d in DIRECTIONS}


@given(st.integers(0, 2**48), st.sampled_from(LEVELS))
def test_drawn_faults_stay_within_the_level_and_are_never_the_benchmarks(seed, level):
    faults = LadderRigs(LADDERS, AXES, level, chance=1).draw(seed)
    assert sorted(fault.axis for fault in faults) == sorted(AXES)
    assert not BENCHMARKS & set(faults)
    for fault in faults:
        for field, rungs in LADDERS.table[fault.axis].items():
            reach = [getattr(type(fault), field), *rungs[:level]]
            assert min(reach) <= abs(getattr(fault, field)) <= max(reach)


@given(st.integers(0, 2**48), st.permutations(AXES))
def test_the_order_of_the_axes_changes_nothing(seed, axes):
    ours, usual = LadderRigs(LADDERS, axes, 3, 0.5), LadderRigs(LADDERS, AXES, 3, 0.5)
    assert ours.draw(seed) == usual.draw(seed)
    assert ours.described() == usual.described()


def test_an_axis_is_faulty_as_often_as_asked_and_with_either_sign():
    rigs = LadderRigs(LADDERS, ["actuation_gain"], level=5, chance=0.25)
    gains = [fault.percent for seed in range(1000) for fault in rigs.draw(seed)]
    assert 200 < len(gains) < 300
    assert min(gains) < -35 < 35 < max(gains)
