"""The Python interface, beside the command line."""

import inspect
import re
from importlib.metadata import version

import pytest
import typer

import libero_rig
from libero_rig.cli.app import app
from libero_rig.report.failure_rows import REPLAYS
from libero_rig.studies.tolerance import EPISODES_PER_TASK
from tests.command_line import command

# Python's names carry their unit, and a dict has a plural name.
RENAMED = {"arg": "arguments", "wait": "wait_s", "timeout": "timeout_s"}
ONE_EPISODE = {"suite": "libero_goal", "task": 0, "starts": 1, "max_seconds": 0.1, "workers": 1}


def options_of(name):
    options = typer.main.get_command(app).commands[name].params
    return {option.opts[0].removeprefix("--").replace("-", "_"): option for option in options}


def test_evaluate_takes_the_options_of_run_with_their_names_and_defaults():
    options = {RENAMED.get(name, name): option for name, option in options_of("run").items()}
    taken = inspect.signature(libero_rig.evaluate).parameters
    assert set(options) == set(taken)
    assert all(o.required or o.default == taken[name].default for name, o in options.items())


def test_the_defaults_that_help_repeats_to_stay_quick_are_the_librarys():
    assert options_of("tolerance")["per_task"].default == EPISODES_PER_TASK
    assert options_of("report")["max_replays"].help.endswith(f"[default: {REPLAYS}]")
    method = {name: options_of("report")[name].default for name in ("interval", "blocks", "seed")}
    assert libero_rig.Method(**method) == libero_rig.Method()


@pytest.mark.parametrize(
    "function",
    [getattr(libero_rig, name) for name in ("evaluate", "make", "make_vec", "read_outcomes")]
    + [libero_rig.Report.of, libero_rig.Method],
)
def test_help_explains_every_parameter(function):
    explained = re.findall(r"^    (\w[\w, ]*):", inspect.getdoc(function), re.M)
    assert set(inspect.signature(function).parameters) <= set(", ".join(explained).split(", "))


@pytest.mark.parametrize(
    ("name", "value"),
    [("name", 500), ("max_seconds", "long"), ("shard", (0, 2)), ("arguments", "a=1"), ("out", 3)],
)
def test_a_value_of_the_wrong_type_is_named(name, value):
    with pytest.raises(libero_rig.InputError, match=f"`{name}` can't be"):
        libero_rig.evaluate("scripted", **ONE_EPISODE | {name: value})


def test_none_is_a_filter_that_was_not_given(in_process):
    unset = dict.fromkeys(["level", "bddl", "server"])
    assert len(libero_rig.evaluate("scripted", axis="base_pose", **ONE_EPISODE, **unset).rows) == 6


def test_the_package_has_its_version():
    assert libero_rig.__version__ == version("libero-rig")


def test_check_gives_the_policy_its_seed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = "import numpy\ndef act(observation):\n    return numpy.random.rand(1000, 7) / 9\n"
    (tmp_path / "sampler.py").write_text(source)

    def first_action(seed):
        printed = command("check", "sampler.py:act", seed=seed, **ONE_EPISODE)
        return re.search("First action.*", printed)[0]

    assert first_action(1) == first_action(1) != first_action(2)
