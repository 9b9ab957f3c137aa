import hashlib
import json
from collections import Counter

import numpy as np
import pytest
from scipy import stats

from libero_rig._support import noise
from libero_rig.errors import InputError
from libero_rig.faults import FAULTS, load_ladders
from libero_rig.faults.ladders import BUILT_IN
from libero_rig.manifest import Manifest, Selection
from libero_rig.spec import EpisodeKey

# Papers cite this. If it changes, manifest.VERSION must too.
VERSION_1_DIGEST = "5acb2c6289fcb08893a3f2917ea57ba64777b85c10dc077f8769be161c0ebdf0"


def test_its_size_and_digest():
    keys = Manifest().keys()
    conditions = Counter((key.suite, key.axis, key.level) for key in keys)
    assert len(keys) == len(set(keys)) == 107_000
    assert (len(conditions), set(conditions.values())) == (214, {500})
    assert len(Manifest().keys(Selection(starts=8))) == 17_120
    assert Manifest().digest() == VERSION_1_DIGEST


def test_a_line_holds_all_of_its_entry():
    manifest = Manifest()
    for line in list(manifest.lines())[::997]:
        stated = json.loads(line)
        spec = manifest.spec(
            EpisodeKey(*(stated[field] for field in EpisodeKey._fields if field != "variant"))
        )
        faults = [json.loads(json.dumps(fault.as_dict())) for fault in spec.faults]
        assert list(stated["faults"].values()) == faults
        assert stated["noise_seed"] == spec.noise_seed
        assert stated["fixtures"] == {name: list(pose) for name, pose in spec.fixtures.items()}


@pytest.mark.parametrize("axis", load_ladders().scored_axes)
def test_the_first_eight_starts_hold_each_direction_equally(axis):
    faults = [Manifest().spec(EpisodeKey("libero_goal", 0, axis, 3, k)).faults for k in range(16)]
    assert faults[:8] == faults[8:]
    expected = 2 if FAULTS[axis].signed else len(FAULTS[axis].directions)
    assert list(Counter(faults[:8]).values()) == [8 // expected] * expected


def test_filters_keep_the_nominal_episodes_of_their_tasks():
    keys = Manifest().keys(Selection(tasks=[4], axes=["table_height"], levels=[2], starts=1))
    assert Counter(key.axis for key in keys) == {"nominal": 4, "table_height": 2}


def test_noise_is_gaussian_and_pinned():
    draws = np.concatenate([noise.gaussian(7, "reading", step, 6) for step in range(5000)])
    assert stats.kstest(draws, "norm").pvalue > 0.01
    assert hashlib.sha256(draws.astype("<f8").tobytes()).hexdigest()[:16] == "afd35dd63c62b56c"


def test_no_maths_library_could_round_the_noise_otherwise():
    scaled = noise.quantiles() * 10**noise.DECIMALS
    # A last-bit error in a quantile is under 1e-9 here.
    assert np.abs(scaled % 1 - 0.5).min() > 1e-6


def test_a_users_ladder_replaces_one_axis_however_it_was_saved(tmp_path):
    file = tmp_path / "mine.toml"
    file.write_bytes(b"\xef\xbb\xbf\r\n[Control_Rate]\r\nHz = [19, 18, 17, 16, 15]\r\n")
    ladders = load_ladders(file)
    assert ladders.label("control_rate", 5) == "15 Hz"
    assert ladders.table["camera_fov"] == load_ladders().table["camera_fov"]
    assert Manifest(ladders).digest() != VERSION_1_DIGEST
    assert Manifest(load_ladders(BUILT_IN)).digest() == VERSION_1_DIGEST


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[control_rat]\nhz = [1, 2, 3, 4, 5]", "Did you mean 'control_rate'"),
        ("[control_rate]\nkhz = [1, 2, 3, 4, 5]", "Did you mean 'hz'"),
        ("[control_rate]\nhz = [1, 2]", "five values"),
        ("[control_rate]\nhz = [0, 2, 3, 4, 5]", "hz = 0"),
        ("[control_rate]\nhz = [nan, 2, 3, 4, 5]", "hz = nan"),
        ("[control_rate]\nhz = 'fast'", "Can't read"),
        ("", "names no fault"),
        ("a = " + "[" * 5000, "Can't read"),
        ("#" * 70_000, "over 64 KB"),
    ],
    ids=range(9),
)
def test_a_bad_ladder_gets_one_line(tmp_path, text, message):
    (tmp_path / "bad.toml").write_text(text)
    with pytest.raises(InputError, match=message) as caught:
        load_ladders(tmp_path / "bad.toml")
    assert "\n" not in str(caught.value)


def test_a_fault_without_levels_says_how_to_run_it():
    with pytest.raises(InputError, match=r"camera_shift has no levels.*`rig`"):
        Manifest().keys(Selection(axes=["camera_shift"]))
