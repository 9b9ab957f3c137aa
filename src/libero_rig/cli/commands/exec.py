"""`libero-rig exec`."""

import dataclasses
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from libero_rig.cli import options
from libero_rig.cli.commands.run import show_run
from libero_rig.cli.repeat import simulation_words
from libero_rig.errors import InputError
from libero_rig.suites import NOMINAL


def exec(
    *,
    command: Annotated[
        list[str], Argument(metavar="-- COMMAND...", help="The command that runs your script.")
    ],
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="Score the script, and store the run in this folder."),
    ] = None,
    name: Annotated[
        str | None,
        options.policy_option(
            "--name", metavar="NAME", help="Its name in results.  [default: the script's]"
        ),
    ] = None,
    suites: options.Suites = None,
    tasks: options.Tasks = None,
    axes: options.Axes = None,
    levels: options.Levels = None,
    starts: options.Starts = options.ALL_STARTS,
    rig: options.RigFile = None,
    episodes: options.Episodes = None,
    hours: options.Hours = None,
    shard: options.Shard = "0/1",
    simulation: options.Simulation,
    same_policy: options.SamePolicy = False,
    workers: Annotated[
        int | None,
        options.machines_option(
            metavar="N", help="Copies of the script to run at once.  [default: 1]"
        ),
    ] = None,
    timeout_s: options.Timeout = None,
    stop_after: options.StopAfter = None,
) -> None:
    r"""Run your LIBERO evaluation script unchanged, or score it.

    Without --out, the script runs once on this simulator and keeps its own score. You may give it
    one --axis at one --level, or a --rig.

    With --out, it is launched once for each suite, axis and level, and its episodes are scored.
    In its command, {suite} becomes the suite to play, {starts} the number of trials for each task,
    {max_steps} the steps that an episode needs, and {worker} the number of the copy. Stop it at any
    time, and repeat the command to resume.

    Examples:
        libero-rig exec -- python eval_libero.py --suite libero_goal
        libero-rig exec --out runs/script --suite libero_goal --starts 8 -- \
          python eval_libero.py --suite {suite} --trials {starts} --max-steps {max_steps}
    """
    from libero_rig.faults.rigfile import load_rig

    machines = options.Machines(workers, timeout_s=timeout_s, stop_after=stop_after)
    plan = options.plan(out, simulation, machines, shard, same_policy=same_policy)
    rig_file = load_rig(rig) if rig else None
    if out is None:
        from libero_rig.conditions import Condition
        from libero_rig.scripts.launch import run_script

        for_scoring = vars(machines) | {
            "name": name,
            "suite": suites,
            "task": tasks,
            "starts": starts != options.ALL_STARTS,
            "episodes": episodes,
            "hours": hours,
            "shard": shard != "0/1",
            "max_seconds": simulation.max_seconds,
            "seed": simulation.seed,
            "same_policy": same_policy,
        }
        for option in filter(for_scoring.__getitem__, for_scoring):
            raise InputError(f"`{option}` is for scoring. Add `out`, or leave it to the script.")
        (axis, *others), (level, *more) = axes or [NOMINAL], levels or [0]
        if others or more or (axis == NOMINAL) != (level == 0):
            raise InputError("A script runs under one `axis` at one `level`. For more, add `out`.")
        condition = Condition(axis, level)
        sys.exit(run_script(command, plan.manifest, condition, rig_file, plan.settings))

    from libero_rig.execution.benchmark import run_benchmark
    from libero_rig.execution.budget import Budget
    from libero_rig.execution.scoring.runner import opened_script
    from libero_rig.execution.scoring.script import Script

    script = Script(command, name, suites or (), starts)
    # The command may hold secrets.
    words = ("exec", "--name", script.name, *simulation_words(simulation, rig), "--", "COMMAND")
    opening = opened_script(script, dataclasses.replace(plan, command=words))
    selection = options.selection(suites, tasks, axes, levels, starts)
    show_run(*run_benchmark(opening, selection, plan, rig_file, Budget(episodes, hours)), out)
