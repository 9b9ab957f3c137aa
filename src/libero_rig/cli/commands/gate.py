"""`libero-rig gate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from libero_rig.cli import options
from libero_rig.cli.output import show
from libero_rig.errors import InputError

# Apart from 1 (an error) and 2 (a wrong option), so that a pipeline can tell them apart.
REGRESSION_STATUS = 3


def gate(
    source: Annotated[Path, Argument(metavar="SOURCE", help="A run folder or a table.")],
    against: Annotated[
        Path | None, Option(metavar="SOURCE", help="An earlier run that it must not fall below.")
    ] = None,
    holds: Annotated[
        list[str] | None,
        Option(metavar="AXIS=SIZE", help="A size that it must tolerate: action_frame=10."),
    ] = None,
    share: options.Share = 0.8,
) -> None:
    """Exit with status 3 if the statistics show a regression."""
    from libero_rig.analysis.gate import against_earlier, against_tolerances, run_checks
    from libero_rig.report.checks import checks_table
    from libero_rig.report.sources import read_sources

    if not (against or holds):
        raise InputError("There is nothing to check. Give --against an earlier run, or --holds.")
    now = read_sources([source])
    pairs = against_tolerances(now.outcomes, now.ladders, _sizes(holds or []), share)
    if against:
        earlier = read_sources([against])
        common = now.budget_s.keys() & earlier.budget_s.keys()
        budgets = [[study.budget_s[suite] for suite in common] for study in (now, earlier)]
        if now.ladders != earlier.ladders or budgets[0] != budgets[1]:
            raise InputError(f"{source} and {against} differ in ladders or budget. Run both alike.")
        pairs |= against_earlier(now.outcomes, earlier.outcomes)
    checks = run_checks(pairs)
    show(checks_table(checks))
    if any(check.failed for check in checks):
        raise Exit(REGRESSION_STATUS)


def _sizes(stated: list[str]) -> dict[str, float]:
    texts = options.assignments("--holds", stated)
    try:
        return {axis: float(text) for axis, text in texts.items()}
    except ValueError as error:
        raise InputError(f"Can't read --holds ({error}). Write it as action_frame=10.") from None
