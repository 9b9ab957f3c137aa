"""Combine run folders."""

import itertools
from collections.abc import Sequence
from pathlib import Path

from libero_rig.errors import InputError
from libero_rig.progress import status
from libero_rig.run.database import Database
from libero_rig.run.folder import RunFolder, copies_in
from libero_rig.run.order import Shard, deal
from libero_rig.run.records import EpisodeId, Record
from libero_rig.run.writer import existing_run, writing

# Episodes copied in one transaction.
BATCH = 2000


def merge(sources: Sequence[Path | str], out: Path | str) -> RunFolder:
    """Copy every episode into `out`, which may hold some already. Nothing is written if refused."""
    runs = [RunFolder(source) for source in sources]
    held = existing_run(Path(out))
    with status("Comparing the runs"):
        _require_agreement([*runs, held] if held else runs)
    with writing(Path(out), runs[0].provenance, str(Shard())) as database, status("Copying"):
        for run in runs:
            if not run.path.samefile(out):
                _copy(run, database)
    return RunFolder(out)


def describe_missing(run: RunFolder) -> str | None:
    """Which of the episodes that were asked for have no score, if any."""
    missing = set(run.missing())
    if not missing:
        return None
    text = f"{len(missing):,} of {len(run.asked_for()):,} episodes have no score"
    last = next(session for session in reversed(run.sessions()) if session.selection)
    count = Shard.parse(last.shard).of
    takers = deal(run.manifest.keys(last.selection), count)
    if count > 1 and (short := sorted({takers[key] for key in missing if key in takers})):
        more = f" and {len(short) - 20} more" if len(short) > 20 else ""
        text += f", in shard {', '.join(f'{number}/{count}' for number in short[:20])}{more}"
    return f"{text} (the first is {EpisodeId('', *min(missing))})"


def _require_agreement(runs: Sequence[RunFolder]) -> None:
    first = runs[0]
    for run in runs[1:]:
        if difference := run.provenance.difference_from(first.provenance):
            raise InputError(
                f"{run.path} can't be merged with {first.path}: its {difference}. Keep them apart; "
                "`libero-rig report` takes several folders."
            )
    for copies in copies_in(run.rows() for run in runs):
        if len({(row.outcome, row.steps, row.digest) for row in copies if row.scored}) > 1:
            episode = copies[0].id
            holders = [str(run.path) for run in runs if (row := run.row(episode)) and row.scored]
            raise InputError(
                f"{' and '.join(holders)} conflict: they hold different results for {episode}. "
                "Merge runs that don't overlap, or leave one of these out."
            )


def _copy(run: RunFolder, database: Database) -> None:
    database.add([], run.sessions())
    platforms, rows = run.platforms(), run.rows()
    while batch := list(itertools.islice(rows, BATCH)):
        pairs = zip(batch, run.packed_traces(batch), strict=True)
        database.add(Record(row, trace, platforms.get(row.platform)) for row, trace in pairs)
