"""`check` and `preflight`."""

import numpy as np
import pytest
from PIL import Image

from libero_rig import RigError
from libero_rig.manifest import Manifest, Selection
from libero_rig.policies.base import PolicySpec
from libero_rig.run.folder import RunFolder
from libero_rig.spec import Settings
from libero_rig.studies.check import MARGIN, Probe, estimate, most_steps
from libero_rig.studies.preflight import SuiteResult, parse_published
from libero_rig.studies.symptoms import symptoms
from tests.command_line import call, command
from tests.policies import servers
from tests.policies.models import KEY, Playback, still, success

ONE_EPISODE = ("--suite", KEY.suite, "--task", KEY.task, "--starts", 1, "--workers", 1)


def test_check_saves_exactly_what_the_server_got_and_tries_every_server(tmp_path):
    first, second, path = still("pi05"), still("pi05"), tmp_path / "shown.png"
    with servers.pi05(first) as one, servers.pi05(second) as other:
        text = command("check", "pi05", "--server", one, "--server", other, "--picture", path)
    saved = np.asarray(Image.open(path))[MARGIN : MARGIN + 224]
    for left, key in ((MARGIN, "observation/image"), (256 + 2 * MARGIN, "observation/wrist_image")):
        assert np.array_equal(saved[:, left : left + 224], first.requests[0][key])
    assert second.requests and text.count("valid replies of 5 steps") == 2
    assert "107,000 episodes" in text and "Warning" not in text


def test_check_fails_on_a_bad_reply(tmp_path):
    for reply, message in ((np.zeros((10, 8)), "shape"), (np.full((10, 7), np.nan), "finite")):
        with servers.pi05(lambda _, r=reply: r) as url, pytest.raises(RigError, match=message):
            command("check", "pi05", "--server", url, "--picture", tmp_path / "shown.png")


def test_the_estimate_counts_steps_at_each_rate_and_takes_the_bottleneck():
    keys = Manifest().keys(Selection(["libero_spatial"], [0], ["control_rate"], [4, 5], starts=2))
    assert most_steps(Manifest(), keys, Settings()) == 2 * 11 * (20 + 5 + 100)
    probe = Probe("", "", {}, [np.zeros((5, 7))] * 2, queries_s=[9.0, 0.1], between_s=[1.0, 0.01])
    served = PolicySpec("", address="ws://host", in_flight=24, batch_size=8)
    assert estimate([probe], served, 1000, 50, workers=2) == pytest.approx((20, 2.5))
    assert estimate([probe], PolicySpec(""), 1000, 50, workers=2) == pytest.approx((11, 11))


def test_preflight_passes_a_model_that_works_under_its_published_settings(tmp_path):
    with servers.xvla(Playback("xvla")) as url:
        options = ("--server", url, "--name", "n", "--out", tmp_path, *ONE_EPISODE)
        text = command("preflight", "xvla", *options)
    assert all(part in text for part in ("900", "1 of 1", "97.6%", "(20.7 to 100.0)"))
    folder = RunFolder(tmp_path)
    assert '"max_seconds":45.0' in folder.trace(next(folder.rows())).setup
    assert not list(folder.scored())


def test_preflight_fails_a_reversed_gripper_and_says_so(tmp_path):
    (path := tmp_path / "mine.toml").write_text(
        'base = "openvla-oft"\n[published]\nmax_steps = { libero_10 = 16 }'
    )
    options = (*ONE_EPISODE, "--starts", 3)
    with servers.oft(lambda _: success()[0][:8]) as url:
        done = call("preflight", path, "--server", url, *options)
    assert done.returncode == 1 and "falls short on libero_10" in done.stderr
    assert "sign may be reversed" in done.stdout


def test_a_gap_must_be_more_than_chance():
    def short(successes, published):
        return SuiteResult("", successes, 100, 0, published, 0).falls_short

    assert not short(93, 0.98) and short(88, 0.98)
    assert not short(70, 0.746) and not short(80, None) and short(70, None)
    assert parse_published("97%").percent[KEY.suite] == 97
    assert parse_published("nora").percent[KEY.suite] == 74.6


@pytest.mark.parametrize(
    ("change", "absolute", "words"),
    [
        (lambda a: a * [1, 1, 1, 1, 1, 1, -1], False, "reversed"),
        (lambda a: a.clip([-9] * 6 + [0], 9), False, "never told to open"),
        (lambda a: a.clip(-9, [9] * 6 + [0]), False, "never closes"),
        (lambda a: a * ([0.05] * 3 + [1] * 4), False, "metres"),
        (lambda a: a * ([9] * 6 + [1]), False, "normalised"),
        (lambda a: np.add(a, [0, 0, 0, 3, 0, 0, 0]), False, "look like absolute"),
        (lambda a: a, True, "look like deltas"),
    ],
)
def test_each_mistake_made_on_a_human_demonstration_is_named(outside_data, change, absolute, words):
    actions = np.load(outside_data / "human_demo_spatial0.npz")["actions_0"]
    assert symptoms([actions], absolute=False, whole=True) == []
    (found,) = symptoms([change(actions)], absolute=absolute, whole=True)
    assert words in found
