"""`libero-rig diagnose`."""

from typing import Annotated

from typer import Argument

from libero_rig.cli import options
from libero_rig.cli.app import app


@app.command()
def diagnose(
    kind: Annotated[str, Argument(help="control-rate, first-action, controller-noise or latency.")],
    policy: options.Policy,
    out: options.Out,
    suites: options.Suites = None,
    tasks: options.Tasks = None,
    levels: options.Levels = None,
    starts: options.Starts = 8,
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
    """Explain a policy's failures. Episodes that the folder holds are used again."""
    from rich.table import Table

    from libero_rig.episode import Settings
    from libero_rig.faults import load_ladders
    from libero_rig.manifest import Manifest
    from libero_rig.policies.resolve import resolve_policy
    from libero_rig.run.resources import Resources
    from libero_rig.studies import diagnostics

    given = options.parse_arguments(arguments)
    subject = diagnostics.Subject(
        resolve_policy(policy, name=name, servers=servers or (), arguments=given, wait_s=wait_s),
        options.selection(suites, tasks, levels=levels, starts=starts),
        out.expanduser(),
        Manifest(load_ladders(ladders)),
        Settings(max_seconds=max_seconds, renderer=renderer),
        Resources(workers, in_flight),
    )
    diagnosis = diagnostics.diagnose(kind, subject)
    for title, columns, rows in diagnosis.tables:
        table = Table(*columns, box=None, pad_edge=False)
        for row in rows:
            table.add_row(*row)
        options.show(title, table, "")
    options.show(*diagnosis.reading, f"Figure and data: {subject.folder}/{kind}.svg and .json")
