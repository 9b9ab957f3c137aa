"""Run a list of episodes: skip the stored ones, store each new one, and retry errors."""

import dataclasses
import secrets
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from libero_rig.episode import Settings
from libero_rig.errors import InputError, RigError
from libero_rig.faults.plugins import plugin_digest
from libero_rig.manifest import VERSION, Manifest, Selection
from libero_rig.policies.base import PolicySource, Traits
from libero_rig.policies.play import settings_for
from libero_rig.run.database import Database
from libero_rig.run.folder import RunFolder
from libero_rig.run.jobs import Job, error_record, load_player
from libero_rig.run.order import Shard
from libero_rig.run.pool import Lost, Pool, Work
from libero_rig.run.progress import progress
from libero_rig.run.records import EpisodeId, Provenance, Record, Row, Session, as_plain
from libero_rig.run.resources import Resources
from libero_rig.run.writer import writing
from libero_rig.suites import BUDGET_S

TRIES = 3


@dataclass(frozen=True)
class Plan:
    """One policy's episodes, in the order to run them."""

    source: PolicySource
    traits: Traits
    manifest: Manifest
    settings: Settings
    episodes: Sequence[EpisodeId]
    job_for: Callable[[EpisodeId], Job]
    selection: Selection | None = None
    shard: Shard = dataclasses.field(default_factory=Shard)

    def provenance(self) -> Provenance:
        seconds = self.settings.max_seconds
        plugins = {a: digest for a in self.manifest.ladders.table if (digest := plugin_digest(a))}
        return Provenance(
            policy=self.traits.name,
            identity=as_plain(dict(self.traits.identity)),
            privileged=self.traits.privileged,
            manifest_version=VERSION,
            ladders=self.manifest.ladders.table,
            manifest_digest=self.manifest.digest(),
            budget_s={suite: float(seconds or own) for suite, own in BUDGET_S.items()},
            settings=as_plain(self.settings)
            | {"max_seconds": seconds and float(seconds)}
            | ({"plugins": plugins} if plugins else {}),
        )


def run_plan(plan: Plan, out: Path | str | None, resources: Resources) -> list[Row]:
    """The row of each of the plan's episodes. One that failed every try is still an error."""
    with run_folder(out) as path, writing(path, plan.provenance(), str(plan.shard)) as database:
        rows = _stored(RunFolder(path), plan)
        # Errors go last, oldest first, so that one that always returns holds up nothing else.
        errors = sorted((r for r in rows.values() if not r.scored), key=lambda r: r.finished_at)
        to_do = [episode for episode in plan.episodes if episode not in rows]
        to_do += [row.id for row in errors]
        notes = as_plain(dict(plan.traits.notes))
        session = Session(secrets.token_hex(6), time.time(), plan.selection, str(plan.shard), notes)
        if to_do or not database.sessions():
            database.add([], [session])
        if to_do:
            rows |= _play(plan, to_do, resources, partial(_store, database, session))
    return [rows[episode] for episode in plan.episodes]


def run_jobs(
    source: PolicySource,
    jobs: Sequence[Job],
    out: Path | str | None = None,
    resources: Resources | None = None,
    *,
    manifest: Manifest | None = None,
    settings: Settings | None = None,
) -> list[Row]:
    """A study's own episodes, stored in `out` if that is given. Every row has a score.

    `manifest` and `settings` are the folder's, which a job with no variant must keep to.
    """
    manifest = manifest or Manifest()
    with source.started() as source:
        traits = source.traits()
        traits.require_suites({job.entry.key.suite for job in jobs})
        settings = settings_for(traits, settings)
        by_id: dict[EpisodeId, Job] = {}
        for job in jobs:
            job = dataclasses.replace(job, settings=settings_for(traits, job.settings))
            unnamed = out and not job.variant and job != Job(manifest.entry(job.id.key), settings)
            if unnamed or by_id.setdefault(job.id, job) != job:
                raise InputError(f"Two different episodes are {job.id}. Give each a variant.")
        plan = Plan(source, traits, manifest, settings, list(by_id), by_id.__getitem__)
        rows = dict(zip(by_id, run_plan(plan, out, resources or Resources()), strict=True))
    require_scores(list(rows.values()))
    return [rows[job.id] for job in jobs]


