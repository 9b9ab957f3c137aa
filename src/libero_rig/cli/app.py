"""The Typer application, and what every command has in common."""

import functools
import inspect
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Annotated, Any

import typer

import libero_rig
from libero_rig._support.progress import logged_throughout
from libero_rig.cli.commands import (
    check,
    exec,
    faults,
    folders,
    learning,
    preparation,
    report,
    run,
    studies,
)
from libero_rig.cli.help import Command, Program
from libero_rig.cli.options import Group

PURPOSES: dict[str, list[Callable[..., None]]] = {
    "Get ready": [
        faults.faults,
        check.check,
        studies.preflight,
        preparation.launcher,
        preparation.prepare,
    ],
    "Evaluate a policy": [run.run, exec.exec, studies.tolerance, studies.diagnose],
    "Read the results": [
        report.report,
        folders.replay,
        studies.gate,
        folders.export,
        folders.merge,
    ],
    "Train on faulty rigs": [learning.collect, learning.train],
    "Check a run or the benchmark": [folders.verify, studies.audit, preparation.manifest],
}
COMMANDS = [function for functions in PURPOSES.values() for function in functions]
RESUMABLE = ("run", "exec", "tolerance", "diagnose", "collect")


def _as_command(function: Callable[..., None]) -> Callable[..., None]:
    """Spread each parameter that is a `Group` into its options, which Typer can't do itself."""
    own = inspect.signature(function).parameters
    groups = {
        name: inspect.signature(parameter.annotation).parameters
        for name, parameter in own.items()
        if parameter.annotation in Group.__subclasses__()
    }

    @functools.wraps(function, assigned=("__name__", "__doc__"))
    def command(**values: Any) -> None:
        # A script that has the terminal shows its own progress.
        logged = nullcontext() if function is exec.exec else logged_throughout("Working")
        with _stoppable(resumes=function.__name__ in RESUMABLE), logged:
            for name, members in groups.items():
                values[name] = own[name].annotation(*(values.pop(member) for member in members))
            function(**values)

    spread = [p for name in own for p in groups.get(name, {name: own[name]}).values()]
    vars(command)["__signature__"] = inspect.Signature(
        [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in spread]
    )
    return command


@contextmanager
def _stoppable(*, resumes: bool) -> Iterator[None]:
    """Let a scheduler's SIGTERM stop a command as Ctrl-C does."""

    def interrupt(number: int, _: Any) -> None:
        raise KeyboardInterrupt(number)

    previous = signal.signal(signal.SIGTERM, interrupt)
    try:
        yield
    except KeyboardInterrupt as stop:
        advice = " Finished episodes are stored; repeat the command to resume." if resumes else ""
        print(f"Stopped.{advice}", file=sys.stderr)
        sys.exit(128 + (stop.args[0] if stop.args else signal.SIGINT))
    finally:
        signal.signal(signal.SIGTERM, previous)


def _show_version(is_asked: bool) -> None:
    if is_asked:
        print(f"libero-rig {libero_rig.__version__}")
        raise typer.Exit


def program(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Find out which hardware and setup faults a robot policy survives.

    A policy plays LIBERO's tasks while the rig changes: the robot, its cameras and its table. An
    axis is one kind of fault, a level is its severity from 1 to 5, and the nominal rig has no
    fault. A start is one of a task's 50 initial states.

    Examples:
        libero-rig run baseline --out runs/first --suite libero_object --task 0 --starts 2
        libero-rig report runs/first --html first.html
        libero-rig run --help
    """


app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 100},
)
app.callback(cls=Program)(program)
for _purpose, _functions in PURPOSES.items():
    for _function in _functions:
        # The options after a script's first word are the script's own.
        _settings = {"allow_interspersed_args": _function is not exec.exec}
        app.command(cls=Command, rich_help_panel=_purpose, context_settings=_settings)(
            _as_command(_function)
        )
