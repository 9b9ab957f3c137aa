"""Read a run folder, finished or not. This needs neither MuJoCo nor Numba."""

import heapq
import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from libero_rig._support.plain import as_json, short_digest
from libero_rig.errors import InputError, RigError, require_type
from libero_rig.faults import Ladders
from libero_rig.manifest import Manifest
from libero_rig.run import records
from libero_rig.run.header import HEADER_FILE, is_run_folder, read_header
from libero_rig.run.records import PackedTrace, Retraction, Row, Session, Try, row_after, try_after
from libero_rig.run.shard_reader import ShardReader
from libero_rig.run.trace import Trace
from libero_rig.spec import EpisodeKey, keep_task_file
from libero_rig.suites import is_file_suite

# The `OUTCOME_FIELDS` begin as an `EpisodeKey` does.
_KEY_SIZE = records.OUTCOME_FIELDS.index("outcome")


def belongs_to_a_run(path: Path) -> bool:
    """Return whether a file there is, or would be taken for, one of a run's own."""
    path = path.resolve()
    if path.name == HEADER_FILE:
        # With no shard beside it, that is any file's name.
        return any(path.parent.glob("*.sqlite"))
    return path.suffix == ".sqlite" and is_run_folder(path.parent)


class RunFolder:
    """The episodes that one policy's runs stored in the folder at `path`, finished or not.

    Reading never changes the folder. For rates, give the path to `read_outcomes` or `Report.of`.

    Example:
        run = libero_rig.RunFolder("runs/mine")
        failed = [run.trace(row).actions for row in run.rows() if row.outcome == "failure"]
    """

    def __init__(self, path: Path | str) -> None:
        require_type((str, os.PathLike), "the path of a run folder", path=path)
        self.path = Path(path)
        _, self.provenance, self.provenance_digest = read_header(self.path)
        self.databases = [ShardReader(file) for file in sorted(self.path.glob("[!.]*.sqlite"))]
        for database in self.databases:
            database.check(self.provenance_digest)

    @property
    def manifest(self) -> Manifest:
        """The manifest that defines the folder's episodes."""
        return Manifest(Ladders(self.provenance.ladders))

    @property
    def policy_digest(self) -> str:
        """A digest of the policy's identity, and of the files and values that it first ran with."""
        for session in self.sessions():
            if (found := session.fingerprint) and (found.files or found.values):
                return short_digest([found.identity, found.files, found.values])
        return short_digest(self.provenance.identity)

    def rows(self) -> Iterator[Row]:
        """Yield one row for each episode, however many shards hold it, sorted by their keys."""
        if len(self.databases) == 1:
            return self.databases[0].rows()
        return map(_best_of, self.copies())

    def copies(self) -> Iterator[list[Row]]:
        """Yield every shard's row of each episode, with retracted scores as errors."""
        standing = partial(row_after, self.retractions())
        return copies_in(map(standing, database.rows()) for database in self.databases)

    def scored(self) -> Iterator[Row]:
        """Yield the rows of the manifest's own episodes that have a score."""
        return (row for row in self.rows() if row.scored and not row.variant)

    def outcomes(self) -> list[tuple[Any, ...]]:
        """Return the `OUTCOME_FIELDS` of the manifest's own episodes, quickly and unchecked."""
        found = [outcome for database in self.databases for outcome in database.outcomes()]
        if len(self.databases) > 1 and (
            self.retractions() or len({outcome[:_KEY_SIZE] for outcome in found}) < len(found)
        ):
            return [records.outcome_fields(row) for row in self.rows() if not row.variant]
        return found

    def tries(self, episodes: Iterable[EpisodeKey] | None = None) -> dict[EpisodeKey, list[Try]]:
        """Return the tries that gave no score, oldest first, of these episodes or of all.

        An episode that has none is left out.
        """
        wanted = None if episodes is None else set(episodes)
        retractions, found = self.retractions(), dict[EpisodeKey, dict[Any, Try]]()
        for attempt in itertools.chain(*(db.tries(wanted) for db in self.databases)):
            known = found.setdefault(attempt.key, {})
            if len(attempt.actions) >= len(known.get(attempt.identity, attempt).actions):
                known[attempt.identity] = try_after(retractions, attempt)
        return {episode: [known[key] for key in sorted(known)] for episode, known in found.items()}

    def retractions(self) -> list[Retraction]:
        """Return the stretches of sessions whose results were withdrawn."""
        return sorted({found for database in self.databases for found in database.retractions()})

    def variants(self) -> set[str]:
        """Return the names of its conditions outside the benchmark."""
        return {variant for database in self.databases for variant in database.variants()}

    def row(self, episode: EpisodeKey) -> Row | None:
        """Return the episode's row, if it has one."""
        copies = [row for database in self.databases if (row := database.row(episode))]
        retractions = self.retractions() if copies and len(self.databases) > 1 else []
        return _best_of([row_after(retractions, row) for row in copies]) if copies else None

    def asked_for(self) -> list[EpisodeKey]:
        """Return the episodes that the folder's runs were asked for, over all their shards."""
        selections = {as_json(s.selection): s.selection for s in self.sessions() if s.selection}
        return list(dict.fromkeys(itertools.chain(*map(self.manifest.keys, selections.values()))))

    def missing(self) -> list[EpisodeKey]:
        """Return the episodes that were asked for and have no score yet."""
        scored = {found[:_KEY_SIZE] for found in self.outcomes() if found[_KEY_SIZE] != "error"}
        return [key for key in self.asked_for() if key[:_KEY_SIZE] not in scored]

    def packed_traces(self, rows: Sequence[Row]) -> list[PackedTrace | None]:
        """Return each row's trace as it is stored. An error has none."""
        found: dict[Row, PackedTrace | None] = dict.fromkeys(rows)
        # A row is sought first where its session is, but that may have begun since they were read.
        for anywhere, database in itertools.product((False, True), self.databases):
            sessions = self._sessions[database]
            left = (row for row in rows if row.scored and not found[row])
            if sought := [row for row in left if anywhere or row.session in sessions]:
                found |= zip(sought, database.traces(sought), strict=True)
        return [found[row] for row in rows]

    def trace(self, row: Row) -> Trace:
        """Return a scored episode's setup, actions and checkpoints."""
        (packed,) = self.packed_traces([row])
        try:
            if packed is None:
                raise ValueError("none is stored")
            return Trace.unpack(packed)
        except ValueError as error:
            raise InputError(
                f"Can't read the trace of {row.key} in {self.path}: {error}. Run it anew."
            ) from error

    def keep_task_files(self) -> None:
        """Make the BDDL files that its episodes hold known to this machine, as far as it can."""
        rows = {row.suite: row for row in self.rows() if row.scored and is_file_suite(row.suite)}
        for suite, row in rows.items():
            with suppress(ValueError, RigError):
                keep_task_file(suite, self.trace(row).setup)

    def sessions(self) -> list[Session]:
        """Return each start of a command that wrote to the folder, oldest first."""
        return fullest_of(s for sessions in self._sessions.values() for s in sessions.values())

    def platforms(self) -> dict[str, dict[str, str]]:
        """Return the descriptions of the machines that ran its episodes, by their ids."""
        return {name: p for db in self.databases for name, p in db.platforms().items()}

    @cached_property
    def _sessions(self) -> dict[ShardReader, dict[str, Session]]:
        return {database: database.sessions() for database in self.databases}


def copies_in(streams: Iterable[Iterator[Row]]) -> Iterator[list[Row]]:
    """Yield each episode's rows in these streams, each of which is sorted by `key_columns`."""
    merged = heapq.merge(*streams)
    return (list(copies) for _, copies in itertools.groupby(merged, records.key_columns))


def _best_of(copies: Sequence[Row]) -> Row:
    """The first score stands, so that a second try can't improve on it; else the latest error."""
    if len(copies) == 1:
        return copies[0]
    if scores := [row for row in copies if row.scored]:
        return min(scores, key=lambda row: (row.finished_at, not row.resampled))
    return max(copies, key=lambda row: (row.tries, row.finished_at))


def fullest_of(sessions: Iterable[Session]) -> list[Session]:
    """Return each session once, oldest first. A copy made before it had its fingerprint loses."""
    found = {s.id: s for s in sorted(sessions, key=lambda session: len(as_json(session)))}
    return sorted(found.values(), key=lambda session: session.started_at)
