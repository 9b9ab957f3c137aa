"""A loaded Python policy, which keeps its episodes apart."""

from __future__ import annotations

import contextlib
import functools
import inspect
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from libero_rig.policies.launcher.arguments import is_secret, secrets_among
from libero_rig.policies.launcher.batching import Batcher
from libero_rig.policies.launcher.files import FileLog
from libero_rig.policies.launcher.generators import (
    LOADING_SEED,
    acting_seed,
    generators_among,
    save_generators,
    seed_global_generators,
    seed_held_generators,
)
from libero_rig.policies.launcher.holdings import digest_holdings, holdings_of
from libero_rig.policies.launcher.loading import UsageError, declarations, running_users_setup

BATCH_SIZE = 16


class Rollout:
    """One episode's hold on a model: the instance that acts, and its own random numbers."""

    def __init__(self, seed: int) -> None:
        self.seed, self.queries = seed, 0
        self.policy: Any = None
        self.generators: list[Any] = []
        # Set while another episode has the generators.
        self.restore_generators: Callable[[], Any] | None = None


class Model:
    """The user's function, class or object, loaded once and then used by many episodes.

    `files` is given for a policy that was imported by name, and has noted what the import read.
    Such a policy's code and plain values all come from those files.
    """

    def __init__(
        self, target: Any, arguments: Mapping[str, Any], files: FileLog | None = None
    ) -> None:
        self._batched, self._resets = hasattr(target, "act_batch"), hasattr(target, "reset")
        if self._batched and self._resets:
            raise UsageError("A batch mixes episodes, so `act_batch` can't go with `reset`.")
        self._arguments, self._is_imported = arguments, files is not None
        self._files = files or FileLog()
        bound = functools.partial(target, **arguments) if arguments else target
        with running_users_setup(self._files):
            policy = bound() if inspect.isclass(target) else bound
        if not (self._batched or callable(policy) or hasattr(policy, "act")):
            raise UsageError("The policy's class needs a method `act(observation)`.")
        # A function's attributes are not on the partial that gives it its arguments.
        self._function: Any = target if inspect.isroutine(target) else None
        self.declared = declarations(self._function or policy)
        self.batch_size = _batch_size_of(policy) if self._batched else 1
        self._build = bound if inspect.isclass(target) and not self._batched else None
        # Whether an episode needs an instance to itself.
        self.stateful = self._resets or self._build is not None
        self.has_one_instance = self._resets and not self._build
        self._note_holdings(policy)
        self._idle: list[Any] = [policy]
        self._drawing: Rollout | None = None
        self._turn = threading.Lock()
        self._batcher: Batcher | None = None

    def on_one_thread(self) -> Batcher:
        """Leave every call to the thread that runs the result: frameworks keep state per thread."""
        run_batch = self._act_batch if self._batched else lambda calls: [calls[0]()]
        self._batcher = Batcher(run_batch, self.batch_size)
        return self._batcher

    @contextlib.contextmanager
    def episode(self, seed: int) -> Iterator[Rollout]:
        """Begin an episode, in which the policy draws its random numbers from `seed`."""
        # Episodes take turns where a second instance can't be had, or may not fit on the GPU.
        takes_turns = self.has_one_instance or (self.stateful and self._batcher)
        with self._turn if takes_turns else contextlib.nullcontext():
            rollout = Rollout(seed)
            if not self._batched:
                self._call(rollout, lambda: self._take(rollout))
            try:
                yield rollout
            finally:
                # With no `reset`, only a new instance is sure to remember nothing.
                if self._build and self._resets:
                    self._idle.append(rollout.policy)
                rollout.policy = None

    def act(self, rollout: Rollout, observation: Any) -> Any:
        """Return the policy's actions, copied out of any buffer that it may write again."""
        if self._batched:
            call = rollout, observation
            return self._batcher(call) if self._batcher else self._act_batch([call])[0]
        act = getattr(rollout.policy, "act", rollout.policy)
        return self._call(rollout, lambda: _copied(act(observation)))

    def contents(self, rollout: Rollout) -> dict[str, Any]:
        """Return digests of the files that the policy read, and of all that it holds unchanged.

        Ask after a query, which shows what is only a buffer or a counter.
        """
        self._files.update()
        holdings = holdings_of(self._idle[0] if self._batched else rollout.policy)
        now = digest_holdings(holdings, self._is_imported)
        values = {path: found for path, found in self._loaded.items() if now.get(path) == found}
        return {"files": self._files.digests(self._arguments), "values": values}

    def _note_holdings(self, policy: Any) -> None:
        holdings = holdings_of(policy)
        self._loaded = digest_holdings(holdings, self._is_imported)
        self._generators = generators_among(holdings.values())
        self._files.add_named([*self._arguments.values(), *holdings.values()])
        self._files.update()
        held = {path: v for path, v in holdings.items() if is_secret(path) and isinstance(v, str)}
        self.secrets = secrets_among({**held, **self._arguments})

    def _take(self, rollout: Rollout) -> None:
        # What a constructor draws belongs to the episode, unless the instance is reset for each.
        if self._build and not self._resets and rollout.seed != LOADING_SEED:
            self._idle.clear()
        try:
            policy = self._idle.pop() if self._build else self._idle[0]
        except IndexError:
            seed_global_generators(LOADING_SEED if self._resets else rollout.seed)
            policy = self._build()  # type: ignore[misc]
            self._files.reread_named()
        rollout.policy = policy
        if self._build and self._generators:
            rollout.generators = generators_among(holdings_of(policy).values())
        self._seed(rollout)
        if self._resets:
            reset = (self._function or policy).reset
            reset(**_if_taken(reset, "seed", rollout.seed))

    def _seed(self, rollout: Rollout) -> None:
        seed_global_generators(acting_seed(rollout.seed))
        rollout.generators = rollout.generators or self._generators
        seed_held_generators(rollout.generators, rollout.seed)

    def _act_batch(self, calls: list[tuple[Rollout, Any]]) -> list[Any]:
        rollouts, observations = map(list, zip(*calls))
        act_batch = self._idle[0].act_batch
        seeds = [_query_seed(rollout) for rollout in rollouts]
        # A batch shares the generators, so only an episode that is alone in it draws its own.
        self._seed(Rollout(int(np.random.SeedSequence(seeds).generate_state(1)[0])))
        with self._files:
            replies = act_batch(observations, **_if_taken(act_batch, "seeds", seeds))
            copies = [_copied(reply) for reply in replies]
        self._files.require_unchanged()
        return copies

    def _call(self, rollout: Rollout, function: Callable[[], Any]) -> Any:
        def call() -> Any:
            self._hand_generators_to(rollout)
            with self._files:
                result = function()
            self._files.require_unchanged()
            return result

        return self._batcher(call) if self._batcher else call()

    def _hand_generators_to(self, rollout: Rollout) -> None:
        last, self._drawing = self._drawing, rollout
        if last is not rollout:
            if last and last.policy is not None:
                last.restore_generators = save_generators(last.generators)
            if rollout.restore_generators:
                rollout.restore_generators()


def _batch_size_of(policy: Any) -> int:
    size = getattr(policy, "batch_size", BATCH_SIZE)
    if not isinstance(size, (int, np.integer)) or size < 1:
        raise UsageError(f"The policy's batch_size can't be {size!r}. Give a whole number from 1.")
    return int(size)


def _query_seed(rollout: Rollout) -> int:
    rollout.queries += 1
    return int(np.random.SeedSequence([rollout.seed, rollout.queries]).generate_state(1)[0] >> 1)


def _if_taken(method: Any, keyword: str, value: Any) -> dict[str, Any]:
    try:
        return {keyword: value} if keyword in inspect.signature(method).parameters else {}
    except ValueError:  # Such as a deque's `clear`, which is written in C.
        return {}


def _copied(reply: Any) -> Any:
    if isinstance(reply, (list, tuple)):
        return [_copied(item) for item in reply]
    if isinstance(reply, np.ndarray):
        return reply.copy()
    # This reads any tensor: in bfloat16, on a GPU, or with a gradient.
    if hasattr(reply, "tolist"):
        return reply.tolist()
    return np.array(reply) if hasattr(reply, "__array__") else reply
