"""What `--help` shows, and that one meaning has one spelling."""

import re
import shlex
from collections import defaultdict
from importlib.metadata import version

import pytest
import typer

from libero_rig.cli.app import PURPOSES, app
from tests.command_line import call, command

COMMANDS = typer.main.get_command(app).commands
MOST_UNDER_A_HEADING = 10


def parsed(name, *words):
    return COMMANDS[name].make_context(name, list(words)).params


def sections(*words):
    """The lines under each heading of the help."""
    return dict(re.findall(r"^(\w[\w ]+):\n((?:  .*\n)+)", command(*words, "--help"), re.M))


def test_commands_stand_under_their_purpose():
    shown = sections()
    for purpose, functions in PURPOSES.items():
        assert re.findall(r"^  (\w+)", shown[purpose], re.M) == [f.__name__ for f in functions]


@pytest.mark.parametrize("words", [[], *([name] for name in COMMANDS)], ids=str)
def test_help_ends_on_examples_that_parse(words):
    heading, lines = sections(*words).popitem()
    examples = [shlex.split(line) for line in lines.replace("\\\n", "").splitlines()]
    assert heading.startswith("Example") and command(*words, "--help").endswith(lines)
    assert examples[0][: len(words) + 1] == ["libero-rig", *words]
    for _, name, *rest in examples:
        assert parsed(name, *rest) if rest != ["--help"] else name in COMMANDS


@pytest.mark.parametrize("name", COMMANDS)
def test_every_option_is_shown_once_in_a_short_list(name):
    lists = [re.findall(r"^  (--[\w-]+)", lines, re.M) for lines in sections(name).values()]
    flags = [p.opts[0] for p in COMMANDS[name].params if p.opts[0].startswith("--")]
    assert sorted(flag for listed in lists for flag in listed) == sorted(flags)
    assert max(map(len, lists)) <= MOST_UNDER_A_HEADING


def test_a_spelling_takes_one_kind_of_value():
    kinds = defaultdict(set)
    for option in (p for one in COMMANDS.values() for p in one.params):
        kinds[option.opts[0]].add(option.metavar)
    # The product of a command is a folder or a file.
    assert {flag for flag in kinds if flag.startswith("--") and len(kinds[flag]) > 1} == {"--out"}


def test_a_required_option_is_always_out():
    required = {p.opts[0] for one in COMMANDS.values() for p in one.params if p.required}
    assert {flag for flag in required if flag.startswith("--")} == {"--out"}


@pytest.mark.parametrize(
    ("words", "released", "present"),
    [
        ("replay run --out a.gif", "--size", "--image-size"),
        ("export run", "--csv", "--out"),
        ("verify run", "--sample", "--episodes"),
        ("collect --out demos", "--level", "--max-level"),
    ],
)
def test_a_released_spelling_works_and_is_not_shown(words, released, present):
    words = words.split()
    assert parsed(*words, released, "2") == parsed(*words, present, "2")
    assert released not in command(words[0], "--help")


@pytest.mark.parametrize("words", ["--task 0-3", "--level 1,2", "--suite libero_goal,libero_10"])
def test_a_list_in_one_value_is_told_to_repeat_the_option(words):
    done = call("gate", "run", *words.split())
    assert done.returncode == 2 and "Repeat the option" in done.stderr


def test_the_version_is_the_installed_one():
    assert command("--version") == f"libero-rig {version('libero-rig')}\n"
