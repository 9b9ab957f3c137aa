"""`libero-rig tolerance`."""

from typing import Annotated

from typer import Option

from libero_rig.cli import options
from libero_rig.cli.app import app

RESULTS_FILE = "tolerance.json"


@app.command()
def tolerance(
    policy: options.Policy,
    out: options.Out,
    suites: options.Suites = None,
    tasks: options.Tasks = None,
    axes: options.Axes = None,
    starts: options.Starts = options.ALL_STARTS,
    share: options.Share = 0.8,
    per_task: Annotated[
        int, Option(metavar="N", help="Episodes for each task and axis, on average.")
    ] = 22,
    name: options.Name = None,
    servers: options.Servers = None,
    arguments: options.Arguments = None,
    wait_s: options.Wait = 0.0,
    max_seconds: options.MaxSeconds = None,
    ladders: options.LaddersFile = None,
    renderer: options.Renderer = "cpu",
    workers: options.Workers = None,
    in_flight: options.InFlight = None,
) -> None:
    """Find the size of each fault at which a policy breaks. Repeat the command to resume."""
    with options.stoppable():
        import msgspec

        from libero_rig.episode import Settings
        from libero_rig.faults import load_ladders
        from libero_rig.manifest import Manifest
        from libero_rig.policies.resolve import resolve_policy
        from libero_rig.report.checks import tolerances_table
        from libero_rig.run.resources import Resources
        from libero_rig.studies.tolerance import find_tolerances

        given = options.parse_arguments(arguments)
        found = find_tolerances(
            resolve_policy(
                policy, name=name, servers=servers or (), arguments=given, wait_s=wait_s
            ),
            out,
            options.selection(suites, tasks, axes, starts=starts),
            share=share,
            episodes_per_task=per_task,
            manifest=Manifest(load_ladders(ladders)),
            settings=Settings(max_seconds=max_seconds, renderer=renderer),
            resources=Resources(workers, in_flight),
        )
    results = out.expanduser() / RESULTS_FILE
    results.write_bytes(msgspec.json.format(msgspec.json.encode(found), indent=1) + b"\n")
    options.show(tolerances_table(found), f"Wrote {results}.")
