"""`libero-rig run`."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from libero_rig.cli import options
from libero_rig.cli.app import app

if TYPE_CHECKING:
    from libero_rig.run.benchmark import Results


@app.command()
def run(
    policy: options.Policy,
    out: options.Out,
    suites: options.Suites = None,
    tasks: options.Tasks = None,
    axes: options.Axes = None,
    levels: options.Levels = None,
    starts: options.Starts = options.ALL_STARTS,
    rig: Annotated[
        Path | None, Option(metavar="FILE", help="Your own faults together, in place of the axes.")
    ] = None,
    episodes: Annotated[
        int | None, Option(metavar="N", help="Run the best balanced sample of at most N episodes.")
    ] = None,
    hours: Annotated[
        float | None, Option(metavar="H", help="Run the best balanced sample that fits this time.")
    ] = None,
    name: options.Name = None,
    servers: options.Servers = None,
    arguments: options.Arguments = None,
    wait_s: options.Wait = 0.0,
    max_seconds: options.MaxSeconds = None,
    ladders: options.LaddersFile = None,
    renderer: options.Renderer = "cpu",
    workers: options.Workers = None,
    in_flight: options.InFlight = None,
    shard: Annotated[str, Option(metavar="I/N", help="Run part I of N, counted from 0.")] = "0/1",
    ray: Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Ray cluster.")] = None,
    timeout: Annotated[
        float | None,
        Option(metavar="SECONDS", help="An episode with no step for this long is an error."),
    ] = None,
    stop_after: Annotated[
        int | None,
        Option(metavar="N", help="Stop after N errors or flagged failures in a row; 0 for never."),
    ] = None,
) -> None:
    """Evaluate a policy. Repeat the command to resume."""
    with options.stoppable():
        from libero_rig.episode import Settings
        from libero_rig.faults import load_ladders
        from libero_rig.faults.rigfile import load_rig
        from libero_rig.manifest import Manifest
        from libero_rig.policies.resolve import resolve_policy
        from libero_rig.run.benchmark import run_benchmark
        from libero_rig.run.budget import Budget
        from libero_rig.run.order import Shard
        from libero_rig.run.resources import Resources
        from libero_rig.run.runner import require_scores

        given = options.parse_arguments(arguments)
        results = run_benchmark(
            resolve_policy(
                policy, name=name, servers=servers or (), arguments=given, wait_s=wait_s
            ),
            out,
            options.selection(suites, tasks, axes, levels, starts),
            Manifest(load_ladders(ladders)),
            Settings(max_seconds=max_seconds, renderer=renderer),
            Shard.parse(shard),
            Resources(workers, in_flight, ray, timeout, stop_after),
            load_rig(rig) if rig else None,
            Budget(episodes, hours),
        )
    if any(row.scored and not row.variant for row in results.rows):
        _show_profile(results)
    require_scores(results.rows)


def _show_profile(results: "Results") -> None:
    from libero_rig.analysis import Method
    from libero_rig.analysis.outcomes import Tally
    from libero_rig.report.rigs import rig_results
    from libero_rig.report.terminal import profile_table, rig_table

    tally, own = Tally(), [row for row in results.rows if not row.variant]
    # Stated, or the starts that a budget or a shard leaves out would count as missing.
    for row in own:
        tally.plan(results.policy, row.key[:4], [row.start])
    tally.add((results.policy, *row.key, row.success if row.scored else None) for row in own)
    options.show(profile_table(tally.outcomes(), results.ladders))
    options.show(*map(rig_table, rig_results(results.policy, results.rows, Method())))
    for flag, count in Counter(row.flag for row in results.rows if row.flag).items():
        options.show(f"Failures flagged {flag}: {count:,}.")
    if results.privileged:
        options.show("This policy is privileged: it is given the simulator's true state.")
