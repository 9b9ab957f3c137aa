"""`libero-rig run`."""

import dataclasses
import shlex
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

from libero_rig.cli import options
from libero_rig.cli.output import show, tell
from libero_rig.cli.repeat import words_to_repeat
from libero_rig.errors import RigError

if TYPE_CHECKING:
    from libero_rig.outcomes import Outcomes


def run(
    *,
    policy: options.PolicyOptions,
    out: options.Out,
    suites: options.Suites = None,
    tasks: options.Tasks = None,
    axes: options.Axes = None,
    levels: options.Levels = None,
    starts: options.Starts = options.ALL_STARTS,
    bddl: options.BddlFiles = None,
    rig: options.RigFile = None,
    episodes: options.Episodes = None,
    hours: options.Hours = None,
    shard: options.Shard = "0/1",
    simulation: options.Simulation,
    same_policy: options.SamePolicy = False,
    machines: options.Machines,
) -> None:
    """Score a Python policy or a served model under faults.

    With no option to choose episodes, it runs the whole benchmark: 107,000 of them. Episodes with
    no fault always run too. Stop it at any time, and repeat the command to resume.

    Examples:
        libero-rig run baseline --out runs/first --suite libero_object --task 0 --starts 2
        libero-rig run my_policy.py:act --out runs/lab --rig lab.toml --starts 8
        libero-rig run pi05 --server ws://127.0.0.1:8000 --name mine --out runs/mine --hours 2
    """
    from libero_rig.execution.benchmark import run_benchmark
    from libero_rig.execution.budget import Budget
    from libero_rig.execution.runner import opened
    from libero_rig.faults.rigfile import load_rig

    plan = options.plan(out, simulation, machines, shard, same_policy=same_policy)
    plan = dataclasses.replace(plan, command=words_to_repeat(policy, simulation, rig))
    results, failure = run_benchmark(
        opened(policy.source(), plan),
        options.selection(suites, tasks, axes, levels, starts, bddl),
        plan,
        load_rig(rig) if rig else None,
        Budget(episodes, hours),
    )
    show_run(results, failure, out)


def show_run(results: "Outcomes", failure: RigError | None, out: Path) -> None:
    """Print what a run into the folder `out` found, and then raise its failure if it had one."""
    if any(row.scored for row in results.rows):
        from libero_rig.report.terminal import run_summary

        show(run_summary(results))
        for flag, count in Counter(row.flag for row in results.rows if row.flag).items():
            show(f"Failures flagged {flag}: {count:,}.")
        if results.privileged:
            show("This policy is privileged: it is given the simulator's true state.")
    show(f"{results.reused:,} reused, {len(results.rows) - results.reused:,} run.")
    if failure:
        raise failure
    tell(f"For intervals, tests and figures: libero-rig report {shlex.quote(str(out))} --html FILE")
