"""What a script does never moves a score."""

from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import libero_rig
from libero_rig.manifest import Manifest, Selection
from libero_rig.run.folder import RunFolder
from libero_rig.run.shards import deal
from tests.command_line import call
from tests.run.support import digests
from tests.scoring.conftest import SMALL
from tests.scoring.in_thread import IDLE
from tests.stock import episode_of, play_scripted


def act(observation):
    return [*np.sin(40 * observation["robot0_eef_pos"]), 0, 0, 0.1, 1]


def still(observation):
    return IDLE


act.cameras = still.cameras = ()


def usual(script, wait=10, trials=3, cap=None, policy=act, before_step=bool, env=None):
    env = env or script.open()
    for start in range(trials):
        script.begin(env, start, wait)
        try:
            for step in range(cap or script.max_steps):
                before_step((start, step))
                if script.step(env, policy(env.episode.observe())):
                    break
        except MemoryError as error:
            script.print(f"Caught exception: {error}")


@cache
def of_run(policy=act):
    return digests(libero_rig.evaluate(policy, **SMALL).rows)


def failing_at(*places):
    def before_step(place):
        if place in places:
            raise MemoryError("out of memory")

    return before_step


@pytest.mark.parametrize("wait", [0, 5, 15])
def test_any_wait_and_a_generous_cap_give_the_episodes_of_run(score, wait):
    done, rows = score(partial(usual, wait=wait, cap=30))
    assert done.returncode == 0 and digests(rows) == of_run()
    assert all(row.failure for row in rows)


@pytest.mark.parametrize("cap", [None, 10**9])
def test_a_policy_that_never_moves_fails_and_is_no_error(score, cap, monkeypatch):
    monkeypatch.setattr("libero_rig.execution.scoring.env.MAX_STILL_STEPS", 5)
    done, rows = score(partial(usual, policy=still, cap=cap))
    assert done.returncode == 0 and digests(rows) == of_run(still)


@pytest.mark.parametrize("step", [0, 5])
def test_a_swallowed_exception_is_an_error(score, step, caplog):
    done, rows = score(partial(usual, before_step=failing_at((1, step))))
    assert [row.outcome for row in rows] == ["failure", "error", "failure"]
    assert done.returncode == 1 and rows[1].tries == 3
    assert f"after {step} of its 8 steps" in rows[1].cause and "out of memory" in rows[1].cause
    (warning,) = caplog.messages
    assert "start 1" in warning and "swallowed an exception" in warning

    done, rows = score(usual)
    assert "2 reused, 1 run" in done.stdout and digests(rows) == of_run()
    assert not rows[1].resampled


def test_a_retry_is_no_second_chance(score):
    def unlucky(script):
        env = script.open()
        script.begin(env, 0)
        for _ in range(4):
            script.step(env, [0, 0, 1, 0, 0, 0, 1])
        usual(script, env=env)

    _, rows = score(unlucky)
    actions = RunFolder("run").trace(rows[0]).actions
    assert (actions[:4, 2] == 1).all() and (actions[4:, 2] != 1).all()
    assert [row.resampled for row in rows] == [True, False, False]


def test_an_environment_that_resets_by_itself_adds_no_score(score):
    def resetting(script):
        env = script.open()
        for start in range(3):
            script.begin(env, start)
            while not script.step(env, act(env.episode.observe())) and not env.episode.done:
                pass
            # To the start that comes next, to one that was played, and to one that isn't wanted.
            for other in (start + 1, start, 7):
                script.begin(env, other)
                script.step(env, act(env.episode.observe()))

    done, rows = score(resetting)
    assert done.returncode == 0 and digests(rows) == of_run()
    assert not any(row.resampled for row in rows)


def test_only_a_real_success_is_one(score):
    plan, seen = play_scripted(episode_of("libero_spatial", 0, start=1, cameras=())).actions, {}

    def replaying(script):
        env = script.open()
        for start in range(2):
            script.begin(env, start)
            steps = next((n for n, action in enumerate(plan, 1) if script.step(env, action)), None)
            seen[start] = steps, env.success

    # This shard has start 1 alone.
    keys = Manifest().keys(Selection(["libero_spatial"], [0], ["nominal"], starts=2))
    _, (row,) = score(replaying, starts=2, max_seconds=11, shard=f"{deal(keys, 2)[keys[1]]}/2")
    assert (row.start, row.outcome, row.steps) == (1, "success", len(plan))
    assert seen == {0: (1, False), 1: (len(plan), True)}


def test_a_false_start_is_no_try(score):
    def twice(script):
        env = script.open()
        script.begin(env, 0)
        script.step(env, [1, 1, 1, 0, 0, 0, 1])
        usual(script, env=env)

    longer = {"starts": 1, "max_seconds": 0.5}
    _, (row,) = score(twice, **longer)
    assert (
        row.tries == 1 and row.digest == libero_rig.evaluate(act, **SMALL | longer).rows[0].digest
    )


def test_a_cap_that_is_too_low_is_named_and_not_retried(score, caplog):
    faster = {"axis": "control_rate", "level": 5, "stop_after": 2}
    done, rows = score(partial(usual, cap=8), **faster)
    assert [(row.outcome, row.tries) for row in rows[:3]] == [("error", 1)] * 3
    (warning,) = caplog.messages
    for text in (warning, done.stderr):
        assert "its own step cap" in text and "cap of 40 steps" in text and "{max_steps}" in text

    done, rows = score(usual, **faster)
    assert done.returncode == 0 and [row.steps for row in rows] == [40] * 3 + [8] * 3


