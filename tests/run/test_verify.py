import imageio_ffmpeg
import msgspec
import numpy as np
import pytest
from PIL import Image

import libero_rig
from benchmarks import synthetic
from libero_rig import InputError
from libero_rig.episode import Settings
from libero_rig.manifest import Key, Manifest
from libero_rig.policies.resolve import resolve_policy
from libero_rig.run.folder import RunFolder
from libero_rig.run.jobs import Job, play_job
from libero_rig.run.records import EpisodeId
from libero_rig.run.replay import CAPTION_HEIGHT, choose_episode, replay, retrace
from libero_rig.run.trace import Trace
from libero_rig.run.verify import check_episode
from tests.run.support import FORMAT_1, call, edit, policy

OTHER_CPU = {
    "NUMBA_CPU_NAME": "generic",
    "GLIBC_TUNABLES": "glibc.cpu.hwcaps=-FMA,-FMA4,-AVX2",
}
KEY = Key("libero_object", 0, "actuation_gain", 1, 0)


def played(name, key=KEY, settings=None):
    source, job = resolve_policy(name), Job(Manifest().entry(key), settings or Settings())
    row, packed, _ = play_job(source.load(), source.traits(), job)
    return row, Trace.unpack(packed)


@pytest.fixture(scope="module")
def success():
    row, trace = played("scripted")
    assert row.success
    return row, trace


def check(row, trace, *, elsewhere=False, settings=None):
    """With a fresh digest, as a careful forger would make, so that physics has to tell."""
    row = row._replace(digest=trace.digest(row), platform="other" if elsewhere else row.platform)
    return check_episode(Manifest(), settings or Settings(), (row, trace.pack()))


def shifted(trace, field, index, amount):
    values = getattr(trace, field).copy()
    values[index] += amount
    return trace._replace(**{field: values})


def test_an_honest_episode_is_exact(success):
    assert check(*success).verdict == "exact"
    assert check(*played(policy("nan"))).verdict == "exact"


def test_rounding_is_drift_only_on_another_platform(success):
    row, trace = success
    rounded = shifted(trace, "checkpoints", (0, 1), 1e-11)
    assert check(row, rounded).verdict == "mismatch"
    assert check(row, rounded, elsewhere=True).verdict == "drift"


@pytest.mark.parametrize("elsewhere", [False, True])
def test_physics_exposes_a_forgery(success, elsewhere, monkeypatch):
    monkeypatch.setattr("libero_rig.run.verify.NUDGES", (1e-12, 1e-6))
    row, trace = success
    steered = check(row, shifted(trace, "actions", (3, 1), 0.3), elsewhere=elsewhere)
    assert steered.verdict == "mismatch" and "from the stored state" in steered.reason
    moved = check(row, shifted(trace, "checkpoints", (0, 10), 0.05), elsewhere=elsewhere)
    assert moved.verdict == "mismatch"
    short = Settings(max_seconds=0.3)
    row, trace = played(policy("wander"), settings=short)
    claimed = check(row._replace(outcome="success"), trace, elsewhere=elsewhere, settings=short)
    assert "claims success at step 6" in claimed.reason


def test_an_easier_episode_cannot_pass_for_a_harder_one(success):
    row, trace = success
    assert "manifest" in check(row._replace(level=5), trace).reason
    assert "budget" in check(row._replace(outcome="failure"), trace).reason


def test_verify_names_the_edited_episodes(own_run):
    first = "WHERE task = 0 AND start = 0 AND axis = ?"
    edit(own_run, f"UPDATE episodes SET outcome = 'success' {first}", "nominal")
    others = Trace("", [8], np.zeros((8, 7)), np.zeros((1, 1))).pack().actions
    where = f"WHERE id = (SELECT trace FROM episodes {first})"
    edit(own_run, f"UPDATE traces SET actions = ? {where}", others, "base_pose")
    done = call("verify", own_run, workers=1)
    *named, summary = done.stdout.splitlines()
    assert done.returncode == 1 and summary == "Confirmed 10 of 12 episodes: 10 bit for bit."
    assert sorted(line.split(":")[0] for line in named) == [
        "libero_object task 0, base_pose level 3, start 0",
        "libero_object task 0, nominal level 0, start 0",
    ]


def test_format_1_still_verifies():
    folder = RunFolder(FORMAT_1)
    for row in folder.rows():
        stored = (row, *folder.packed_traces([row]))
        settings = msgspec.convert(folder.provenance.settings, Settings)
        assert check_episode(folder.manifest, settings, stored).verdict in ("exact", "drift")


@pytest.mark.slow
def test_verify_passes_under_another_cpus_arithmetic(tmp_path):
    libero_rig.evaluate("scripted", tmp_path, task=1, axis="control_rate", level=4, starts=1)
    done = call("verify", tmp_path, env=OTHER_CPU)
    assert done.returncode == 0, done.stdout
    assert "Confirmed 8 of 8" in done.stdout


def test_a_replay_is_held_to_its_checkpoints(success):
    row, trace = success
    job = Job.from_setup(row.id, trace.setup)
    episode = job.begin()
    episode.rig.data.qpos[0] += 0.2
    assert len(list(retrace(episode, trace))) == row.steps
    assert episode.success and np.array_equal(episode.checkpoint(), trace.checkpoints[-1])


def test_replay_makes_a_gif_beside_its_twin_and_an_mp4(small_run, tmp_path):
    folder = RunFolder(small_run)
    episode = EpisodeId("", "libero_object", 0, "base_pose", 3, 0)
    replay(folder, episode, tmp_path / "twin.gif", twin=True, size=64)
    with Image.open(tmp_path / "twin.gif") as gif:
        assert gif.size == (4 * 64, 64 + CAPTION_HEIGHT)
        first = np.asarray(gif.convert("RGB"), int)[CAPTION_HEIGHT:]
        gif.seek(8)
        last = np.asarray(gif.convert("RGB"), int)[CAPTION_HEIGHT:]
    assert np.abs(first - last).mean() > 1
    assert np.abs(first[:, :128] - first[:, 128:]).mean() > 1
    replay(folder, episode, tmp_path / "one.mp4", size=33)
    assert imageio_ffmpeg.count_frames_and_secs(tmp_path / "one.mp4")[0] == 9 + 20
    with pytest.raises(InputError, match="doesn't hold"):
        replay(folder, episode._replace(start=9), tmp_path / "none.mp4")


def test_replay_chooses_the_mildest_failure_that_fits(tmp_path):
    outcomes = {("nominal", 0): 1, ("base_pose", 1): 1, ("base_pose", 4): 0, ("camera_fov", 2): 0}
    episodes = [("p", "libero_goal", 0, *condition, 0, won) for condition, won in outcomes.items()]
    folder = RunFolder(synthetic.write_run(episodes, tmp_path))
    assert choose_episode(folder).key[2:4] == ("camera_fov", 2)
    assert choose_episode(folder, axis="base_pose", level=None).level == 4
    assert choose_episode(folder, axis="base_pose", level=1).success
    with pytest.raises(InputError, match="doesn't hold task 3"):
        choose_episode(folder, task=3)
