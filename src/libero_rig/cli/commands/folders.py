"""The commands that work on a stored run, and need no policy."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from libero_rig._support.progress import status
from libero_rig.cli import options
from libero_rig.cli.options import episodes_option
from libero_rig.cli.output import require_writable, show, tell, write_all, writing_text
from libero_rig.errors import InputError, RigError

EPISODES_SHOWN = 12
EXPORT_REPLAYS = 300


def replay(
    folder: options.Folder,
    out: Annotated[
        Path,
        Option(
            metavar="PATH",
            help="An .mp4 or .gif of one episode, a contact sheet of many as .jpg or .png, "
            "or a folder for many videos and their sheet.",
        ),
    ],
    suites: options.Suites = None,
    tasks: options.Tasks = None,
    axes: Annotated[
        list[str] | None,
        options.axis_option(
            "Only this kind of fault, nominal for none, or together for all the faults of a rig "
            "file."
        ),
    ] = None,
    levels: options.Levels = None,
    start: Annotated[
        int | None, episodes_option(metavar="N", help="Only this initial state, from 0.")
    ] = None,
    variant: Annotated[
        str | None,
        episodes_option(
            metavar="NAME",
            help="Only the rig of this name, or this variant of `libero-rig export`.",
        ),
    ] = None,
    failure: Annotated[
        str | None,
        episodes_option(
            metavar="CAUSE", help="Only this cause of failure, such as missed_grasp or dropped."
        ),
    ] = None,
    count: Annotated[
        int | None,
        episodes_option(
            "--episodes",
            metavar="N",
            help=f"At most N episodes, for a sheet or a folder.  [default: {EPISODES_SHOWN}]",
        ),
    ] = None,
    twin: Annotated[
        bool, Option("--twin", help="Beside each, show the same start with no fault.")
    ] = False,
    size: Annotated[
        int,
        Option("--image-size", "--size", metavar="PIXELS", help="The side of each camera's image."),
    ] = 256,
    renderer: Annotated[
        str | None,
        Option(
            metavar="cpu|gl",
            help="The built-in renderer, or MuJoCo's OpenGL.  [default: the run's]",
        ),
    ] = None,
    workers: options.Workers = None,
) -> None:
    """Show a run's episodes as videos or a contact sheet.

    Of the episodes that the options allow, it takes failures first, under the mildest faults. It
    simulates the stored actions again, and needs no policy.

    Examples:
        libero-rig replay runs/first --twin --out failure.mp4
        libero-rig replay runs/first --failure missed_grasp --out grasps.jpg
    """
    from libero_rig.report import replay as shows
    from libero_rig.report.video import ENCODINGS
    from libero_rig.run.folder import RunFolder

    suffix = "" if out.is_dir() else out.suffix.lower()
    is_one = suffix in ENCODINGS
    if suffix and not is_one and suffix not in shows.SHEET_FORMATS:
        raise InputError(f"Can't write {suffix!r}. Name an .mp4, .gif, .jpg or .png, or a folder.")
    if is_one and count not in (None, 1):
        raise InputError(f"{out} can hold one episode. With `count`, name a folder or a .jpg.")
    require_writable(target := out if suffix else out / "sheet.jpg")
    where = {"suite": suites, "task": tasks, "axis": axes, "level": levels, "start": start}
    count = count if count is not None else 1 if is_one else EPISODES_SHOWN
    rows = shows.choose_episodes(
        RunFolder(folder), count, variant=variant, failure=failure, **where
    )
    video = suffix if is_one else "" if suffix else ".mp4"
    projector = shows.Projector(folder.absolute(), video, not is_one, twin, size, renderer)
    strips, doubts = {}, dict[object, str]()
    with status("Replaying"):
        for row, shown in projector.show_all(rows, workers):
            strips[row], doubts = shown.strips, doubts | shown.doubts
            if video:
                write_all([(out if is_one else out / shows.file_name(row.key), shown.video)])
    if is_one:
        (row,) = rows
        outcome = f"a {row.outcome}" + f" ({row.failure.replace('_', ' ')})" * bool(row.failure)
        outcome = "what the stored actions do here" if row.key in doubts else outcome
        tell(f"Wrote {out}: {outcome} on {row.key}.")
    else:
        sheet = shows.contact_sheet([s for row in rows for s in strips[row]], target.suffix.lower())
        write_all([(target, sheet)])
        failed = sum(not row.success for row in rows)
        videos = ", and a video of each beside it" if video else ""
        tell(f"Wrote {target}{videos}. Failures: {failed:,}. Successes: {len(rows) - failed:,}.")
    for episode, reason in doubts.items():
        tell(f"This machine doesn't reproduce {episode}: {reason}.")


def export(
    folder: options.Folder,
    csv: Annotated[Path, Option("--out", "--csv", metavar="FILE", help="The CSV file to write.")],
    timings: Annotated[bool, Option("--timings", help="Add each episode's timings.")] = False,
    max_replays: Annotated[int | None, options.max_replays_option(EXPORT_REPLAYS)] = None,
    workers: options.Workers = None,
) -> None:
    """Write a run as a CSV file, with one row for each episode.

    Example:
        libero-rig export runs/first --out episodes.csv
    """
    from libero_rig.run.export import export_csv
    from libero_rig.run.folder import RunFolder
    from libero_rig.studies.failures import Replays, count_without_accounts

    run = RunFolder(folder)
    replays = Replays(run)
    with status("Exporting"), writing_text(csv) as file:
        chosen = replays.first_lacking(EXPORT_REPLAYS if max_replays is None else max_replays)
        replays.replay(chosen, may_download=max_replays is not None, workers=workers)
        count = export_csv(run, file, timings=timings, explained=replays.explained)
        missing = len(run.missing())
    note = f" Asked for, but with no score yet: {missing:,}." if missing else ""
    tell(f"Wrote {count:,} episodes to {csv}.{note}")
    if left := replays.count_unexplained():
        lacking = count_without_accounts(run)
        advice = f"To replay them all, add --max-replays {lacking}."
        if max_replays is not None and max_replays >= lacking:
            advice = "They can't be replayed here: `libero-rig verify` says why."
        tell(
            f"{left:,} were stored without their causes and offsets, and still lack them. {advice}"
        )


def merge(
    folders: Annotated[
        list[Path],
        Argument(metavar="DIR...", help="The folders that the parts of a run were stored in."),
    ],
    out: options.Out,
    same_policy: Annotated[
        bool,
        Option("--same-policy", help="Merge though the policies seem to differ, and record that."),
    ] = False,
) -> None:
    """Join the parts of a split run, and say what is missing.

    Example:
        libero-rig merge runs/part0 runs/part1 --out runs/whole
    """
    from libero_rig.run.merge import describe_missing, merge

    merged = merge(folders, out, same_policy=same_policy)
    show(f"{out} holds {sum(row.scored for row in merged.rows()):,} scored episodes.")
    if missing := describe_missing(merged):
        raise RigError(
            f"Episodes are missing from the merged run: {missing}. "
            f"Merge the rest in, or finish it with `run --out {out}`."
        )


def verify(
    folder: options.Folder,
    sample: Annotated[
        int | None,
        Option("--episodes", "--sample", metavar="N", help="At most N episodes, drawn at random."),
    ] = None,
    workers: options.Workers = None,
) -> None:
    """Confirm a run's outcomes by simulating its actions again.

    It needs no policy, so it can check a run that someone else made.

    Example:
        libero-rig verify runs/first --episodes 20
    """
    from libero_rig.report.verification import objection, verification_summary
    from libero_rig.run.folder import RunFolder
    from libero_rig.studies.verification.assessment import Assessment, without_score
    from libero_rig.studies.verification.verify import verify

    run, found = RunFolder(folder), Assessment()
    for row, finding in verify(run, workers=workers, sample=sample):
        found.add(row, finding)
        if not finding.confirmed:
            show(f"{row.key}: {finding.verdict}: {finding.reason.rstrip('.')}.")
    missing = without_score(run)
    show(*verification_summary(run, found, missing))
    if reason := objection(found, missing):
        raise RigError(reason)
