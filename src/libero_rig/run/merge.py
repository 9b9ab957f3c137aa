"""Combine run folders."""

import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from libero_rig._support.plain import short_digest
from libero_rig._support.progress import status
from libero_rig.errors import InputError
from libero_rig.run import agreement
from libero_rig.run.database import Database
from libero_rig.run.folder import RunFolder, copies_in, fullest_of
from libero_rig.run.records import Record, Retraction, Row, Session, Try, row_after, try_after
from libero_rig.run.shard_reader import pages_of
from libero_rig.run.shards import Shard, deal
from libero_rig.run.writer import existing_run, writing

# Episodes copied in one transaction.
BATCH = 2000


def merge(
    sources: Sequence[Path | str], out: Path | str, *, same_policy: bool = False
) -> RunFolder:
    """Copy every episode and try into `out`, which may hold some already.

    Nothing is written if the runs disagree. With `same_policy`, the user declares that they hold
    one policy whatever the evidence says, and the merged folder records what was overruled.
    """
    out = Path(out).absolute()
    runs, held = [RunFolder(source) for source in sources], existing_run(out)
    if held:
        runs = [held, *(run for run in runs if not run.path.samefile(out))]
    with status("Comparing the runs"):
        overruled = _require_one_run(runs, same_policy)
        withdrawn = [retraction for run in runs for retraction in run.retractions()]
        _require_no_conflict(runs, withdrawn)
        resampled = list(_redrawn(runs, withdrawn))
    with writing(out, runs[0].provenance, str(Shard())) as database, status("Copying"):
        # Another command may have started a run there since it was looked at.
        if not held and (begun := RunFolder(out)).sessions():
            _require_one_run([runs[0], begun], same_policy=False)
        sessions = [*fullest_of(s for run in runs for s in run.sessions()), *overruled]
        database.add([], sessions, retractions=[r for run in runs for r in run.retractions()])
        for run in runs[bool(held) :]:
            _copy(run, database)
        # Each is copied into this file, because the mark can't be put on another shard's row.
        for run, row in resampled:
            database.add(_records(run, [row]))
        database.mark_resampled([row.key for _, row in resampled])
        database.require_held()
        return RunFolder(out)


def describe_missing(run: RunFolder) -> str | None:
    """Say which of the episodes that were asked for have no score, if any."""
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
    return f"{text} (the first is {min(missing)})"


def _require_one_run(runs: Sequence[RunFolder], same_policy: bool) -> list[Session]:
    """Return a session for each difference of policy that is newly overruled."""
    first, overruled = runs[0], []
    known = {session.id for run in runs for session in run.sessions()}
    for run in runs[1:]:
        name, other = run.provenance.policy, first.provenance.policy
        refusal = f"{run.path} can't be merged with {first.path}: its"
        advice = "Keep them apart; `libero-rig report` takes several folders."
        if name != other:
            raise InputError(f"{refusal} policy name is {name!r:.80}, not {other!r:.80}. {advice}")
        if difference := agreement.difference(run, first, same_policy=True):
            raise InputError(f"{refusal} {difference}. {advice}")
        if difference := agreement.difference(run, first):
            if not same_policy:
                raise InputError(
                    f"{refusal} {difference}. {advice} If they are one policy, add `same_policy`."
                )
            # Named after its source, so that merging that again adds nothing.
            key = short_digest([run.provenance.identity, [s.id for s in run.sessions()]])
            if key not in known:
                notes = {"identity": run.provenance.identity}
                overruled.append(Session(key, time.time(), None, "0/1", notes, None, difference))
    return overruled


def _require_no_conflict(runs: list[RunFolder], withdrawn: list[Retraction]) -> None:
    if len(runs) == 1:
        return
    for copies in copies_in(run.rows() for run in runs):
        if len({_result(row) for row in copies if row_after(withdrawn, row).scored}) > 1:
            episode = copies[0].key
            holders = [str(run.path) for run in runs if (row := run.row(episode)) and row.scored]
            raise InputError(
                f"{' and '.join(holders)} conflict: they hold different results for {episode}. "
                "Merge runs that don't overlap, or leave one of these out."
            )


def _result(row: Row) -> tuple[str, int, str]:
    return row.outcome, row.steps, row.digest


def _redrawn(runs: list[RunFolder], withdrawn: list[Retraction]) -> Iterator[tuple[RunFolder, Row]]:
    """Yield each score that would hide another run's error, whose actions it doesn't begin with."""
    if not any(next(shard.tries(), None) for run in runs for shard in run.databases):
        return
    errors = {row.key for run in runs for row in run.rows() if not row.scored}
    tries = [run.tries(errors) for run in runs]
    for run, own in zip(runs, tries, strict=True):
        for row in run.rows():
            if row.key in errors and row_after(withdrawn, row).scored:
                # Its own tries were weighed when it was scored.
                known = {attempt.identity for attempt in own.get(row.key, [])}
                others = (t for of in tries for t in of.get(row.key, []) if t.identity not in known)
                begun = [try_after(withdrawn, attempt).actions.tobytes() for attempt in others]
                if any(begun) and not all(map(run.trace(row).actions.tobytes().startswith, begun)):
                    yield run, row


def _copy(run: RunFolder, database: Database) -> None:
    for shard in run.databases:
        # Before the rows, whose errors would be stored as tries without their actions.
        for tries in pages_of(shard.tries(), BATCH):
            database.add(tries=tries)
    for rows in pages_of(run.rows(), BATCH):
        database.add(_records(run, rows))
    if len(run.databases) > 1:
        database.add(tries=_superseded(run))
    # A run that is still being written may have gained some of these meanwhile.
    latest = RunFolder(run.path)
    sessions = fullest_of([*database.sessions().values(), *latest.sessions()])
    database.add([], sessions, retractions=latest.retractions())


def _records(run: RunFolder, rows: Sequence[Row]) -> list[Record]:
    platforms, pairs = run.platforms(), zip(rows, run.packed_traces(rows), strict=True)
    return [Record(row, trace, platforms.get(row.platform)) for row, trace in pairs]


def _superseded(run: RunFolder) -> Iterator[Try]:
    """Yield, as a try, each score that differs from an earlier one in another shard."""
    for copies in run.copies():
        scores = sorted((row for row in copies if row.scored), key=lambda row: row.finished_at)
        for row in scores[1:]:
            if _result(row) != _result(scores[0]):
                cause = f"It was scored twice, and this {row.outcome} came second"
                yield Try.of(row._replace(cause=cause), run.trace(row).actions)
