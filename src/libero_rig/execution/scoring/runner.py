"""Run lists of episodes into a folder, by launching a script for each suite and condition."""

import logging
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from queue import SimpleQueue

from libero_rig.episode import begin_episode
from libero_rig.errors import RigError
from libero_rig.execution.base_runner import BaseRunner, CapError, SpecFor, TurnFor
from libero_rig.execution.executor import TRIES, Attempt
from libero_rig.execution.plan import Plan
from libero_rig.execution.player import Turn, fill_cache
from libero_rig.execution.scoring.copies import Copies
from libero_rig.execution.scoring.identity import ScriptAsker
from libero_rig.execution.scoring.playing import Playing
from libero_rig.execution.scoring.script import Script, Told
from libero_rig.faults.base import steps_per_second
from libero_rig.faults.inference import require_no_latency
from libero_rig.manifest import Selection
from libero_rig.run.records import Row
from libero_rig.run.writer import existing_run
from libero_rig.spec import EpisodeKey

LOGS = "logs"


@contextmanager
def opened_script(script: Script, plan: Plan) -> Iterator["ScriptRunner"]:
    """Launch the script to see what it is, and yield a runner for the plan's folder."""
    assert plan.out, "a script's episodes are always stored"
    # Scripts end before the folder is let go.
    with ExitStack() as folders, Copies(plan) as copies:
        # A slip in the command should show before a model is loaded.
        existing_run(Path(plan.out))
        yield ScriptRunner(ScriptAsker(script, plan, copies), copies, plan, folders)


class ScriptRunner(BaseRunner):
    """Adds one script's episodes to one folder."""

    def __init__(self, asker: ScriptAsker, copies: Copies, plan: Plan, held: ExitStack) -> None:
        super().__init__(asker, plan, Path(plan.out or ""), held)
        self._script, self._copies = asker.script, copies
        self._failures: Counter[EpisodeKey] = Counter()
        self._ended: SimpleQueue[Attempt] = SimpleQueue()
        self._warned: set[str | None] = set()

    def run(
        self,
        episodes: Sequence[EpisodeKey],
        spec_for: SpecFor,
        selection: Selection | None = None,
        label: str = "Episodes",
    ) -> list[Row]:
        for key in {key.condition: key for key in episodes}.values():
            require_no_latency(spec_for(key).faults)
        # A script resets for every start that it is told of, and a sample takes only the first few.
        if selection and selection.rounds and episodes:
            self._script = replace(self._script, starts=1 + max(key.start for key in episodes))
        return super().run(episodes, spec_for, selection, label)

    def _attempts(
        self, episodes: Sequence[EpisodeKey], turn_for: TurnFor
    ) -> tuple[int, Iterator[list[Attempt]]]:
        fill_cache(list(dict.fromkeys(key.task_id for key in episodes)), self.settings)
        return self._copies.count, self._launches(self._batches(episodes, turn_for), turn_for)

    def _batches(
        self, episodes: Sequence[EpisodeKey], turn_for: TurnFor
    ) -> deque[list[EpisodeKey]]:
        """Return the episodes of each launch, with every suite under one condition in a row."""
        places = {c: i for i, c in enumerate(dict.fromkeys(key.condition for key in episodes))}
        groups: dict[tuple[int, str], list[EpisodeKey]] = {}
        for key in sorted(episodes):
            groups.setdefault((places[key.condition], key.suite), []).append(key)
        batches = [groups[name] for name in sorted(groups)]
        # The one with the most steps goes second, so that a cap that is too low shows early.
        if rates := [steps_per_second(turn_for(keys[0]).spec.faults) for keys in batches[1:]]:
            batches.insert(1, batches.pop(1 + rates.index(max(rates))))
        # With more copies than batches, the batches are cut up.
        parts, waiting = -(-self._copies.count // len(batches)), deque[list[EpisodeKey]]()
        for keys in batches:
            size = -(-len(keys) // parts)
            waiting += (keys[first : first + size] for first in range(0, len(keys), size))
        return waiting

    def _launches(
        self, waiting: deque[list[EpisodeKey]], turn_for: TurnFor
    ) -> Iterator[list[Attempt]]:
        """Yield the tries as they end, and between two launches nothing, for the guard's sake."""
        running: list[Playing] = []
        # By a batch's first episode, its launches in a row that tried none of it.
        barren: Counter[EpisodeKey] = Counter()
        while waiting or running:
            for number in self._copies.free[: len(waiting)]:
                running.append(self._start(list(map(turn_for, waiting.popleft())), number))
            try:
                self._copies.wait()
            except RigError:
                yield self._take_ended()
                raise
            over = [launch for launch in running if not self._copies.is_running(launch)]
            if (attempts := self._take_ended()) or over:
                yield attempts
            for launch in over:
                running.remove(launch)
                if not (keys := launch.unfinished):
                    continue
                barren[keys[0]] = 0 if launch.tried else barren[keys[0]] + 1
                if barren[keys[0]] >= (1 if launch.status == 0 else TRIES):
                    wanted = f"task {keys[0].task}, start {keys[0].start} of {keys[0].suite}"
                    raise launch.error_without(wanted)
                # Errors go last. Episodes that a script never reaches should show at once.
                (waiting.append if launch.tried.issuperset(keys) else waiting.appendleft)(keys)

    def _start(self, turns: list[Turn], number: int) -> Playing:
        fastest = max((turn.spec for turn in turns), key=lambda spec: steps_per_second(spec.faults))
        max_steps, shard = begin_episode(fastest).max_steps, self.plan.shard
        told = Told(fastest.key.suite, self._script.starts, max_steps, number)
        log = self.folder / LOGS / f"shard-{shard.number}-of-{shard.of}-worker-{number}.log"
        log.parent.mkdir(exist_ok=True)
        launch = Playing(self._script, told, log, turns, self._failures, self._report)
        self._copies.start(launch)
        return launch

    def _report(self, attempt: Attempt) -> None:
        self._ended.put(attempt)
        self._copies.wake()

    def _take_ended(self) -> list[Attempt]:
        attempts = [self._ended.get() for _ in range(self._ended.qsize())]
        # The first error is told at once, and so is each cap that is needed.
        for key, error in ((attempt.ticket, attempt.error) for attempt in attempts):
            kind = str(error) if isinstance(error, CapError) else None
            if error and kind not in self._warned:
                self._warned.add(kind)
                logs = self.folder / LOGS
                logging.getLogger(__name__).warning(f"An error in {key}. {error} (Logs: {logs})")
        return attempts
