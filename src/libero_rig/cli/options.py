"""The options that commands share. Importing this loads nothing heavy."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, BadParameter, Option

from libero_rig.errors import InputError
from libero_rig.suites import SUITES, Suite

if TYPE_CHECKING:
    from libero_rig.execution.plan import Plan
    from libero_rig.manifest import Selection
    from libero_rig.policies.base import Policy

ALL_STARTS = len(Suite.starts)

# Options that `--help` lists under one heading.
policy_option = partial(Option, rich_help_panel="The policy")
episodes_option = partial(Option, rich_help_panel="Which episodes")
simulation_option = partial(Option, rich_help_panel="The simulation")
machines_option = partial(Option, rich_help_panel="Workers and errors")


def _one_name(text: str) -> str:
    if "," in text:
        raise BadParameter(f"{text!r} is a list. Repeat the option for each name.")
    return text


def _one_number(text: str) -> int:
    # Typer's own parser would read the range 0-3 as -3.
    try:
        return int(text)
    except ValueError:
        raise BadParameter(
            f"{text!r} isn't one whole number. Repeat the option for each."
        ) from None


def _filter(flag: str, metavar: str, parser: Callable[[str], Any], help: str) -> Any:
    return episodes_option(flag, metavar=metavar, parser=parser, help=f"{help} Repeatable.")


def axis_option(help: str) -> Any:
    """Return the `--axis` filter, with a command's own words for what it takes."""
    return _filter("--axis", "NAME", _one_name, help)


def max_replays_option(default: int) -> Any:
    """Return the option that bounds the search for causes that an older run didn't store."""
    return Option(
        "--max-replays",
        metavar="N",
        min=0,
        help="If a run didn't store why its episodes failed, simulate up to N of them again to "
        f"find out.  [default: {default}]",
    )


Folder = Annotated[Path, Argument(metavar="DIR", help="A folder that a run was stored in.")]
Out = Annotated[Path, Option("--out", metavar="DIR", help="The run folder to make or to add to.")]
Share = Annotated[
    float,
    Option(
        metavar="FRACTION",
        help="A policy holds under a fault if it keeps this share of its success with no fault.",
    ),
]

Suites = Annotated[
    list[str] | None,
    _filter(
        "--suite",
        "NAME",
        _one_name,
        f"Only this suite: {', '.join(SUITES)}, or libero_90, which runs only when named.",
    ),
]
Tasks = Annotated[
    list[int] | None, _filter("--task", "N", _one_number, "Only this task of each suite, from 0.")
]
Axes = Annotated[
    list[str] | None,
    axis_option("Only this kind of fault, or nominal for none. `libero-rig faults` lists them."),
]
Levels = Annotated[
    list[int] | None, _filter("--level", "N", _one_number, "Only this severity, from 1 to 5.")
]
Starts = Annotated[
    int, episodes_option(metavar="N", help="Only the first N initial states of each task.")
]
BddlFiles = Annotated[
    list[Path] | None,
    episodes_option(metavar="FILE", help="A task of your own, as a BDDL file. Repeatable."),
]
RigFile = Annotated[
    Path | None,
    episodes_option(
        metavar="FILE", help="Run the faults in this TOML file, in place of the benchmark's."
    ),
]
Episodes = Annotated[
    int | None,
    episodes_option(metavar="N", help="At most N episodes, spread evenly over tasks and faults."),
]
Hours = Annotated[
    float | None,
    episodes_option(metavar="HOURS", help="As many episodes as fit this time, spread likewise."),
]
Shard = Annotated[
    str, episodes_option(metavar="I/N", help="Only part I of N, from 0, to split a run into jobs.")
]

LaddersFile = Annotated[
    Path | None,
    simulation_option(metavar="FILE", help="A TOML file with your own size for each level."),
]
Renderer = Annotated[
    str, simulation_option(metavar="cpu|gl", help="The built-in renderer, or MuJoCo's OpenGL.")
]
Collider = Annotated[
    str,
    simulation_option(
        metavar="libccd|native", help="Find contacts as LIBERO does, or as MuJoCo 3.3 does."
    ),
]

Seed = Annotated[int, policy_option(metavar="N", help="Seeds what the policy samples.")]
SamePolicy = Annotated[
    bool,
    policy_option(
        "--same-policy", help="Add to the folder though the policy seems to have changed."
    ),
]

