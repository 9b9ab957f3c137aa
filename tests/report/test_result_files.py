"""The JSON results of lerobot and vla-eval, as sources of a report."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from vla_eval.config import EvalConfig
from vla_eval.results.collector import ResultCollector

from libero_rig import InputError, Report, read_outcomes
from libero_rig.tasks.catalog import task_record
from tests.command_line import command
from tests.policies import servers

LIBERO = "vla_eval.benchmarks.libero.benchmark:LIBEROBenchmark"
OURS = "libero_rig.integrations.vla_eval:RigBenchmark"
CRASH = {"metrics": {"success": False}, "failure_reason": "timeout"}


def lerobot(suite="libero_goal", episodes=4):
    """Task t succeeds in its first t episodes. Threads finish the tasks in any order."""
    tasks = [
        {
            "task_group": suite,
            "task_id": t,
            "metrics": {"successes": [k < t for k in range(episodes)]},
        }
        for t in (2, 0, 1)
    ]
    return {"per_task": tasks, "overall": {"avg_sum_reward": float("nan")}}


def vla_eval(suite="libero_goal", tasks=(4, 1), episodes=12, crashed=(), params=None, **config):
    """What the harness's own collector makes of episodes of which every third succeeds."""
    config = {"benchmark": LIBERO, "episodes_per_task": episodes} | config
    config = EvalConfig.from_dict(config | {"params": {"suite": suite} | (params or {})})
    collector = ResultCollector(config.resolved_name(), config.mode, {"success": "mean"})
    for task in tasks:
        for k in sorted(range(episodes), key=str):
            played = {"metrics": {"success": k % 3 == 0}, "steps": 100}
            episode = {"episode_id": k} | (CRASH if (task, k) in crashed else played)
            collector.record(task_record(suite, task).instruction, episode)
    return json.loads(collector.to_json(config.to_dict()))


