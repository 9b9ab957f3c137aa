"""One folder holds one policy: another is refused, and the same one never is."""

import contextlib
import itertools
import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from libero_rig import InputError, RigError, evaluate, make
from libero_rig.execution import guard
from libero_rig.report import Report
from libero_rig.run.folder import RunFolder
from libero_rig.run.merge import merge
from tests.command_line import call
from tests.policies import servers
from tests.run.support import contents, edit

TINY = {"suite": "libero_object", "task": 0, "axis": "nominal", "starts": 2, "max_seconds": 0.3}
# The weights act only from the third step, so no first answer can tell two checkpoints apart.
LATE = """
import os, numpy as np
class Policy:
    cameras = ()
    def __init__(self, ckpt="", device="cpu", api_key=""):
        self.weights = {}
    def reset(self): self.steps = 0
    def act(self, observation):
        self.steps += 1
        return np.full(7, 0.1 if self.steps < 3 else float(np.sum(self.weights)))
"""
WAYS_TO_LOAD = {
    "an argument": "np.load(ckpt)",
    "its own path": "np.load('latest.npy')",
    "text": "float(open('latest.txt').read())",
    "native code": "np.frombuffer(__import__('subprocess').check_output(['cat', 'latest.raw']))",
    "a module": "__import__('helper_' + os.path.basename(os.getcwd())).GAIN",
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, request):
    if not request.node.get_closest_marker("integration"):
        request.getfixturevalue("in_process")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)


def save(gain):
    np.save("latest.npy", [gain])
    Path("latest.txt").write_text(str(gain))
    Path("latest.raw").write_bytes(np.float64(gain).tobytes())
    Path(f"helper_{Path.cwd().name}.py").write_text(f"GAIN = {gain}")


def run(out="run", way="an argument", arguments=None, **changes):
    sys.modules.pop(f"helper_{Path.cwd().name}", None)
    Path("p.py").write_text(LATE.format(WAYS_TO_LOAD[way]))
    arguments = arguments or ({"ckpt": "latest.npy"} if way == "an argument" else {})
    return evaluate("p.py:Policy", out, arguments=arguments, **TINY | changes)


@pytest.mark.parametrize("way", WAYS_TO_LOAD)
def test_other_weights_are_refused_by_name_and_the_first_resume(way):
    save(0.1)
    run(way=way)
    before = contents("run")
    save(0.1000001)
    for wider in ({}, {"starts": 3}, {"suite": "libero_goal"}):
        with pytest.raises(InputError, match=r"(latest|helper|weights).* has changed"):
            run(way=way, **wider)
    assert contents("run") == before
    save(0.1)
    assert run(way=way, starts=3).reused == 2


def test_a_moved_checkpoint_another_gpu_and_a_new_key_are_the_same_policy():
    save(0.1)
    run(arguments={"ckpt": "latest.npy", "device": "cuda:0", "api_key": "first-key"})
    shutil.move("latest.npy", "kept.npy")
    assert run(arguments={"ckpt": "kept.npy", "device": "cuda:1", "api_key": "other"}).reused == 2


def test_a_refusal_can_be_overruled_once_and_is_recorded():
    save(0.1)
    run()
    save(0.2)
    assert run(starts=3, same_policy=True).reused == 2
    assert "latest.npy" in RunFolder("run").sessions()[-1].overruled
    assert "latest.npy" in Report.of("run").json()
    assert run(starts=4).reused == 3
    save(0.3)
    with pytest.raises(InputError, match="has changed"):
        run()


def test_a_class_that_reads_its_weights_for_each_episode_stops_when_they_change():
    save(0.1)
    Path("p.py").write_text(
        "import subprocess, numpy as np\n"
        "class Policy:\n"
        "    cameras = ()\n"
        "    def __init__(self): self.gain, self.steps = float(open('latest.txt').read()), 0\n"
        "    def act(self, observation):\n"
        "        self.steps += 1\n"
        "        if self.steps == 6: subprocess.run('echo 0.5 > latest.txt', shell=True)\n"
        "        return np.full(7, self.gain)\n"
    )
    with pytest.raises(RigError, match=r"middle of the run.*latest\.txt"):
        evaluate("p.py:Policy", "run", **TINY)
    assert len(list(RunFolder("run").scored())) == 1


