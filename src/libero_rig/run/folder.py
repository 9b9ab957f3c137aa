"""Read a run folder, finished or not. This needs neither MuJoCo nor Numba."""

import heapq
import itertools
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from libero_rig.errors import InputError
from libero_rig.faults import Ladders
from libero_rig.manifest import Key, Manifest
from libero_rig.run.database import Database
from libero_rig.run.records import (
    FORMAT,
    EpisodeId,
    PackedTrace,
    Provenance,
    Row,
    Session,
    as_json,
    short_digest,
)

if TYPE_CHECKING:
    from libero_rig.run.trace import Trace

HEADER_FILE = "run.json"
KIND = "libero-rig run"
MAX_HEADER_BYTES = 2**20


class Stamp(msgspec.Struct):
    """The part of the header that no later format may change."""

    kind: str
    format: int


class Header(Stamp):
    provenance: Provenance


def is_run_folder(path: Path | str) -> bool:
    return Path(path, HEADER_FILE).is_file()


def belongs_to_a_run(path: Path) -> bool:
    """Whether a file there is, or would be taken for, one of a run's own."""
    path = path.resolve()
    return is_run_folder(path.parent) and (path.name == HEADER_FILE or path.suffix == ".sqlite")


class RunFolder:
    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)
        self.provenance = _read_header(self.path)
        self.databases = [Database(file) for file in sorted(self.path.glob("[!.]*.sqlite"))]
        for database in self.databases:
            database.check(short_digest(self.provenance))

    @property
    def manifest(self) -> Manifest:
        return Manifest(Ladders(self.provenance.ladders))

    def rows(self) -> Iterator[Row]:
        """One row for each episode, however many shards hold it, in the order of their ids."""
        if len(self.databases) == 1:
            return self.databases[0].rows()
        return map(best_of, copies_in(database.rows() for database in self.databases))

    def scored(self) -> Iterator[Row]:
        """The benchmark's own episodes that have a score."""
        return (row for row in self.rows() if row.scored and not row.variant)

    def outcomes(self) -> list[tuple[Any, ...]]:
        """The benchmark's own episodes, in no order and unchecked, which is quicker than `rows`.

        Each is suite, task, axis, level, start, outcome, flag and cause.
        """
        found = [outcome for database in self.databases for outcome in database.outcomes()]
        if len(self.databases) > 1 and len({outcome[:5] for outcome in found}) < len(found):
            return [(*r.key, r.outcome, r.flag, r.cause) for r in self.rows() if not r.variant]
        return found

    def variants(self) -> set[str]:
        """The names of its conditions outside the benchmark."""
        return {variant for database in self.databases for variant in database.variants()}

    def row(self, episode: EpisodeId) -> Row | None:
        copies = [row for database in self.databases if (row := database.row(episode))]
        return best_of(copies) if copies else None

    def asked_for(self) -> list[Key]:
        """The manifest's episodes that the folder's runs were asked for, over all their shards."""
        selections = {as_json(s.selection): s.selection for s in self.sessions() if s.selection}
        return list(dict.fromkeys(itertools.chain(*map(self.manifest.keys, selections.values()))))

    def missing(self) -> list[Key]:
        """Those that were asked for and have no score yet."""
        scored = {outcome[:5] for outcome in self.outcomes() if outcome[5] != "error"}
        return [key for key in self.asked_for() if key not in scored]

    def packed_traces(self, rows: Sequence[Row]) -> list[PackedTrace | None]:
        found: dict[Row, PackedTrace | None] = dict.fromkeys(rows)
        for database in self.databases:
            sessions = self._sessions[database]
            if sought := [row for row in rows if row.session in sessions and not found[row]]:
                found |= zip(sought, database.traces(sought), strict=True)
        return [found[row] for row in rows]

    def trace(self, row: Row) -> "Trace":
        from libero_rig.run.trace import Trace

        (packed,) = self.packed_traces([row])
        try:
            if packed is None:
                raise ValueError("none is stored")
            return Trace.unpack(packed)
        except ValueError as error:
            raise InputError(
                f"Can't read the trace of {row.id} in {self.path}: {error}. Run it anew."
            ) from error

    def sessions(self) -> list[Session]:
        found = {name: s for sessions in self._sessions.values() for name, s in sessions.items()}
        return sorted(found.values(), key=lambda session: session.started_at)

    def platforms(self) -> dict[str, dict[str, str]]:
        return {name: p for db in self.databases for name, p in db.platforms().items()}

    @cached_property
    def _sessions(self) -> dict[Database, dict[str, Session]]:
        return {database: database.sessions() for database in self.databases}


def copies_in(streams: Iterable[Iterator[Row]]) -> Iterator[list[Row]]:
    """For each episode, every row of it in these streams, which are in the order of their ids."""
    merged = heapq.merge(*streams)
    return (list(copies) for _, copies in itertools.groupby(merged, lambda row: row[:6]))


def best_of(copies: Sequence[Row]) -> Row:
    """The first score, so that a second try can't improve on it; or else the latest error."""
    if len(copies) == 1:
        return copies[0]
    return min(copies, key=lambda r: (0, r.finished_at) if r.scored else (1, -r.finished_at))


def _read_header(folder: Path) -> Provenance:
    if not is_run_folder(folder):
        problem = f"has no {HEADER_FILE}" if folder.is_dir() else "is not a folder"
        raise InputError(f"{folder} {problem}. Name a folder that `libero-rig run` wrote.")
    path = folder / HEADER_FILE
    with path.open("rb") as file:
        text = file.read(MAX_HEADER_BYTES)
    try:
        stamp = msgspec.json.decode(text, type=Stamp)
        if stamp.kind != KIND:
            raise msgspec.DecodeError(f"its kind isn't {KIND!r}")
        if stamp.format > FORMAT:
            raise InputError(
                f"{folder} has format {stamp.format}, and this libero-rig reads up to {FORMAT}. "
                "Upgrade libero-rig."
            )
        return msgspec.json.decode(text, type=Header).provenance
    except (msgspec.DecodeError, RecursionError, UnicodeDecodeError) as error:
        raise InputError(
            f"{path} is damaged or not libero-rig's ({error}). Restore it, or use another folder."
        ) from error
