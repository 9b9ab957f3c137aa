"""A worker's side of a run: load the policy once, then play its episodes and examine it."""

import contextlib
import math
import os
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
from filelock import FileLock

from libero_rig import render
from libero_rig._support.computing import computing
from libero_rig._support.plain import short_digest
from libero_rig.effect import require_effect
from libero_rig.episode import Episode, begin_episode
from libero_rig.errors import RigError
from libero_rig.execution.platform import this_platform
from libero_rig.execution.worker import has_timeout, heartbeat, send_note
from libero_rig.failures.monitor import Monitor
from libero_rig.policies.base import Policy, PolicyError
from libero_rig.policies.examination import Examiner, Visit, VisitResult
from libero_rig.policies.fingerprint import Contents, changed_contents
from libero_rig.policies.play import NO_ACTIONS, Effort, begin, play, query
from libero_rig.run.records import Record, Row
from libero_rig.run.trace import Recorder
from libero_rig.sim.rig import Rig
from libero_rig.spec import EpisodeSpec, Settings
from libero_rig.suites import TaskId
from libero_rig.tasks.bddl import keep_texts, known_texts
from libero_rig.tasks.scene import prepare_scenes

# A fast policy's actions are sent to the coordinator this often, and a slow one's at every query.
NOTE_EVERY_S = 0.02
# A server's failure leaves the worker to send the rest, unless a stall gets that killed.
SERVED_NOTE_EVERY_S = 1.0
_thread = threading.local()

# Makes a variant of a policy, which shares its loaded model.
Alter = Callable[[Policy], Policy]


class Turn(NamedTuple):
    """One try of an episode."""

    spec: EpisodeSpec
    seed: int = 0
    # The actions of its earlier tries, which this one takes again before it goes on.
    earlier: np.ndarray = NO_ACTIONS
    # The `Contents` of the run's policy as JSON, if each worker loads a copy that may differ.
    expected: bytes = b""
    # Whether this worker runs other episodes at the same time.
    is_shared: bool = False
    alter: Alter | None = None


class Player:
    """The context of a worker that runs a policy. Its methods are the work that it is given."""

    def __init__(
        self, policy: Policy, fills_cache: bool = False, task_files: dict[str, str] | None = None
    ) -> None:
        # A worker on another machine has not read the user's BDDL files.
        keep_texts(task_files or {})
        self._policy, self._fills_cache = policy, fills_cache
        self._prepared: set[TaskId] = set()
        self._lock, self._held = threading.RLock(), contextlib.ExitStack()
        # Held through each episode if two would disturb each other. None until that is known.
        self._episode_lock: contextlib.AbstractContextManager[Any] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Player, (self._policy, self._fills_cache, known_texts())

    def start(self, threads: int | None) -> Policy:
        """Import the policy and return it, or its server if this worker is now its host."""
        started = self._held.enter_context(self._policy.started())
        if started.spec.is_served and threads and "torch" in sys.modules:
            sys.modules["torch"].set_num_threads(threads)
        return started

    def load(self, _: None = None) -> bool:
        """Load the policy, with no time limit, and say whether episodes may overlap in it."""
        with self._lock:
            return self._policy.load()

    def examine(self, item: tuple[Visit, Alter | None]) -> VisitResult | PolicyError:
        """Make a visit. An error is returned, since each query has been tried several times."""
        visit, alter = item
        policy = self._ready(visit.all_tasks, visit.settings, alter)
        alone = policy.each_server(visit.suite)[visit.server]
        try:
            with self._episode_lock or contextlib.nullcontext():
                return Examiner(alone, visit.settings, visit.seed, heartbeat).make(visit)
        except PolicyError as error:
            return error

    def play(self, turn: Turn) -> Record:
        """Play an episode. A problem that would spoil every episode is no `PolicyError`."""
        with self._taking(turn) as policy:
            return play_turn(policy, turn)

    def first_chunk(self, turn: Turn) -> np.ndarray:
        """Return what the policy answers at the start of an episode."""
        with self._taking(turn) as policy:
            episode = begin_episode(turn.spec)
            with begin(policy, episode, turn.seed) as actor:
                return query(actor, episode.observe(), policy.spec)

    @contextlib.contextmanager
    def _taking(self, turn: Turn) -> Iterator[Policy]:
        policy = self._ready([turn.spec.key.task_id], turn.spec.settings, turn.alter)
        with self._lock:
            self._episode_lock = self._episode_lock or self._check_own_copy(turn)
        # Only a server's session says when it waits. Other policies hold the core just to step.
        with self._episode_lock, computing() if policy.spec.is_served else contextlib.nullcontext():
            heartbeat()
            try:
                yield policy
            except RigError:
                raise
            except (Exception, SystemExit) as error:
                cause = f"{type(error).__name__}: {error}"
                raise PolicyError(cause, traceback.format_exc()) from None

    def _ready(self, tasks: Iterable[TaskId], settings: Settings, alter: Alter | None) -> Policy:
        self.load()
        if self._fills_cache and (new := sorted(set(tasks) - self._prepared)):
            # One worker at a time fills its node's cache, since a builder takes over a gigabyte.
            with FileLock(Path(tempfile.gettempdir(), f"libero-rig-{os.getuid()}.lock")):
                fill_cache(new, settings)
            self._prepared.update(new)
        return alter(self._policy) if alter else self._policy

    def _check_own_copy(self, turn: Turn) -> contextlib.AbstractContextManager[Any]:
        """Each worker loads the policy for itself, and its weights may have changed since."""
        if self._policy.spec.is_served or not self._policy.spec.is_python:
            return contextlib.nullcontext()
        examiner = Examiner(self._policy, turn.spec.settings, turn.seed, heartbeat)
        contents = examiner.warm_up([task := turn.spec.key.task_id])
        expected = turn.expected and msgspec.json.decode(turn.expected, type=Contents)
        if expected and contents and (change := changed_contents(expected, contents)):
            raise RigError(
                f"A worker loaded another policy than the run began with: its {change}. "
                "Run a copy that nothing changes, and seed any weights that it draws."
            )
        needs_turns = turn.is_shared and self.load() and examiner.needs_turns(task)
        return threading.Lock() if needs_turns else contextlib.nullcontext()