Workers = Annotated[
    int | None, machines_option(metavar="N", help="Processes to use.  [default: one for each core]")
]
Timeout = Annotated[
    float | None,
    machines_option(
        "--timeout", metavar="SECONDS", help="An episode with no step for this long is an error."
    ),
]
StopAfter = Annotated[
    int | None,
    machines_option(
        metavar="N",
        help="Stop when N episodes in a row end in an error, a NaN action or an unstable "
        "simulation. 0 never stops.",
    ),
]


class Group:
    """Options that go together. A command takes them as one parameter."""


@dataclass(frozen=True)
class PolicyOptions(Group):
    """The options that name a policy and reach it."""

    policy: Annotated[
        str,
        Argument(
            metavar="POLICY",
            help="Your function or class, as file.py:name or module:name. Or a model behind "
            "--server: its name, such as pi05, or a .toml file that describes it. Or a built-in "
            "policy: baseline, a small network, or scripted, which is told where objects are.",
        ),
    ]
    name: Annotated[
        str | None,
        policy_option(
            "--name", metavar="NAME", help="Its name in results. A served model needs one."
        ),
    ] = None
    servers: Annotated[
        list[str] | None,
        policy_option("--server", metavar="[SUITE=]URL", help="The model's server. Repeatable."),
    ] = None
    arguments: Annotated[
        list[str] | None,
        policy_option("--arg", metavar="KEY=VALUE", help="An argument for the policy. Repeatable."),
    ] = None
    wait_s: Annotated[
        float,
        policy_option(
            "--wait", metavar="SECONDS", help="How long to wait for a server to come up."
        ),
    ] = 0.0

    def source(self, *, is_stored: bool = True) -> "Policy":
        """Return the policy. If nothing `is_stored`, a served one needs no name."""
        from libero_rig.policies.resolve import resolve_policy

        return resolve_policy(
            self.policy,
            name=self.name or (None if is_stored else self.policy),
            servers=self.servers or (),
            arguments=assignments("--arg", self.arguments),
            wait_s=self.wait_s,
        )


@dataclass(frozen=True)
class Simulation(Group):
    """The options that change the episodes."""

    max_seconds: Annotated[
        float | None,
        simulation_option(
            metavar="SECONDS", help="An episode's time limit.  [default: the suite's]"
        ),
    ] = None
    ladders: LaddersFile = None
    renderer: Renderer = "cpu"
    seed: Seed = 0
    collider: Collider = "libccd"


@dataclass(frozen=True)
class Machines(Group):
    """The options that say where episodes run, and change no result."""

    workers: Workers = None
    in_flight: Annotated[
        int | None,
        machines_option(metavar="N", help="Episodes to play at once, to keep a server busy."),
    ] = None
    ray: Annotated[
        str | None, machines_option(metavar="ADDRESS", help="Run on this Ray cluster.")
    ] = None
    timeout_s: Timeout = None
    stop_after: StopAfter = None


def plan(
    out: Path | None,
    simulation: Simulation,
    machines: Machines,
    shard: str = "0/1",
    *,
    same_policy: bool = False,
) -> "Plan":
    """Return the plan that the options describe."""
    from libero_rig.execution.plan import Plan

    return Plan.of(out, shard, same_policy, **vars(simulation), **vars(machines))


def selection(
    suites: Sequence[str] | None = None,
    tasks: Sequence[int] | None = None,
    axes: Sequence[str] | None = None,
    levels: Sequence[int] | None = None,
    starts: int = ALL_STARTS,
    bddl: Sequence[Path] | None = None,
) -> "Selection":
    """Return the episodes that the filters choose. One that is not given allows all."""
    from libero_rig.manifest import Selection
    from libero_rig.tasks.bddl import file_suites

    return Selection(
        [*(suites or ()), *file_suites(bddl or ())], tasks or (), axes or (), levels or (), starts
    )


def assignments(option: str, given: Sequence[str] | None) -> dict[str, str]:
    """Return the values of a repeatable KEY=VALUE option."""
    values: dict[str, str] = {}
    for pair in given or ():
        key, equals, value = pair.partition("=")
        if not (key and equals) or key in values:
            raise InputError(f"Can't use {option} {pair!r}. Give each key once, as KEY=VALUE.")
        values[key] = value
    return values
