"""The commands of the studies, which each answer one question about a policy or the benchmark."""

import csv
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from libero_rig._support.threshold import SHARE
from libero_rig.cli import options
from libero_rig.cli.output import require_writable, show, tell, write_all, writing_text
from libero_rig.cli.wording import show_reworded, with_options
from libero_rig.errors import InputError, RigError, require_name

TOLERANCE_FILE = "tolerance.json"
# Apart from 1 (an error) and 2 (a wrong option), so that a pipeline can tell them apart.
REGRESSION_STATUS = 3
AUDITS = ("solvability", "visibility")


def preflight(
    *,
    policy: options.PolicyOptions,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Keep the episodes, to resume or replay them.")
    ] = None,
    published: Annotated[
        str | None,
        Option(
            metavar="MODEL|PERCENT",
            help="The success rate to expect, or the model whose published rate it is.  [default: "
            "the served model's own]",
        ),
    ] = None,
    suites: options.Suites = None,
    tasks: options.Tasks = None,
    starts: options.Starts = 10,
    renderer: options.Renderer = "cpu",
    seed: options.Seed = 0,
    collider: options.Collider = "libccd",
    same_policy: options.SamePolicy = False,
    machines: options.Machines,
) -> None:
    """Test that a model reaches its published success with no fault.

    A gap usually means that the model is wired wrongly, and the command names the likely causes.

    Examples:
        libero-rig preflight pi05 --server ws://127.0.0.1:8000
        libero-rig preflight my_policy.py:act --suite libero_goal --published 95
    """
    from libero_rig.report.studies import preflight_summary
    from libero_rig.studies import preflight as study

    result = study.preflight(
        policy.source(is_stored=out is not None),
        options.selection(suites, tasks, starts=starts),
        options.plan(
            out,
            options.Simulation(renderer=renderer, seed=seed, collider=collider),
            machines,
            same_policy=same_policy,
        ),
        study.parse_published(published) if published else None,
    )
    show_reworded("preflight", preflight_summary(result, study.GUIDELINE))
    if short := ", ".join(suite.suite for suite in result.suites if suite.falls_short):
        raise RigError(f"The policy falls short on {short}. Look into the causes above.")


def tolerance(
    *,
    policy: options.PolicyOptions,
    out: options.Out,
    suites: options.Suites = None,
    tasks: options.Tasks = None,
    axes: options.Axes = None,
    starts: options.Starts = options.ALL_STARTS,
    share: options.Share = SHARE,
    per_task: Annotated[
        int,
        options.episodes_option(
            metavar="N", help="Episodes for each task and kind of fault, on average."
        ),
    ] = 22,
    simulation: options.Simulation,
    same_policy: options.SamePolicy = False,
    machines: options.Machines,
) -> None:
    """Search for the size at which each fault breaks a policy.

    It picks each size from the results so far, and takes a tenth of the episodes of a whole run.
    Stop it at any time, and repeat the command to resume.

    Example:
        libero-rig tolerance baseline --out runs/limits --suite libero_object --axis base_pose
    """
    from libero_rig._support.files import write_whole
    from libero_rig._support.plain import readable_json
    from libero_rig.report.breaking_points import tolerances_data, tolerances_summary
    from libero_rig.studies.tolerance import find_tolerances

    selection = options.selection(suites, tasks, axes, starts=starts)
    plan = options.plan(out, simulation, machines, same_policy=same_policy)
    found = find_tolerances(policy.source(), selection, plan, share, per_task)
    results = Path(str(plan.out), TOLERANCE_FILE)
    write_whole(results, readable_json(tolerances_data(found)))
    show_reworded("tolerance", tolerances_summary(found))
    tell(f"Wrote {results}.")


def diagnose(
    *,
    kind: Annotated[
        str,
        Argument(
            metavar="EXPERIMENT",
            help="control-rate asks why it fails at another rate; first-action, whether it reads "
            "the arm's pose; controller-noise, what noise inside the controller costs; and "
            "latency, what late commands cost.",
        ),
    ],
    policy: options.PolicyOptions,
    out: options.Out,
    suites: options.Suites = None,
    tasks: options.Tasks = None,
    levels: options.Levels = None,
    starts: options.Starts = 8,
    simulation: options.Simulation,
    same_policy: options.SamePolicy = False,
    machines: options.Machines,
) -> None:
    """Run one of four experiments on what a policy depends on.

    Episodes that the folder already holds are used again. For the causes of a run's failures, use
    `libero-rig report`.

    Example:
        libero-rig diagnose control-rate baseline --out runs/first --suite libero_object
    """
    from libero_rig.report.diagnostics import write_up
    from libero_rig.studies import diagnostics

    subject = diagnostics.Subject(
        policy.source(),
        options.selection(suites, tasks, levels=levels, starts=starts),
        options.plan(out, simulation, machines, same_policy=same_policy),
    )
    written = write_up(diagnostics.diagnose(kind, subject))
    stem = Path(str(subject.plan.out), "diagnostics", kind)
    write_all(
        [(stem.with_suffix(".svg"), written.svg()), (stem.with_suffix(".json"), written.json())]
    )
    show(*written.summary())
    tell(f"Wrote {stem}.svg and .json.")


