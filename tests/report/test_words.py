import pytest

from libero_rig import Estimate
from libero_rig.analysis.phrases import points
from libero_rig.analysis.sizes import rig_sizes
from libero_rig.conditions import TOGETHER, Condition
from libero_rig.faults import FAULTS
from libero_rig.report import words


def test_only_an_exact_rate_reads_0_or_100():
    assert [words.percent(rate) for rate in (0, 0.002, 0.998, 1)] == ["0", "1", "99", "100"]


@pytest.mark.parametrize(
    ("stated", "size"),
    [("table_height cm=±2", "±2 cm"), ("table_height cm=2", "+2 cm"),
     ("exposure stops=-1", "−1 stop"),
     ("proprio_noise mm=5..10", "5 to 10 mm, 0°"), ("unknown kg=1 code=abc", "kg = 1"),
     ("action_frame degrees=10 from_s=1 over_s=2", "10°, from 1 s, growing over 2 s")],
)  # fmt: skip
def test_a_rigs_faults_are_worded_in_their_units(stated, size):
    (found,) = rig_sizes(Condition(TOGETHER, 0, f"rig r: {stated}"), FAULTS)
    assert found.size == size


def test_an_interval_is_not_narrowed_to_keep_it_off_0_and_100():
    assert words.interval(Estimate(0.975, 0.761, 0.996)) == "76–99.6"
    assert words.interval(Estimate(0.5, 0.003, 0.99999)) == "0.3–100"


def test_a_limit_just_short_of_zero_keeps_its_sign():
    assert points(Estimate(-0.015, -0.029, -0.0002)) == "−1.5 (−2.9 to −0.0)"
    assert points(Estimate(-1e-15, -0.01, 0.01)) == "+0.0 (−1.0 to +1.0)"