def require_scores(rows: Sequence[Row]) -> None:
    if errors := [row for row in rows if not row.scored]:
        cause, _ = Counter(row.cause for row in errors).most_common(1)[0]
        raise RigError(
            f"{len(errors):,} of {len(rows):,} episodes ended in an error {TRIES} times, and have "
            f"no score. Most often: {cause.rstrip('.')}. Run again to retry them."
        )


@contextmanager
def run_folder(out: Path | str | None) -> Iterator[Path]:
    """`out`, or a folder that lasts as long as the block."""
    if out is not None:
        yield Path(out).expanduser()
        return
    with tempfile.TemporaryDirectory(prefix="libero-rig-") as scratch:
        yield Path(scratch)


def _stored(folder: RunFolder, plan: Plan) -> dict[Any, Row]:
    wanted = set(plan.episodes)
    rows = {row.id: row for row in folder.rows() if row[:6] in wanted}
    for row in rows.values():
        # The provenance vouches for the manifest's episodes alone.
        if not (row.variant and row.scored):
            continue
        held, asked = folder.trace(row).setup, plan.job_for(row.id).setup()
        if held != asked and Job.from_setup(row.id, held) != Job.from_setup(row.id, asked):
            raise InputError(
                f"{folder.path} holds {row.id} with other faults or settings. Give another --out."
            )
    return rows


def _store(database: Database, session: Session, pool: Pool) -> list[Row]:
    records: list[Record] = [
        error_record(*outcome) if isinstance(outcome, Lost) else outcome.result  # type: ignore[arg-type]
        for outcome in pool.finished
    ]
    records = [record._replace(row=record.row._replace(session=session.id)) for record in records]
    if records:
        database.add(records)
    pool.finished.clear()
    return [record.row for record in records]


def _play(
    plan: Plan, to_do: list[EpisodeId], resources: Resources, store: Callable[[Pool], list[Row]]
) -> dict[EpisodeId, Row]:
    rows: dict[EpisodeId, Row] = {}
    failed_tries: Counter[EpisodeId] = Counter()
    work = Work(
        load=partial(load_player, plan.source, plan.traits),
        item_for=plan.job_for,
        timeout_s=resources.stall_limit_s(plan.traits),
        # OpenGL holds one scene at a time.
        group_of=(lambda e: (e.suite, e.task)) if plan.settings.renderer == "gl" else None,
    )
    tasks = list(dict.fromkeys((episode.suite, episode.task) for episode in to_do))
    with resources.machines(plan.traits, plan.settings.renderer, tasks) as machines:
        workers, in_flight = resources.size(plan.traits, machines, len(to_do))
        streak = _Streak(resources.streak_limit(in_flight))
        pool, total = Pool(machines, work, to_do), len(plan.episodes)
        try:
            with (
                progress("Episodes", total, total - len(to_do)) as advance,
                pool.started(workers, in_flight),
            ):
                while pool.busy:
                    pool.advance()
                    for row in store(pool):
                        if row.id not in rows or row.scored:
                            streak.note(row)
                        rows[row.id] = row
                        failed_tries.update([] if row.scored else [row.id])
                        if row.scored or failed_tries[row.id] == TRIES:
                            advance()
                        else:
                            pool.waiting.append(row.id)
                    if pool.busy:
                        streak.check()
        finally:
            # What finished while the run was being stopped. If the disk is full, that is known.
            with suppress(RigError):
                store(pool)
    return rows


class _Streak:
    """Counts errors and flagged failures in a row. An episode's retries don't count again."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._rows: list[Row] = []

    def note(self, row: Row) -> None:
        if row.scored and not row.flag:
            self._rows.clear()
        else:
            self._rows.append(row)

    def check(self) -> None:
        if self._limit and len(self._rows) >= self._limit:
            flags = {"nan_action": "The policy returned NaN", "diverged": "The simulation diverged"}
            causes = Counter(row.cause or flags[row.flag] for row in self._rows)
            raise RigError(
                f"Stopped after {len(self._rows)} errors or flagged failures in a row. Most often: "
                f"{causes.most_common(1)[0][0].rstrip('.')}. Mend that and run again, "
                "or carry on regardless with --stop-after 0."
            )
