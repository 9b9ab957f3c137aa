"""Run lists of one policy's episodes into a folder: skip the stored ones, and store the rest."""

import dataclasses
import secrets
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from pathlib import Path

from libero_rig.episode import Settings
from libero_rig.errors import InputError, RigError
from libero_rig.faults.plugins import plugin_digest
from libero_rig.manifest import VERSION, Manifest, Selection
from libero_rig.policies.base import PolicySource
from libero_rig.policies.play import settings_for
from libero_rig.progress import progress, status
from libero_rig.run.crew import TRIES, Crew, JobFor
from libero_rig.run.database import Database
from libero_rig.run.folder import RunFolder
from libero_rig.run.jobs import Job
from libero_rig.run.order import Shard
from libero_rig.run.records import EpisodeId, Provenance, Record, Row, Session, as_plain
from libero_rig.run.resources import Resources
from libero_rig.run.writer import existing_run, writing
from libero_rig.suites import BUDGET_S


@dataclasses.dataclass(frozen=True)
class Plan:
    """How and where to run. With no `out`, episodes are kept for as long as the runner is open."""

    out: Path | str | None = None
    manifest: Manifest = dataclasses.field(default_factory=Manifest)
    settings: Settings = dataclasses.field(default_factory=Settings)
    resources: Resources = dataclasses.field(default_factory=Resources)
    shard: Shard = dataclasses.field(default_factory=Shard)


@contextmanager
def opened(source: PolicySource, plan: Plan) -> Iterator["Runner"]:
    """Wait for the policy. The folder is made, and workers start, when episodes are first run."""
    with ExitStack() as held:
        scratch = partial(tempfile.TemporaryDirectory, prefix="libero-rig-")
        folder = Path(held.enter_context(scratch()) if plan.out is None else plan.out).expanduser()
        # A slip in the command should show before the wait for a server.
        existing_run(folder)
        yield Runner(held.enter_context(source.started()), plan, folder, held)


class Runner:
    def __init__(self, source: PolicySource, plan: Plan, folder: Path, held: ExitStack) -> None:
        self.source, self.traits, self.folder = source, source.traits(), folder
        self.manifest, self.settings = plan.manifest, settings_for(self.traits, plan.settings)
        self._plan, self._held = plan, held

    def run(
        self,
        episodes: Sequence[EpisodeId],
        job_for: JobFor,
        selection: Selection | None = None,
        label: str = "Episodes",
    ) -> list[Row]:
        """The row of each episode. One that failed every try is still an error."""
        with status("Opening the run folder"):
            database, rows = self._database, self._stored(episodes, job_for)
        # Errors go last, oldest first, so that one that always returns holds up nothing else.
        errors = sorted((r for r in rows.values() if not r.scored), key=lambda r: r.finished_at)
        to_do = [episode for episode in episodes if episode not in rows]
        to_do += [row.id for row in errors]
        shard, notes = str(self._plan.shard), as_plain(dict(self.traits.notes))
        session = Session(secrets.token_hex(6), time.time(), selection, shard, notes)
        if to_do or not database.sessions():
            database.add([], [session])
        if to_do:
            store = partial(_store, database, session)
            with progress(label, len(episodes), len(episodes) - len(to_do)) as advance:
                rows |= self._crew.play(to_do, job_for, store, advance)
        return [rows[episode] for episode in episodes]

    def run_jobs(self, jobs: Sequence[Job], label: str = "Episodes") -> list[Row]:
        """A study's own episodes. Every row has a score.

        In a folder that lasts, a job with no variant must be the manifest's, with its settings.
        """
        self.traits.require_suites({job.entry.key.suite for job in jobs})
        by_id: dict[EpisodeId, Job] = {}
        for job in jobs:
            job = dataclasses.replace(job, settings=settings_for(self.traits, job.settings))
            needs_variant = self._plan.out and not job.variant and job != self.job_for(job.id)
            if needs_variant or by_id.setdefault(job.id, job) != job:
                raise InputError(f"Two different episodes are {job.id}. Give each a variant.")
        rows = dict(zip(by_id, self.run(list(by_id), by_id.__getitem__, label=label), strict=True))
        require_scores(list(rows.values()))
        return [rows[job.id] for job in jobs]

    def job_for(self, episode: EpisodeId) -> Job:
        """The manifest's own."""
        return Job(self.manifest.entry(episode.key), self.settings)

    @cached_property
    def _database(self) -> Database:
        shard = str(self._plan.shard)
        return self._held.enter_context(writing(self.folder, self._provenance(), shard))

    @cached_property
    def _crew(self) -> Crew:
        crew = Crew(self.source, self.traits, self.settings.renderer, self._plan.resources)
        return self._held.enter_context(crew)

    def _provenance(self) -> Provenance:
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

    def _stored(self, episodes: Sequence[EpisodeId], job_for: JobFor) -> dict[EpisodeId, Row]:
        folder, wanted = RunFolder(self.folder), set(episodes)
        rows = {row.id: row for row in folder.rows() if row[:6] in wanted}
        for row in rows.values():
            # The provenance vouches for the manifest's episodes alone.
            if not (row.variant and row.scored):
                continue
            held, asked = folder.trace(row).setup, job_for(row.id).setup()
            if held != asked and Job.from_setup(row.id, held) != Job.from_setup(row.id, asked):
                raise InputError(
                    f"{folder.path} holds {row.id} with other faults or settings. "
                    "Give another --out."
                )
        return rows


def run_jobs(source: PolicySource, jobs: Sequence[Job], plan: Plan) -> list[Row]:
    with opened(source, plan) as runner:
        return runner.run_jobs(jobs)


def require_scores(rows: Sequence[Row]) -> None:
    if errors := [row for row in rows if not row.scored]:
        cause, _ = Counter(row.cause for row in errors).most_common(1)[0]
        raise RigError(
            f"{len(errors):,} of {len(rows):,} episodes ended in an error {TRIES} times, and have "
            f"no score. Most often: {cause.rstrip('.')}. Run again to retry them."
        )


def _store(database: Database, session: Session, records: list[Record]) -> list[Row]:
    records = [record._replace(row=record.row._replace(session=session.id)) for record in records]
    database.add(records)
    return [record.row for record in records]
