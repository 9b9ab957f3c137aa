"""The workers that hold one policy, which stay up from one list of episodes to the next."""

import os
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from libero_rig._support.host import usable_cores
from libero_rig._support.progress import status
from libero_rig._support.text import one_line
from libero_rig.errors import RigError
from libero_rig.execution.cluster import connected
from libero_rig.execution.executor import Executor
from libero_rig.execution.plan import TIMEOUT_S, Resources
from libero_rig.execution.player import Player, fill_cache
from libero_rig.execution.processes import LocalBackend
from libero_rig.policies.base import Policy, PolicyError
from libero_rig.spec import Settings
from libero_rig.suites import TaskId


class PolicyWorkers:
    """Waits for the policy's servers or imports it. All that it starts ends with `held`."""

    def __init__(self, policy: Policy, resources: Resources, held: ExitStack) -> None:
        self._resources, self._held, self._is_loaded = resources, held, False
        self._executor: Executor | None = None
        self._host: Executor | None = None
        is_imported = policy.must_be_imported
        self.policy = self._import(policy) if is_imported else held.enter_context(policy.started())

    def executor_for(self, tasks: list[TaskId], episodes: int, settings: Settings) -> Executor:
        """Return the executor, ready for this many episodes of these tasks."""
        resources, spec = self._resources, self.policy.spec
        if not resources.ray:
            fill_cache(tasks, settings)
        if not self._executor:
            ray = resources.ray is not None and self._held.enter_context(connected(resources.ray))
            player = Player(self.policy, fills_cache=bool(ray))
            self._executor = self._held.enter_context(Executor(ray or LocalBackend(), player))
        executor = self._executor
        workers, in_flight = resources.size(
            spec, resources.workers or executor.backend.cores(), episodes
        )
        executor.workers = max(executor.workers, workers)
        executor.in_flight = max(executor.in_flight, in_flight)
        executor.timeout_s = resources.timeout_s or (None if spec.is_served else TIMEOUT_S)
        if spec.is_python and not (spec.is_served or self._is_loaded):
            self._is_loaded = True
            _load(executor, Player.load, None, spec.name)
        return executor

    def drop_work(self) -> None:
        """Forget the work that is under way. A host of the policy stays up."""
        if self._executor:
            self._executor.drop_work()

    def cause_of(self, error: PolicyError) -> str:
        """Return an error's cause in one line. If a batched model's host died, it is that."""
        death = self._host.last_death() if self._host else ""
        return one_line(death.replace("The worker", "The process that runs `act_batch`") or error)

    def _import(self, policy: Policy) -> Policy:
        """Import it in a worker, which then plays its episodes or hosts it for other workers."""
        with ExitStack() as stack:
            first = stack.enter_context(Executor(LocalBackend(), Player(policy)))
            threads = None if "OMP_NUM_THREADS" in os.environ else usable_cores()
            started: Policy = _load(first, Player.start, threads, "the policy")
            if started.spec.is_served:
                self._host = first
            elif self._resources.ray is None:
                self._executor = first
            if self._host or self._executor:
                self._held.enter_context(stack.pop_all())
        return started


def _load(executor: Executor, function: Callable[[Any, Any], Any], item: Any, name: str) -> Any:
    try:
        with status(f"Loading {name}"):
            return executor.call(function, item)
    except PolicyError as error:
        raise RigError(
            f"Workers die as they start and load {name}. {error} "
            "If memory is short, use fewer `workers`."
        ) from None