class Model:
    cameras = ()

    def __init__(self):
        self.weights, self.built_at, self.calls = np.zeros(300_000), time.time(), 0
        self.table, self.buffer = {"gain": 1.0, "nested": {"bias": [0.0, 1.0]}}, np.empty((16, 7))


class Single(Model):
    def act(self, observation):
        self.calls += 1
        return np.zeros(7)


class Batched(Model):
    def act_batch(self, observations):
        self.calls += 1
        self.buffer[: len(observations)] = 0
        return self.buffer[: len(observations)]


@pytest.mark.parametrize("kind", [Single, Batched])
def test_an_object_is_known_by_what_it_holds_and_not_by_its_counters(kind):
    model = kind()
    evaluate(model, "run", **TINY)
    assert evaluate(model, "run", **TINY).reused == evaluate(kind(), "run", **TINY).reused == 2
    changes = {
        "weights": lambda model: model.weights.fill(1e-9),
        "gain": lambda model: model.table.update(gain=2.0),
        "bias": lambda model: model.table["nested"]["bias"].append(2.0),
        "keys": lambda model: model.table.update(new=1),
    }
    for name, change in changes.items():
        change(changed := kind())
        with pytest.raises(InputError, match=f"{name}.* has changed"):
            evaluate(changed, "run", **TINY)


def test_a_notebooks_code_and_globals_are_part_of_its_policy():
    def cell(factor, gain):
        notebook = {"__name__": "__main__", "config": {"gain": gain}}
        source = (
            f"def late(z): return {factor} * config['gain'] * (z > 9)\n"
            "def act(observation): return [late(observation['robot0_eef_pos'][2])] * 7\n"
        )
        exec(compile(source, "<cell>", "exec"), notebook)
        return notebook["act"]

    evaluate(cell(1, 1), "run", **TINY)
    assert evaluate(cell(1, 1), "run", **TINY).reused == 2
    for changed, name in ((cell(2, 1), "late:code"), (cell(1, 2), "gain")):
        with pytest.raises(InputError, match=name):
            evaluate(changed, "run", **TINY)


