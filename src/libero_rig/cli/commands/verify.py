"""`libero-rig verify`."""

from collections import Counter
from typing import Annotated

from typer import Option

from libero_rig.cli import options
from libero_rig.cli.output import show
from libero_rig.errors import RigError


def verify(
    folder: options.Folder,
    sample: Annotated[
        int | None, Option(metavar="N", help="Check only N episodes, drawn at random.")
    ] = None,
    workers: options.Workers = None,
) -> None:
    """Confirm a run's outcomes by simulating its actions again."""
    from libero_rig.run.folder import RunFolder
    from libero_rig.run.merge import describe_missing
    from libero_rig.run.verify import verify

    run = RunFolder(folder)
    verdicts: Counter[str] = Counter()
    widest_gap = 0.0
    for row, finding in verify(run, workers=workers, sample=sample):
        verdicts[finding.verdict] += 1
        widest_gap = max(widest_gap, finding.gap)
        if finding.verdict == "mismatch":
            show(f"{row.id}: {finding.reason.rstrip('.')}.")
    total, confirmed = verdicts.total(), verdicts["exact"] + verdicts["drift"]
    summary = f"Confirmed {confirmed:,} of {total:,} episodes: {verdicts['exact']:,} bit for bit"
    if verdicts["drift"]:
        summary += f", {verdicts['drift']:,} within another platform's drift"
        summary += f" (widest gap at a checkpoint: {widest_gap:.2g})"
    show(f"{summary}.")
    if missing := describe_missing(run):
        show(f"The run is not complete: {missing}.")
    if confirmed < total:
        raise RigError(
            f"{total - confirmed:,} of {total:,} episodes can't be confirmed, as named above. "
            "Don't rely on this folder's score."
        )
