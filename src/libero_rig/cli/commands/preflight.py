"""`libero-rig preflight`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from libero_rig.cli import options
from libero_rig.cli.app import app
from libero_rig.errors import RigError

if TYPE_CHECKING:
    from libero_rig.studies.preflight import Preflight


@app.command()
def preflight(
    policy: options.Policy,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Keep the episodes, to resume or replay them.")
    ] = None,
    published: Annotated[
        str | None,
        Option(metavar="MODEL|PERCENT", help="The rate to expect. [default: the profile's]"),
    ] = None,
    suites: options.Suites = None,
    tasks: options.Tasks = None,
    starts: options.Starts = 10,
    name: options.Name = None,
    servers: options.Servers = None,
    arguments: options.Arguments = None,
    wait_s: options.Wait = 0.0,
    renderer: options.Renderer = "cpu",
    workers: options.Workers = None,
    in_flight: options.InFlight = None,
) -> None:
    """Compare a policy's nominal success with its published rate."""
    from libero_rig.policies.resolve import resolve_policy
    from libero_rig.run.resources import Resources
    from libero_rig.studies import preflight as study

    # With nothing kept, there is nothing to label.
    label, given = name if name or out else policy, options.parse_arguments(arguments)
    result = study.preflight(
        resolve_policy(policy, name=label, servers=servers or (), arguments=given, wait_s=wait_s),
        options.selection(suites, tasks, starts=starts),
        published=study.parse_published(published) if published else None,
        out=out,
        renderer=renderer,
        resources=Resources(workers, in_flight),
    )
    _show(result, study.GUIDELINE)
    if result.causes:
        options.show("Likely causes:", *(f"- {cause}" for cause in result.causes))
        short = ", ".join(suite.suite for suite in result.suites if suite.falls_short)
        raise RigError(f"The policy falls short on {short}. Look into the causes above.")


def _show(result: "Preflight", guideline: float) -> None:
    from rich.table import Table

    table = Table("Suite", "Step limit", "Successes", "Rate", "Published", "", box=None)
    for suite in result.suites:
        table.add_row(
            suite.suite,
            str(suite.max_steps),
            f"{suite.successes} of {suite.episodes}",
            f"{suite.rate:.1%}",
            "none" if suite.published is None else f"{suite.published:.1%}",
            "falls short" if suite.falls_short else "no gap shown",
        )
    side = "meets" if result.rate >= guideline else "is under"
    options.show(table, f"Overall {result.rate:.1%} {side} the guideline of {guideline:.0%}.")
    if late := sum(suite.late for suite in result.suites):
        options.show(f"{late} successes came after the benchmark's own, shorter time limit.")
