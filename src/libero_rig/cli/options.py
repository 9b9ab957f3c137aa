"""Options and output that commands share. Importing this loads nothing heavy."""

import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from libero_rig.errors import InputError
from libero_rig.suites import STARTS

if TYPE_CHECKING:
    from libero_rig.manifest import Selection

ALL_STARTS = len(STARTS)

Policy = Annotated[
    str,
    Argument(
        metavar="POLICY",
        help="A built-in such as scripted, a served model's name, a profile's .toml, "
        "file.py:name or module:name.",
    ),
]
Folder = Annotated[Path, Argument(metavar="DIR", help="A run folder.")]
Out = Annotated[Path, Option("--out", metavar="DIR", help="The run folder to make or to add to.")]

Suites = Annotated[list[str] | None, Option("--suite", metavar="S", help="A suite. Repeatable.")]
Tasks = Annotated[
    list[int] | None, Option("--task", metavar="N", help="A task, 0 to 9. Repeatable.")
]
Axes = Annotated[
    list[str] | None, Option("--axis", metavar="A", help="An axis, or nominal. Repeatable.")
]
Levels = Annotated[
    list[int] | None, Option("--level", metavar="L", help="A level, 1 to 5. Repeatable.")
]
Starts = Annotated[int, Option("--starts", metavar="N", help="Take each task's first N starts.")]

Name = Annotated[
    str | None,
    Option("--name", metavar="NAME", help="Labels the checkpoint. A served model needs one."),
]
Servers = Annotated[
    list[str] | None,
    Option("--server", metavar="[SUITE=]URL", help="The model's server. Repeatable."),
]
Arguments = Annotated[
    list[str] | None,
    Option("--arg", metavar="KEY=VALUE", help="Passed to the policy. Repeatable."),
]
Wait = Annotated[
    float, Option("--wait", metavar="SECONDS", help="How long the servers may take to come up.")
]

Workers = Annotated[
    int | None, Option("--workers", metavar="N", help="Processes. [default: one for each core]")
]
InFlight = Annotated[
    int | None,
    Option("--in-flight", metavar="N", help="Episodes at once, to keep a batching server full."),
]

MaxSeconds = Annotated[
    float | None,
    Option("--max-seconds", metavar="S", help="Simulated time per episode. [default: the suite's]"),
]
LaddersFile = Annotated[
    Path | None, Option("--ladders", metavar="FILE", help="Your own fault sizes, as TOML.")
]
Share = Annotated[
    float, Option("--share", metavar="X", help="The share of nominal success that must be kept.")
]
Renderer = Annotated[
    str, Option("--renderer", metavar="NAME", help="cpu, or gl for MuJoCo's OpenGL.")
]


def selection(
    suites: Sequence[str] | None = None,
    tasks: Sequence[int] | None = None,
    axes: Sequence[str] | None = None,
    levels: Sequence[int] | None = None,
    starts: int = ALL_STARTS,
) -> "Selection":
    from libero_rig.manifest import Selection

    return Selection(suites or (), tasks or (), axes or (), levels or (), starts)


def parse_arguments(pairs: Sequence[str] | None) -> dict[str, str]:
    arguments: dict[str, str] = {}
    for pair in pairs or ():
        key, equals, value = pair.partition("=")
        if not (key and equals) or key in arguments:
            raise InputError(f"Can't use --arg {pair!r}. Give each key once, as KEY=VALUE.")
        arguments[key] = value
    return arguments


def show(*renderables: Any) -> None:
    """Print results on stdout. Text is never read as markup."""
    from rich.console import Console

    console = Console(markup=False, highlight=False, emoji=False)
    for renderable in renderables:
        console.print(renderable, soft_wrap=isinstance(renderable, str))


def status(message: str) -> AbstractContextManager[None]:
    from libero_rig.run.progress import status

    return status(message)


def progress(label: str, total: int) -> AbstractContextManager[Callable[..., None]]:
    from libero_rig.run.progress import progress

    return progress(label, total)


@contextmanager
def stoppable() -> Iterator[None]:
    """A scheduler's SIGTERM stops the run as Ctrl-C does."""

    def interrupt(number: int, _: Any) -> None:
        raise KeyboardInterrupt(number)

    previous = signal.signal(signal.SIGTERM, interrupt)
    try:
        yield
    except KeyboardInterrupt as stop:
        print(
            "Stopped. Finished episodes are stored; repeat the command to resume.", file=sys.stderr
        )
        sys.exit(128 + (stop.args[0] if stop.args else signal.SIGINT))
    finally:
        signal.signal(signal.SIGTERM, previous)