def gate(
    source: Annotated[
        Path, Argument(metavar="SOURCE", help="A run folder, or a CSV file of episodes.")
    ],
    against: Annotated[
        Path | None, Option(metavar="SOURCE", help="An earlier run that it must not fall below.")
    ] = None,
    holds: Annotated[
        list[str] | None,
        Option(
            metavar="AXIS=SIZE",
            help="A fault that it must tolerate, in the unit that `libero-rig faults` gives. "
            "Repeatable.",
        ),
    ] = None,
    share: options.Share = SHARE,
    suites: options.Suites = None,
    tasks: options.Tasks = None,
    axes: options.Axes = None,
    levels: options.Levels = None,
) -> None:
    """Test a run for a regression, as a step in a pipeline.

    The exit status is 0 for a pass, 3 for a regression, and 1 for too little evidence. The options
    that choose episodes choose a part of the earlier run.

    Examples:
        libero-rig gate runs/new --against runs/old
        libero-rig gate runs/new --holds action_frame=10 --holds control_rate=10
    """
    from libero_rig.report.gate import gap_text, gate_summary
    from libero_rig.studies import gate as study

    if not (against or holds):
        raise InputError("There is nothing to check. Give --against an earlier run, or --holds.")
    if (suites or tasks or axes or levels) and not against:
        raise InputError("Filters choose a part of the earlier run. Give it with --against.")
    selection = options.selection(suites, tasks, axes, levels)
    result = study.gate(source, against, _sizes(holds or []), share, selection)
    gaps = with_options("\n".join(map(gap_text, result.gaps)), "gate").splitlines()
    show(*gate_summary(result, gaps))
    if result.regressions:
        raise Exit(REGRESSION_STATUS)
    if gaps:
        raise InputError(f"The gate can't pass. {gaps[0]}")


def _sizes(stated: list[str]) -> dict[str, float]:
    texts = options.assignments("--holds", stated)
    try:
        return {axis: float(text) for axis, text in texts.items()}
    except ValueError as error:
        raise InputError(f"Can't read --holds ({error}). Write it as action_frame=10.") from None


def audit(
    kind: Annotated[
        str,
        Argument(
            metavar="QUESTION",
            help="solvability asks whether a scripted expert can do each task under each fault; "
            "and visibility, whether the cameras still see its objects.",
        ),
    ],
    sources: Annotated[
        list[Path] | None,
        Argument(
            metavar="[SOURCE]...", help="Runs whose successes also show that a task can be done."
        ),
    ] = None,
    table: Annotated[
        Path | None, Option("--csv", metavar="FILE", help="Also write every finding to this file.")
    ] = None,
    again: Annotated[
        bool, Option("--again", help="Simulate it here, and don't use the stored answer.")
    ] = False,
    suites: options.Suites = None,
    tasks: options.Tasks = None,
    axes: options.Axes = None,
    levels: options.Levels = None,
    starts: options.Starts = options.ALL_STARTS,
    ladders: options.LaddersFile = None,
    workers: options.Workers = None,
) -> None:
    """Show whether tasks stay solvable and in sight under faults.

    Examples:
        libero-rig audit solvability runs/first
        libero-rig audit visibility --axis camera_position --csv seen.csv
    """
    from libero_rig.faults import load_ladders
    from libero_rig.manifest import Manifest
    from libero_rig.outcomes.sources import read_outcomes
    from libero_rig.report.studies import solvability_summary, visibility_summary
    from libero_rig.studies.audits import lookup
    from libero_rig.studies.audits.evidence import proofs
    from libero_rig.studies.audits.results import Trial

    require_name("audit", kind, AUDITS)
    if sources and kind != "solvability":
        raise InputError("Visibility doesn't depend on any run. Leave out the sources.")
    if table:
        require_writable(table, [*(sources or ()), *filter(None, [ladders])])
    manifest = Manifest(load_ladders(ladders))
    selection = options.selection(suites, tasks, axes, levels, starts)
    if kind == "solvability":
        successes = proofs(read_outcomes(*sources), manifest.ladders) if sources else []
        found = lookup.solvability(manifest, selection, again=again, workers=workers)
        verdicts = found.verdicts(successes, manifest.ladders.faults)
        show_reworded("audit", solvability_summary(found, verdicts))
        columns = [*Trial.__struct_fields__, "verdict"]
        rows = [[*t.cell, t.direction, t.start, verdict] for t, verdict in verdicts.items()]
    else:
        seen = lookup.visibility(manifest, selection, again=again, workers=workers)
        show(*visibility_summary(seen))
        columns, rows = seen.as_table() if table else ([], [])
    if table:
        with writing_text(table) as file:
            csv.writer(file, lineterminator="\n").writerows([columns, *rows])
        tell(f"Wrote {table}.")