def fill_cache(tasks: list[TaskId], settings: Settings) -> None:
    """Put into this machine's cache all that these tasks' episodes need."""
    prepare_scenes(tasks)
    if settings.cameras:
        render.prepare(settings.renderer, tasks)


class Recording:
    """One try of an episode, and all that is gathered of it for the run folder."""

    def __init__(self, spec: EpisodeSpec, rig: Rig | None = None) -> None:
        """Begin the episode on `rig`, or else on this thread's own."""
        self._began = time.perf_counter()
        require_effect(spec)
        self.episode = Episode(spec, rig) if rig else begin_episode(spec)
        self._recorder, self._monitor = Recorder(self.episode), Monitor(self.episode)

    def after_step(self) -> None:
        """Take note of the step that the episode has just made. Call it after every one."""
        self._recorder.after_step(self.episode)
        self._monitor.after_step()

    def record(self, effort: Effort) -> Record:
        """Return what is stored of the episode, which is done."""
        episode, account = self.episode, self._monitor.account()
        trace, platform = self._recorder.trace(episode.spec.to_json()), this_platform()
        row = Row.of(
            episode.spec.key,
            "success" if episode.success else "failure",
            steps=episode.steps,
            flag=episode.flag or "",
            wall_s=time.perf_counter() - self._began,
            finished_at=time.time(),
            platform=short_digest(platform),
            **effort._asdict(),
            **account._asdict(),
        )
        return Record(row._replace(digest=trace.digest(row)), trace.pack(), platform)


def _own_renderer() -> render.Renderer:
    """An episode's next frame differs far less from its own last than from another episode's."""
    from libero_rig.render.software.renderer import EnvRenderer

    if not hasattr(_thread, "renderer"):
        _thread.renderer = EnvRenderer(takes_turns=True)
    return _thread.renderer


def play_turn(policy: Policy, turn: Turn) -> Record:
    """Play one try of an episode, and return what is stored of it."""
    recording, sent = Recording(turn.spec), len(turn.earlier)
    episode = recording.episode
    if turn.is_shared and turn.spec.settings.renderer == "cpu":
        episode.renderer = _own_renderer()
    every_s = SERVED_NOTE_EVERY_S if policy.spec.is_served and not has_timeout() else NOTE_EVERY_S
    # A built-in policy takes the same actions in a retry without being held to them.
    due = math.inf if policy.spec.is_built_in else 0.0

    def send_actions(*, now: bool = False) -> None:
        nonlocal sent, due
        if episode.steps > sent and (now or time.monotonic() > due):
            send_note(np.array(episode.actions[sent:]))
            sent, due = episode.steps, time.monotonic() + every_s

    def after_step() -> None:
        heartbeat()
        recording.after_step()

    try:
        effort = play(policy, episode, turn.seed, turn.earlier, send_actions, after_step)
    except Exception:
        send_actions(now=True)
        raise
    return recording.record(effort)
