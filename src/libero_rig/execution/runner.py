"""Run lists of one policy's episodes into a folder, on workers."""

import dataclasses
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

from libero_rig.errors import InputError
from libero_rig.execution.base_runner import BaseRunner, TurnFor
from libero_rig.execution.executor import Attempt, Executor
from libero_rig.execution.identity import WorkerAsker
from libero_rig.execution.plan import Plan
from libero_rig.execution.player import Alter, Player, Turn
from libero_rig.execution.policy_workers import PolicyWorkers
from libero_rig.manifest import Selection
from libero_rig.policies.base import Policy
from libero_rig.run.records import Row
from libero_rig.run.writer import existing_run
from libero_rig.spec import EpisodeKey, EpisodeSpec
from libero_rig.suites import by_default


@contextmanager
def opened(policy: Policy, plan: Plan) -> Iterator["Runner"]:
    """Wait for the policy, and yield a runner. The folder is made when episodes are first run."""
    # Workers end before the folders are let go.
    with ExitStack() as folders, ExitStack() as processes:
        out = plan.out or folders.enter_context(tempfile.TemporaryDirectory(prefix="libero-rig-"))
        # A slip in the command should show before the wait for a server.
        existing_run(Path(out))
        yield Runner(PolicyWorkers(policy, plan.resources, processes), plan, Path(out), folders)


class Runner(BaseRunner):
    """Adds one policy's episodes to one folder, and plays them on that policy's workers."""

    def __init__(
        self,
        workers: PolicyWorkers,
        plan: Plan,
        folder: Path,
        held: ExitStack,
        alter: Alter | None = None,
    ) -> None:
        self.policy = alter(workers.policy) if alter else workers.policy
        self._workers, self._alter = workers, alter
        settings = self.policy.spec.settings(plan.settings)
        asker = WorkerAsker(workers, self.policy, alter, settings, plan.seed)
        super().__init__(asker, plan, folder, held)

    def altered(self, alter: Alter, folder: Path) -> "Runner":
        """Return a runner, on the same workers, for a variant of the policy and its own folder."""
        return Runner(self._workers, self.plan, folder, self._held, alter)

    def keys(self, selection: Selection) -> list[EpisodeKey]:
        """Return the keys of a selection. If it names no suite, it takes the policy's own."""
        suites = selection.suites or by_default(self.policy.spec.suites)
        return self.plan.manifest.keys(dataclasses.replace(selection, suites=suites))

    def run_specs(self, specs: Sequence[EpisodeSpec], label: str = "Episodes") -> list[Row]:
        """Run a study's own episodes, and raise unless every one gets a score.

        In a folder that lasts, one with no variant must be the manifest's, with its settings.
        """
        self.policy.spec.require_suites({spec.key.suite for spec in specs})
        by_key: dict[EpisodeKey, EpisodeSpec] = {}
        for spec in specs:
            spec = dataclasses.replace(spec, settings=self.policy.spec.settings(spec.settings))
            is_misnamed = self.plan.out and not spec.key.variant and spec != self.spec_for(spec.key)
            if is_misnamed or by_key.setdefault(spec.key, spec) != spec:
                raise InputError(f"Two different episodes are {spec.key}. Give each a variant.")
        rows = {row.key: row for row in self.run(list(by_key), by_key.__getitem__, label=label)}
        if failure := self.failure_of(list(rows.values())):
            raise failure
        return [rows[spec.key] for spec in specs]

    def first_chunks(self, asked: Sequence[tuple[EpisodeKey, int]], label: str) -> list[np.ndarray]:
        """Return the policy's first actions in each episode, in the sample of that number."""
        episodes = [key for key, _ in asked]
        guard = self._opened_for(episodes)
        guard.begin_session(guard.read(), None, adds=False)
        executor, on_workers = self._ready_for(episodes)

        def turn_for(index: int) -> Turn:
            key, draw = asked[index]
            seed = self.plan.seed + draw * 2**32
            return on_workers(Turn(self.spec_for(key), seed, expected=guard.expected_contents))

        chunks = dict(executor.map(Player.first_chunk, range(len(asked)), turn_for, label))
        return [chunks[index] for index in range(len(asked))]

    def _attempts(
        self, episodes: Sequence[EpisodeKey], turn_for: TurnFor
    ) -> tuple[int, Iterator[list[Attempt]]]:
        executor, on_workers = self._ready_for(episodes)
        # OpenGL holds one scene at a time.
        group_of = (lambda key: key.task_id) if self.settings.renderer == "gl" else None
        tries = executor.attempts(
            Player.play, episodes, lambda k: on_workers(turn_for(k)), group_of
        )
        return executor.in_flight, tries

    def _drop_tries(self) -> None:
        self._workers.drop_work()

    def _ready_for(self, episodes: Sequence[EpisodeKey]) -> tuple[Executor, Callable[[Turn], Turn]]:
        """Return the executor for these episodes, and what fits a turn to its workers."""
        tasks = list(dict.fromkeys(key.task_id for key in episodes))
        executor = self._workers.executor_for(tasks, len(episodes), self.settings)
        is_shared = executor.in_flight > executor.workers
        return executor, lambda turn: turn._replace(is_shared=is_shared, alter=self._alter)