@pytest.mark.integration
def test_what_was_set_in_an_imported_module_reaches_the_workers():
    Path("my_settings.py").write_text("GAIN = 0.1\ndef act(observation): return [GAIN] * 7")
    code = (
        "import libero_rig, my_settings; my_settings.GAIN = 0.25\n"
        f"libero_rig.evaluate(my_settings.act, 'run', workers=1, **{TINY})"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
    folder = RunFolder("run")
    assert folder.trace(next(folder.rows())).actions[0, 0] == 0.25


class Checkpoint:
    """A model behind a server that says nothing of itself."""

    seeds = itertools.count()

    def __init__(self, shift=0.0, noise=0.0):
        self.shift, self.noise, self.queries = shift, noise, 0
        # No two draw alike, and yet the tests repeat.
        self.random = np.random.default_rng(next(self.seeds))

    def __call__(self, request):
        self.queries += 1
        mean = np.append(0.3 * np.sin(90 * request["observation/state"][:6]) + self.shift, -1)
        return mean + self.noise * self.random.standard_normal((10, 7))


def served(url, out="run", **changes):
    return evaluate("pi05", out, name="mine", server=url, **TINY | changes)


@pytest.mark.parametrize("noise", [0.0, 0.05])
def test_a_server_is_known_by_its_answers(noise):
    with servers.pi05(Checkpoint(noise=noise)) as url:
        served(url)
    with servers.pi05(same := Checkpoint(0.002, noise)) as url:
        assert served(url).reused == 2 and same.queries <= (24 if noise else 4)
    with servers.pi05(Checkpoint(0.5, noise)) as url:
        with pytest.raises(InputError, match="other actions for the same observations"):
            served(url, starts=3)
        served(url, "other", starts=4, shard="1/2")
    with pytest.raises(InputError, match="other actions"):
        merge(["run", "other"], "merged")


def served_pair(noise):
    with servers.pi05(Checkpoint(0, noise)) as one, servers.pi05(Checkpoint(0.5, noise)) as other:
        served([one, other], "pair")


@pytest.mark.parametrize("noise", [0.0, 0.05])
def test_two_servers_must_hold_one_checkpoint(noise):
    with servers.pi05(Checkpoint(0, noise)) as one, servers.pi05(Checkpoint(0, noise)) as other:
        served([one, other])
    with pytest.raises(InputError, match="Server 2 of libero_object holds another checkpoint"):
        served_pair(noise)
    assert not Path("pair").exists()


def test_a_short_run_is_its_own_evidence():
    options = {"axis": "actuation_gain", "level": 1, "starts": 4, "max_seconds": 0.25}
    with servers.pi05(model := Checkpoint()) as url:
        served(url, **options)
        assert model.queries == 8
        model.shift = 0.3
        with pytest.raises(InputError, match="other actions"):
            served(url, **options)


@pytest.mark.parametrize("crashes", [False, True])
def test_scores_are_withdrawn_if_a_server_changes_its_checkpoint_in_the_run(crashes, monkeypatch):
    model = Checkpoint()
    monkeypatch.setattr(guard, "END_QUERIES", 1000 if crashes else 10)

    def swapping(request):
        if model.queries == 14:
            model.shift, model.queries = 0.3, 15
            assert not crashes
        return model(request)

    with servers.pi05(swapping) as url:
        with pytest.raises(RigError, match="became another policy"):
            served(url, starts=8, in_flight=1)
        assert not list(RunFolder("run").scored())
        model.shift = 0.0
        served(url, starts=8)
        served(url, "calm", starts=8)
    assert [r.digest for r in RunFolder("run").rows()] == [
        r.digest for r in RunFolder("calm").rows()
    ]


def test_failures_are_withdrawn_if_a_servers_weights_turn_to_nan():
    model = Checkpoint()

    def spoiling(request):
        model.shift += np.nan if model.queries == 14 else 0
        return model(request)

    with servers.pi05(spoiling) as url, pytest.raises(RigError, match="became another policy"):
        served(url, starts=20, in_flight=1, stop_after=3)
    assert not list(RunFolder("run").scored())


@pytest.mark.parametrize(("shift", "scored"), [(0.0, 5), (0.3, 0)])
def test_ctrl_c_keeps_the_latest_scores_only_if_they_are_the_policys(shift, scored, monkeypatch):
    model, store = Checkpoint(), guard.GuardedFolder.store

    def store_until_ctrl_c(self, records, is_end):
        for record in records:
            store(self, [record], is_end=is_end)
            stored = len(list(self.read().rows()))
            model.shift = shift if stored > 1 else 0.0
            if stored == 5:
                raise KeyboardInterrupt
        return [record.row for record in records]

    monkeypatch.setattr(guard.GuardedFolder, "store", store_until_ctrl_c)
    with servers.pi05(model) as url, pytest.raises((RigError, KeyboardInterrupt)) as stop:
        served(url, starts=20, in_flight=1)
    assert stop.type is (RigError if shift else KeyboardInterrupt)
    assert len(list(RunFolder("run").scored())) == scored


BATCHED = {"chunk_size": 8, "max_batch_size": 4}
LONGER = TINY | {"starts": 34, "max_seconds": 0.05, "name": "n"}


def test_a_batching_server_is_questioned_beside_its_first_episodes():
    with servers.harness(lambda _: np.zeros((8, 7)), **BATCHED) as url:
        evaluate("vla-eval", "run", server=url, **LONGER | {"starts": 17})
    (session,) = RunFolder("run").sessions()
    assert [answer.start for answer in session.fingerprint.answers] == [0, 0, 1, 1, 2, 2, 3, 3]


def test_of_two_shards_that_begin_together_the_second_to_answer_is_refused(monkeypatch):
    examine = guard.GuardedFolder._examine_beside_episodes

    def after_the_other_shard(self):
        monkeypatch.setattr(guard.GuardedFolder, "_examine_beside_episodes", examine)
        with servers.harness(lambda _: np.full((8, 7), 0.5), **BATCHED) as other:
            evaluate("vla-eval", "run", server=other, shard="1/2", **LONGER)
        examine(self)

    monkeypatch.setattr(guard.GuardedFolder, "_examine_beside_episodes", after_the_other_shard)
    with (
        servers.harness(lambda _: np.zeros((8, 7)), **BATCHED) as url,
        pytest.raises(InputError, match="other actions"),
    ):
        evaluate("vla-eval", "run", server=url, shard="0/2", **LONGER)
    assert len(list(RunFolder("run").rows())) == 17


def test_launchers_are_told_apart_by_their_weights():
    first, neighbour = Single(), Single()
    neighbour.weights += 1e-6
    with servers.launched(first) as one, servers.launched(neighbour) as other:
        evaluate("launcher", "run", name="mine", server=one, **TINY)
        for urls in (other, [one, other]):
            with pytest.raises(InputError, match="weights has changed"):
                evaluate("launcher", "run", name="mine", server=urls, **TINY)


def test_folders_of_two_checkpoints_are_two_policies_and_shards_are_one():
    for name, gain, shard in (("a", 0.1, "0/2"), ("b", 0.1, "1/2"), ("c", 0.2, "1/2")):
        save(gain)
        run(name, shard=shard)
    assert Report.of("a", "b").outcomes.policies == ("Policy",)
    assert Report.of("a", "c").outcomes.policies == ("a", "c")
    with pytest.raises(InputError, match="has changed"):
        merge(["a", "c"], "merged")


def test_a_folder_with_no_fingerprint_is_checked_by_its_episodes():
    """As one of format 1 is."""
    Path("p.py").write_text("def act(o): return [float(open('latest.txt').read())] * 7")
    save(0.1)
    evaluate("p.py:act", "run", **TINY)
    edit("run", "UPDATE sessions SET json = json_remove(json, '$.fingerprint')")
    assert evaluate("p.py:act", "run", **TINY).reused == 2
    save(0.3)
    with pytest.raises(InputError, match="other actions"):
        evaluate("p.py:act", "run", **TINY)


@pytest.mark.integration
def test_the_command_says_what_it_reused_and_a_late_worker_must_hold_the_same_weights():
    save(0.1)
    # The first worker dies in its second episode, after training has saved again.
    Path("p.py").write_text(
        LATE.format("np.load('latest.npy')").replace(
            "        self.steps += 1\n",
            "        self.steps += 1\n"
            "        if self.steps == 5 and os.path.exists('armed'):\n"
            "            os.system('rm armed; cp next.npy latest.npy'); os._exit(1)\n",
        )
    )
    options = TINY | {"out": "run", "workers": 1}
    assert "0 reused, 2 run" in call("run", "p.py:Policy", **options).stdout
    assert "2 reused, 1 run" in call("run", "p.py:Policy", **options | {"starts": 3}).stdout
    np.save("next.npy", [0.2])
    Path("armed").touch()
    done = call("run", "p.py:Policy", **options | {"starts": 6})
    assert done.returncode == 1 and "A worker loaded another policy" in done.stderr
    assert len(list(RunFolder("run").scored())) == 3
    assert json.loads(Path("run/run.json").read_text())["format"] == 2


def first_hand_x_m(start):
    with contextlib.closing(make("libero_object", 0, cameras=False)) as env:
        return env.reset(options={"start": start})[0]["robot0_eef_pos"][0]


def failing_at(hand_x_m):
    def act(observation):
        hand_m = observation.get("robot0_eef_pos", observation.get("observation/state"))
        if any(abs(hand_m[0] - x_m) < 1e-7 for x_m in hand_x_m):
            raise ValueError("Not this one")
        return np.full((5, 7), hand_m[1])

    return act


@pytest.mark.parametrize("is_served", [False, True])
def test_a_policy_that_fails_on_some_starts_is_scored_on_the_others(is_served, tmp_path):
    act = failing_at([first_hand_x_m(0), first_hand_x_m(2)])
    with servers.pi05(act) as url:
        policy, options = ("pi05", {"server": url}) if is_served else (act, {})
        for starts in (17, 18):
            with pytest.raises(RigError, match=f"2 of {starts} episodes ended in an error"):
                one_step = TINY | {"starts": starts, "max_seconds": 0.05}
                evaluate(policy, tmp_path, name="n", **options, **one_step)


def test_a_server_that_fails_on_a_known_question_adds_no_score(tmp_path):
    with servers.pi05(failing_at([])) as url:
        evaluate("pi05", tmp_path, name="n", server=url, **TINY)
    with (
        servers.pi05(failing_at([first_hand_x_m(0)])) as url,
        pytest.raises(RigError, match=r"Can't confirm.*Not this one"),
    ):
        evaluate("pi05", tmp_path, name="n", server=url, **TINY | {"starts": 3})
    assert len(list(RunFolder(tmp_path).rows())) == 2
