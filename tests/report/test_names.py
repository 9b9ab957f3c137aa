import pytest

from benchmarks.synthetic import write_run, write_table
from libero_rig import Report, read_outcomes
from tests.command_line import command
from tests.report.made import study


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(path, weights="a", suite="libero_goal", start=0, **changes):
        rows = [("Policy", suite, task, "nominal", 0, start, 1) for task in range(2)]
        write_run(rows, tmp_path / path, identity={"weights": weights}, **changes)
        return path

    return run


def scored(*sources):
    return {count.policy: count.scored for count in Report.of(*sources).findings.counts}


@pytest.mark.parametrize("start", [0, 1])
@pytest.mark.parametrize(
    "change", [{"weights": "b"}, {"settings": {"renderer": "cpu", "image_size": 64}}, {"seed": 1}]
)
def test_namesakes_that_differ_are_named_after_their_folders(run, change, start):
    assert scored(run("x/run"), run("y/run", start=start, **change)) == {"x/run": 2, "y/run": 2}


def test_shards_pool_beside_another_policy(run):
    assert scored(run("a"), run("b", "b"), run("a2", start=1)) == {"a": 4, "b": 2}
    assert scored("a", "a2") == {"Policy": 4}


def test_a_checkpoint_for_each_suite_pools_only_if_nothing_else_differs(run):
    goal, long = run("goal"), run("long", "b", "libero_10")
    assert scored(goal, long) == {"Policy": 4}
    assert "different checkpoints" in Report.of(goal, long).json()
    assert scored(goal, run("seeded", "b", "libero_10", seed=1)) == {"goal": 2, "seeded": 2}
    assert scored(goal, long, run("rival", "c")) == {"goal": 2, "long": 2, "rival": 2}


def test_a_name_is_given_to_a_folder_or_a_table_and_a_path_may_hold_the_sign(run, report, tmp_path):
    write_table([("p", "libero_goal", 0, "nominal", 0, 0, 1)], tmp_path / "t.csv")
    sources = run("lr=1"), f"new={run('lr=2', 'b')}", "theirs=t.csv"
    assert [c["policy"] for c in report(*sources)["counts"]] == ["Policy", "new", "theirs"]
    assert scored("Policy=lr=2", "lr=1") == {"Policy": 2, "lr=1": 2}


def test_two_policies_never_get_one_name(run, refusal, tmp_path):
    run("a"), run("b", "b", start=1)
    assert "Can't call two policies 'p'" in refusal("p=a", "p=b")
    write_table([(p, "libero_goal", 5, "nominal", 0, 0, 1) for p in "ac"], tmp_path / "t.csv")
    assert "several policies" in refusal("p=t.csv")
    assert "also called 'a'" in refusal("a", "b", "t.csv")
    command("export", "b", "--csv", "b.csv")
    assert "would overwrite an input" in refusal("p=b.csv", "--json", "b.csv")


@pytest.mark.parametrize(
    ("change", "named"),
    [({"weights": "b"}, "policies under one name"), ({"seed": 1}, "seeds"),
     ({"settings": {"renderer": "gl"}}, "renderers"),
     ({"settings": {"renderer": "cpu", "image_size": 64}}, "settings")],
)  # fmt: skip
def test_an_export_is_held_to_the_same_list(run, refusal, change, named):
    command("export", run("b", start=1, **change), "--csv", "b.csv")
    assert f"different {named}" in refusal(run("a"), "b.csv")
    assert scored("a", "b=b.csv") == {"Policy": 2, "b": 2}


def test_checkpoints_are_ordered_by_their_numbers_unless_the_user_names_them():
    steps = ("step-1500", "step-750", "step-0")
    assert read_outcomes(*(study({}, policy=name) for name in steps)).policies == steps[::-1]
    assert read_outcomes({name: study({}) for name in steps}).policies == steps
