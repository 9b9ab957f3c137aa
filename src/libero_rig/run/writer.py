"""Open a run folder to write one shard of it."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from libero_rig.errors import InputError, RigError
from libero_rig.files import readable_json, replacing
from libero_rig.run.database import Database
from libero_rig.run.folder import HEADER_FILE, KIND, Header, RunFolder
from libero_rig.run.records import FORMAT, Provenance, short_digest


class _HeldError(Exception):
    """Another process holds the lock."""


def existing_run(path: Path) -> RunFolder | None:
    """The run at `path`, or None if one may be started there. Anything else is refused."""
    # Listed once, because another shard may be making the folder at this moment.
    names = [p.name for p in path.iterdir() if p.name[0] != "."] if path.is_dir() else []
    if HEADER_FILE in names:
        return RunFolder(path)
    if names or (path.exists() and not path.is_dir()):
        raise InputError(f"{path} exists and is not a run folder. Give --out a new or empty one.")
    return None


@contextmanager
def writing(path: Path, provenance: Provenance, shard: str) -> Iterator[Database]:
    """The shard's database, which no other process can take until the block ends."""
    # First without the lock, whose file a refused folder must not gain.
    _can_continue(existing_run(path), provenance)
    path.mkdir(parents=True, exist_ok=True)
    database = Database(path / f"shard-{shard.replace('/', '-of-')}.sqlite")
    with ExitStack() as held:
        try:
            with _locked(path / ".lock", wait=True):
                if not _can_continue(existing_run(path), provenance):
                    _start_afresh(path, provenance)
                held.enter_context(_locked(_lock_of(database.path)))
                if not database.path.exists():
                    # The folder's own, which may lack a setting that a later release added.
                    database.create(short_digest(RunFolder(path).provenance))
        except _HeldError as error:
            raise RigError(
                f"Another process is writing {error}. Wait for it or stop it, "
                "or give this one another --shard or --out."
            ) from None
        yield database


def _can_continue(run: RunFolder | None, provenance: Provenance) -> bool:
    """A run with no score has nothing to protect, so a mended policy may take its folder over."""
    if run is None:
        return False
    difference = run.provenance.difference_from(provenance)
    if difference and any(row.scored for row in run.rows()):
        raise InputError(
            f"{run.path} holds another run: its {difference}. Match that, or give another --out."
        )
    return not difference


def _start_afresh(path: Path, provenance: Provenance) -> None:
    with ExitStack() as held:
        files = list(path.glob("shard-*.sqlite"))
        for file in files:
            held.enter_context(_locked(_lock_of(file)))
        # Asked again, now that no writer is left who could add a score.
        _can_continue(existing_run(path), provenance)
        for file in files:
            file.unlink()
    with replacing(path / HEADER_FILE) as draft, draft.open("wb") as header:
        # Keys keep their order, because that of the ladders is the manifest's.
        header.write(readable_json(Header(KIND, FORMAT, provenance)))
        header.flush()
        os.fsync(header.fileno())


def _lock_of(database: Path) -> Path:
    return database.with_name(f".{database.stem}.lock")


@contextmanager
def _locked(path: Path, *, wait: bool = False) -> Iterator[None]:
    """The kernel holds this lock, so it ends with its process and can't go stale."""
    with path.open("ab") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except BlockingIOError:
            raise _HeldError(f"{path.stem[1:]} of {path.parent}") from None
        except OSError as error:
            raise RigError(
                f"Can't lock files in {path.parent} ({error.strerror}). "
                "Write to a local disk, and copy the folder afterwards."
            ) from error
        yield
