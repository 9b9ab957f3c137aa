"""The workers that play one policy's episodes. They retry errors, and stay up between lists."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import partial

from libero_rig.errors import RigError
from libero_rig.policies.base import PolicySource, Traits
from libero_rig.run.jobs import Job, error_record, load_player
from libero_rig.run.pool import Lost, Machines, Pool, Work
from libero_rig.run.records import EpisodeId, Record, Row
from libero_rig.run.resources import Resources
from libero_rig.suites import TaskId

TRIES = 3
FLAG_CAUSES = {"nan_action": "The policy returned NaN", "diverged": "The simulation diverged"}

JobFor = Callable[[EpisodeId], Job]
# Stores the records, and gives their rows as stored.
Store = Callable[[list[Record]], list[Row]]


class Crew(ExitStack):
    """No worker outlives its `with` block."""

    def __init__(
        self, source: PolicySource, traits: Traits, renderer: str, resources: Resources
    ) -> None:
        super().__init__()
        self._source, self._traits = source, traits
        self._renderer, self._resources = renderer, resources
        self._tasks: set[TaskId] = set()
        self._in_flight = 0

    def play(
        self,
        episodes: Sequence[EpisodeId],
        job_for: JobFor,
        store: Store,
        advance: Callable[[], None],
    ) -> dict[EpisodeId, Row]:
        """`advance` is called as each episode gets its score, or its last error."""
        self._job_for, self._store = job_for, store
        self._staff_for(episodes)
        pool, streak = self._pool, _Streak(self._resources.streak_limit(self._in_flight))
        pool.waiting.extend(episodes)
        rows: dict[EpisodeId, Row] = {}
        failed_tries: Counter[EpisodeId] = Counter()
        while pool.busy:
            pool.advance()
            for row in self._store_finished():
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
        return rows

    def _staff_for(self, episodes: Sequence[EpisodeId]) -> None:
        """Start workers, unless those that are up are enough and have these tasks."""
        tasks = list(dict.fromkeys((episode.suite, episode.task) for episode in episodes))
        size = partial(self._resources.size, self._traits, episodes=len(episodes))
        if self._tasks.issuperset(tasks) and size(self._machines)[1] <= self._in_flight:
            return
        self.close()
        self._tasks.update(tasks)
        self._machines: Machines = self.enter_context(
            self._resources.machines(self._traits, self._renderer, sorted(self._tasks))
        )
        workers, self._in_flight = size(self._machines)
        work = Work(
            load=partial(load_player, self._source, self._traits),
            item_for=lambda episode: self._job_for(episode),
            timeout_s=self._resources.stall_limit_s(self._traits),
            # OpenGL holds one scene at a time.
            group_of=(lambda e: (e.suite, e.task)) if self._renderer == "gl" else None,
        )
        self._pool = Pool(self._machines, work, [])
        self.callback(self._store_stragglers)
        self.enter_context(self._pool.started(workers, self._in_flight))

    def _store_finished(self) -> list[Row]:
        records = [
            error_record(*outcome) if isinstance(outcome, Lost) else outcome.result  # type: ignore[arg-type]
            for outcome in self._pool.finished
        ]
        rows = self._store(records) if records else []
        self._pool.finished.clear()
        return rows

    def _store_stragglers(self) -> None:
        """What finished while the run was being stopped. If the disk is full, that is known."""
        with suppress(RigError):
            self._store_finished()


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
            causes = Counter(row.cause or FLAG_CAUSES[row.flag] for row in self._rows)
            raise RigError(
                f"Stopped after {len(self._rows)} errors or flagged failures in a row. Most often: "
                f"{causes.most_common(1)[0][0].rstrip('.')}. Mend that and run again, "
                "or carry on regardless with --stop-after 0."
            )
