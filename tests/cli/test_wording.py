import ast
import re
from pathlib import Path

import pytest

import libero_rig
from libero_rig.cli.wording import with_options

PACKAGE = Path(libero_rig.__file__).parent
# The launcher, with its adapters, has a command line of its own.
COMMAND_LINES = ("cli/", "policies/launcher/", "policies/adapters/")
WHOLE_COMMAND = re.compile(r"`(libero-rig|pip|ray|python) [^`]*`")
# lerobot's --env.axis and pip's --hash=sha256 are not ours.
FLAG_OR_PAGE = re.compile(r"(?<![\w-])--(?!env\.|hash=)[a-z{]|docs/[\w{}/-]+\.md")


@pytest.mark.parametrize(
    ("command", "message", "expected"),
    [
        ("run", "`workers` can't be 0.", "--workers can't be 0."),
        ("run", "Raise `timeout_s`, or `wait_s`.", "Raise --timeout, or --wait."),
        ("run", "Leave out `arguments`.", "Leave out --arg."),
        ("merge", "Add `same_policy=True`.", "Add --same-policy."),
        ("tolerance", "Run another `level`.", "Run another --level."),
        ("collect", "Lower `level`.", "Lower --max-level."),
        ("run", "Name it with `suite` or `suites`.", "Name it with --suite or --suite."),
        ("run", "Carry on with `stop_after=0`.", "Carry on with --stop-after 0."),
        ("report", "Give `columns` policy=model.", "Give --column policy=model."),
        ("gate", "Run it with another `out`.", "Run it with another --out."),
        ("collect", "Nothing is under `replay`.", "Nothing is under --replay."),
    ],
)
def test_a_parameter_becomes_its_option(command, message, expected):
    assert with_options(message, command) == expected


@pytest.mark.parametrize(
    "message",
    [
        "`act_batch` can't go with `reset`.",
        "`export` lists what it holds, and `replay` shows it.",
        "Run `ray start --head`.",
        "Object contains unknown field `seed` - at `$.name`",
        "The `policy` has workers.",
    ],
)
def test_other_text_is_left_alone(message):
    assert with_options(message, "run") == message


def offending_texts(source):
    """The sentences in the code, docstrings apart, that name a flag or a page of the manual."""
    nodes = list(ast.walk(ast.parse(source)))
    skipped = {node.value for node in nodes if isinstance(node, ast.Expr)}
    skipped |= {part for node in nodes if isinstance(node, ast.JoinedStr) for part in node.values}
    # What is replaced reaches nobody.
    calls = (node for node in nodes if isinstance(node, ast.Call) and node.args)
    skipped |= {
        call.args[0] for call in calls if getattr(call.func, "attr", "") in ("replace", "sub")
    }
    for node in nodes:
        if isinstance(node, ast.Constant | ast.JoinedStr) and node not in skipped:
            parts = getattr(node, "values", [node])
            text = "".join(str(p.value) if isinstance(p, ast.Constant) else "{}" for p in parts)
            # A single word is an argument for another program.
            if " " in text and FLAG_OR_PAGE.search(WHOLE_COMMAND.sub("", text)):
                yield text


@pytest.mark.parametrize(
    ("source", "offends"),
    [
        ('raise InputError("Give another --out.")', True),
        ('raise InputError(f"--{option} is wrong.")', True),
        ('raise InputError(f"Give `--out {path}`.")', True),
        ('ADVICE = "See docs/models.md."', True),
        ('raise InputError(f"Run `libero-rig prepare --archives {folder}`.")', False),
        ('"""See docs/models.md, and --help."""', False),
    ],
)
def test_the_search_for_flags_finds_them(source, offends):
    assert bool(list(offending_texts(source))) == offends


def test_the_library_names_no_flag_and_no_page_of_the_manual():
    paths = (path.relative_to(PACKAGE).as_posix() for path in PACKAGE.rglob("*.py"))
    assert not [
        f"{path}: {text}"
        for path in paths
        if not path.startswith(COMMAND_LINES)
        for text in offending_texts((PACKAGE / path).read_text("utf-8"))
    ]