def test_an_error_names_a_placeholder_that_was_not_filled_in(score):
    done, _ = score(partial(usual, trials=0), "--suite", "{task_suite}", "${HOME}")
    assert done.returncode == 1 and "{task_suite} was left as it is" in done.stderr


def test_a_sample_tells_a_script_of_no_more_starts_than_it_takes(score):
    told = []

    def counting(script):
        told.append(int(script.variables["LIBERO_RIG_STARTS"]))
        usual(script, trials=told[-1])

    done, rows = score(counting, starts=50, episodes=2)
    assert done.returncode == 0 and told[-1] == 1 + max(row.start for row in rows) < 50


def test_a_script_that_stops_early_leaves_episodes_missing(score):
    done, rows = score(partial(usual, trials=2), axis="base_pose")
    assert done.returncode == 1 and "without beginning task 0, start 2" in done.stderr
    assert digests(rows).items() < of_run().items()
    assert len(RunFolder("run").missing()) == 16


def test_a_crash_costs_only_its_episode(score):
    def crash(place):
        assert place != (1, 3), "a bug"

    done, rows = score(partial(usual, before_step=crash))
    assert [row.outcome for row in rows] == ["failure", "error", "failure"]
    assert "status 1" in rows[1].cause and "AssertionError: a bug" in rows[1].cause
    assert "Traceback" in Path(done.stderr.rpartition(" are in ")[2].strip(".\n")).read_text()


def test_a_script_that_hangs_is_ended_and_launched_again(score, monkeypatch):
    hangs = []
    clock = SimpleNamespace(monotonic=lambda: 1 + 601 * len(hangs))
    monkeypatch.setattr("libero_rig.execution.scoring.launch.time", clock)

    def hanging(script):
        def hang(place):
            if place == (1, 3) and Path("run").exists() and not hangs:
                hangs.append(place)
                script.stopped.wait()

        usual(script, before_step=hang)

    done, rows = score(hanging)
    ((attempt,),) = RunFolder("run").tries().values()
    assert "no step for 600 s" in attempt.cause and len(attempt.actions) == 3
    assert done.returncode == 0 and digests(rows) == of_run()


def test_a_dead_server_stops_the_run(score):
    dead = failing_at(*((start, 0) for start in range(50)))
    done, rows = score(partial(usual, trials=50, before_step=dead), starts=50, stop_after=3)
    assert "Stopped after" in done.stderr and "out of memory" in done.stderr
    assert rows and not any(row.scored for row in rows)


def test_other_episodes_end_at_once_and_shards_join(score):
    steps = []

    def counted(script):
        steps.clear()
        usual(script, before_step=steps.append)

    for shard in range(3):
        _, rows = score(counted, shard=f"{shard}/3")
        assert len(steps) <= 8 + 2 and len(rows) == shard + 1
    assert digests(rows) == of_run()


def test_copies_share_one_condition_and_know_their_numbers(score):
    told = set()

    def numbered(script):
        told.add((script.command[1], script.variables["LIBERO_RIG_WORKER"]))
        usual(script)

    _, rows = score(numbered, "--gpu={worker}", workers=3)
    assert told == {(f"--gpu={n}", str(n)) for n in range(3)} and digests(rows) == of_run()
    assert len(list(Path("run/logs").iterdir())) == 3


def test_a_rig_file_runs_as_it_does_in_run(score):
    Path("rig.toml").write_text("[action_frame]\ndegrees = 10\n[control_rate]\nhz = 10")
    narrowed = {"axis": [], "starts": 1, "rig": "rig.toml"}
    _, rows = score(usual, **narrowed)
    assert len(rows) == 4
    assert digests(rows) == digests(libero_rig.evaluate(act, **SMALL | narrowed).rows)


def test_poses_are_recorded_as_poses(score):
    def posing(script):
        env = script.open()
        script.begin(env, 0)
        for _ in range(8):
            script.step(env, [-0.1, 0, 1.1, 3.14, 0, 0, -1], absolute=True)

    _, (row,) = score(posing, starts=1)
    assert row.scored and RunFolder("run").provenance.settings["absolute"]


def test_the_suite_is_the_scripts_own_unless_one_is_named(score):
    def on_goal(script):
        usual(script, env=script.open(suite="libero_goal"))

    done, _ = score(on_goal)
    assert "plays libero_goal, and not libero_spatial" in done.stderr
    _, rows = score(on_goal, suite=[])
    assert [row.suite for row in rows] == ["libero_goal"] * 3


@pytest.mark.parametrize(
    ("script", "options", "said"),
    [
        (lambda script: script.open(control_freq=10), {}, "control_freq of 10"),
        (lambda script: script.open().reset(None), {}, "set_init_state"),
        (lambda script: None, {}, "keeps PYTHONPATH"),
        (lambda script: 1 / 0, {}, "ZeroDivisionError"),
        (usual, {"axis": "inference_latency"}, "only single actions are seen"),
    ],
)
def test_what_cannot_be_scored_is_refused_in_one_line(score, script, options, said):
    done, _ = score(script, **options)
    assert done.returncode == 1 and said in done.stderr and done.stderr.count("\n") == 1
    assert not Path("run").exists()


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("--starts 8", "--starts is for scoring. Add --out"),
        ("--timeout 5", "--timeout is for scoring"),
        ("--axis base_pose", "one --axis at one --level"),
        ("--axis base_pose --level 1 --level 2", "one --axis at one --level"),
    ],
)
def test_options_that_need_a_folder_are_refused_without_one(words, said):
    done = call("exec", *words.split(), "--", "true")
    assert done.returncode == 1 and said in done.stderr
