"""Rewords the library's messages, which name Python parameters, for the command line."""

import re
from collections.abc import Iterable
from typing import Any

import typer

from libero_rig.cli.output import show

# msgspec quotes a file's own keys in the same way, after the word "field".
_PARAMETER = re.compile(r"(?<!field )`(\w+)(?:=([^`\s]+))?`")


def with_options(message: str, running: str) -> str:
    """Replace each backticked parameter in `message` with the option that sets it.

    "`stop_after=0`" becomes "--stop-after 0". The running command's options come first; those of
    `run` and then the rest serve advice such as "run it again with another `out`".
    """
    if not _PARAMETER.search(message):
        return message
    from libero_rig.cli.app import app

    commands = vars(typer.main.get_command(app))["commands"]
    flags = {name: flag for command in commands.values() for name, flag in _flags(command).items()}
    flags = {name: flag for name, flag in flags.items() if name not in commands}
    flags |= _flags(commands["run"]) | _flags(commands.get(running, commands["run"]))

    def option(match: re.Match[str]) -> str:
        name, value = match[1], None if match[2] == "True" else match[2]
        return " ".join(filter(None, [flags[name], value])) if name in flags else match[0]

    return _PARAMETER.sub(option, message)


def show_reworded(running: str, renderables: Iterable[Any]) -> None:
    """Print results, with the parameters in their text replaced by options."""
    show(*(with_options(r, running) if isinstance(r, str) else r for r in renderables))


def _flags(command: Any) -> dict[str, str]:
    """Map each option's parameter (`suites`), and its own word (`suite`), to its flag."""
    return {
        name: flag
        for parameter in command.params
        if (flag := parameter.opts[0]).startswith("--")
        for name in (parameter.name, flag[2:].replace("-", "_"))
    }