@pytest.fixture
def saved(tmp_path):
    def save(document, name="eval/result.json"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(json.dumps(document, indent=2))
        return tmp_path / name

    return save


def outcomes_in(*sources, **options):
    return {(r.task, r.start): r.outcome for r in read_outcomes(*sources, **options).rows}


def cautions(*sources, **options):
    return " ".join(note.text for note in read_outcomes(*sources, **options).notes)


def test_lerobots_episodes_are_read_by_task_and_claim_no_start(saved):
    file = saved(lerobot())
    won = {(t, k): "success" if k < t else "failure" for t in range(3) for k in range(4)}
    assert outcomes_in(file) == won
    printed = " ".join(command("report", f"mine={file}").split())
    assert "mine" in printed and "not start by start" in printed
    assert "not start by start" in Report.of(file).html()


def test_lerobots_longer_limit_on_spatial_is_assumed_aloud_and_can_be_stated(saved):
    file, other = saved(lerobot("libero_spatial")), saved(vla_eval("libero_spatial"), "b/r.json")
    assert read_outcomes(file).budget_s == {"libero_spatial": 14}
    assert "280 steps on libero_spatial" in cautions(file, other)
    assert read_outcomes(file, fill={"max_steps": "220"}).budget_s == {"libero_spatial": 11}
    assert "time limit" not in cautions(file, fill={"max_steps": "220"})
    with pytest.raises(InputError, match="different budgets"):
        read_outcomes(file, other, fill={"max_steps": "280"})


def test_episodes_past_the_fifty_starts_are_left_out_aloud(saved):
    file = saved(lerobot(episodes=52))
    assert len(outcomes_in(file)) == 150 and "leaves out 6" in cautions(file)


def test_a_file_that_states_no_condition_takes_the_users(saved):
    fill = {"policy": "p", "axis": "base_pose", "level": "2"}
    table = read_outcomes(saved(lerobot()), fill=fill)
    assert table.policies == ("p",) and table.success_rate(axis="base_pose", level=2) == 0.25


def test_vla_evals_errors_are_no_failures_and_its_ids_are_starts(saved):
    file = saved(vla_eval(crashed=[(4, 3), (1, 10)]))
    won = {(t, k): "failure" if k % 3 else "success" for t in (1, 4) for k in range(12)}
    assert outcomes_in(file) == won | {(4, 3): "error", (1, 10): "error"}
    assert read_outcomes(file).rate().bounds == pytest.approx((7 / 24, 9 / 24))
    assert not cautions(file)


@pytest.mark.parametrize(("config", "missing"), [({}, 96), ({"max_tasks": 2}, 12)])
def test_what_it_was_asked_for_and_never_ran_is_missing(saved, config, missing):
    (count,) = Report.of(saved(vla_eval(**config))).findings.counts
    assert count.missing == missing


def test_early_releases_keep_success_beside_the_id_and_name_no_suite(saved):
    episodes = [
        {"episode_id": 10, "success": True, "steps": 9},
        {"episode_id": 2, "success": False},
    ]
    tasks = [{"task": task_record("libero_object", 7).instruction, "episodes": episodes}]
    file = saved({"benchmark": "LIBEROBenchmark", "config": {}, "tasks": tasks})
    assert outcomes_in(file) == {(7, 10): "success", (7, 2): "failure"}
    assert read_outcomes(file).suites_of("result") == ["libero_object"]


def test_our_own_class_states_its_condition_and_its_time(saved):
    params = {"axis": "control_rate", "level": 5, "tasks": [1, 4]}
    file = saved(vla_eval(benchmark=OURS, params=params))
    assert read_outcomes(file).success_rate(axis="control_rate", level=5) == 1 / 3
    assert read_outcomes(file).budget_s == {"libero_goal": 15}
    cut = saved(vla_eval(benchmark=OURS, params=params, max_steps=300), "cut/r.json")
    assert read_outcomes(cut).budget_s == {"libero_goal": 3}
    with pytest.raises(InputError, match="Can't use `fill` axis=nominal"):
        read_outcomes(file, fill={"axis": "nominal"})


def test_tasks_that_share_an_instruction_need_their_numbers(saved):
    document = vla_eval("libero_90", tasks=[0, 28], episodes=1)
    with pytest.raises(InputError, match="Several tasks of libero_90"):
        read_outcomes(saved(document))
    for episode, task in zip(document["tasks"][0]["episodes"], (0, 28), strict=True):
        episode["task_id"] = task
    assert set(outcomes_in(saved(document))) == {(0, 0), (28, 0)}


def test_files_are_one_policy_only_in_one_folder_and_from_one_model(saved):
    goal, long = vla_eval(), vla_eval("libero_10")
    first, beside = (
        saved(goal, "a/results/goal_aggregate.json"),
        saved(long, "a/results/long_aggregate.json"),
    )
    apart = saved(long, "b/results/long_aggregate.json")
    assert read_outcomes(first, beside, apart).policies == ("a/results", "b/results")
    renamed = saved(goal, "a/pi0.json"), saved(long, "a/oft.json")
    assert read_outcomes(*renamed).policies == ("oft", "pi0")
    other = saved(long | {"server_info": {"model_server": "Pi0"}}, "a/results/pi0_aggregate.json")
    for source in (other, saved(lerobot("libero_10"), "a/results/eval_info.json")):
        with pytest.raises(InputError, match=r"different settings.*Name them apart"):
            read_outcomes(first, source)


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        (
            vla_eval(benchmark="vla_eval.benchmarks.libero_pro:LIBEROProBenchmark"),
            "not LIBERO's own",
        ),
        (vla_eval(mode="live"), "doesn't wait for the model"),
        (vla_eval(max_steps=50), "took 100 steps, past the limit of 50"),
        (vla_eval(params={"suite": "libero_10"}), "libero_10 has no task"),
        (vla_eval(benchmark=OURS, params={"ladders": "slow.toml"}), "ladders of its own"),
        (vla_eval(tasks=[1, 1]), "Duplicate episode"),
        (lerobot("pusht"), "Unknown suite 'pusht'"),
        ({"per_episode": [], "aggregated": {}}, "lists no episodes by task"),
        ([1], "lists no episodes by task"),
    ],
    ids=range(9),
)
def test_what_would_be_read_wrongly_is_refused(saved, document, cause):
    with pytest.raises(InputError, match=f"result.json: .*{cause}"):
        read_outcomes(saved(document))


def test_whole_numbers_may_have_a_point(saved):
    rewritten = json.loads(json.dumps(vla_eval()), parse_int=float)
    assert outcomes_in(saved(rewritten, "other.json")) == outcomes_in(saved(vla_eval()))


@pytest.mark.integration
def test_the_real_harness_writes_what_is_read(tmp_path):
    queries = iter(range(100))

    def model(_):
        assert next(queries), "the first episode is an error"
        return np.zeros((8, 7))

    params = {"suite": "libero_goal", "tasks": [3], "axis": "base_pose", "level": 2}
    benchmark = {"benchmark": OURS, "episodes_per_task": 2, "params": params | {"max_seconds": 0.1}}
    with servers.harness(model, chunk_size=8) as url:
        config = {"server": {"url": url}, "output_dir": "results", "benchmarks": [benchmark]}
        (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
        words = [Path(sys.executable).with_name("vla-eval"), "run", "--config", "config.yaml"]
        subprocess.run([*words, "--no-docker"], cwd=tmp_path, timeout=600)
    (file,) = tmp_path.glob("results/*aggregate.json")
    table = read_outcomes(file)
    assert [(*row.key.cell, row.start, row.outcome) for row in table.rows] == [
        ("libero_goal", 3, "base_pose", 2, start, outcome)
        for start, outcome in enumerate(["error", "failure"])
    ]
    assert table.budget_s == {"libero_goal": 0.1}
