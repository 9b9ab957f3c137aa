"""What every runner does: skip the stored episodes, have the rest played, and store them."""

import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from libero_rig._support.progress import progress, status
from libero_rig.errors import InputError, RigError
from libero_rig.execution.asker import Asker
from libero_rig.execution.executor import TRIES, Attempt
from libero_rig.execution.guard import GuardedFolder
from libero_rig.execution.plan import Plan
from libero_rig.execution.player import Turn
from libero_rig.manifest import Selection
from libero_rig.policies.base import PolicyError
from libero_rig.policies.play import NO_ACTIONS
from libero_rig.run.folder import RunFolder
from libero_rig.run.records import Record, Row
from libero_rig.spec import EpisodeKey, EpisodeSpec

FLAG_CAUSES = {"nan_action": "The policy returned NaN", "diverged": "The simulation diverged"}
SpecFor = Callable[[EpisodeKey], EpisodeSpec]
TurnFor = Callable[[EpisodeKey], Turn]


class CapError(PolicyError):
    """A script's own step cap cut the episode short. That is no reason to retry, or to stop."""


class BaseRunner(ABC):
    """Adds one policy's episodes to one folder. A subclass has them played."""

    def __init__(self, asker: Asker, plan: Plan, folder: Path, held: ExitStack) -> None:
        self.policy_spec, self.plan, self.folder = asker.spec, plan, folder
        self.settings = asker.spec.settings(plan.settings)
        # The episodes that this runner has played, as against those that it found stored.
        self.played: set[EpisodeKey] = set()
        self._asker, self._held = asker, held
        self._guard: GuardedFolder | None = None
        self._tracebacks: dict[str, str] = {}

    def spec_for(self, key: EpisodeKey) -> EpisodeSpec:
        """Return the spec that the manifest defines for this episode."""
        return self.plan.manifest.spec(key, self.settings)

    def run(
        self,
        episodes: Sequence[EpisodeKey],
        spec_for: SpecFor,
        selection: Selection | None = None,
        label: str = "Episodes",
    ) -> list[Row]:
        """Return the row of each episode. One that failed every try is still an error."""
        guard = self._opened_for(episodes)
        with status("Opening the run folder"):
            folder = guard.read()
            rows = _stored_rows(folder, episodes, spec_for)
        # Errors go last, oldest first, so that one that always returns holds up nothing else.
        errors = sorted((r for r in rows.values() if not r.scored), key=lambda r: r.finished_at)
        to_do = [key for key in episodes if key not in rows] + [row.key for row in errors]
        guard.begin_session(folder, selection, adds=bool(to_do))
        if to_do:
            tries = folder.tries(row.key for row in errors) if errors else {}
            earlier = {key: max((t.actions for t in tries[key]), key=len) for key in tries}
            try:
                with progress(label, len(episodes), len(episodes) - len(to_do)) as advance:
                    self._play(guard, to_do, spec_for, rows, earlier, advance)
            except KeyboardInterrupt as stop:
                # With a number it is a scheduler's signal, which may have ended the server too.
                if guard.may_have_changed and not stop.args:
                    self._check_before_stopping(guard)
                raise
        if any(row.scored for row in rows.values()):
            guard.require_confirmed()
        return [rows[key] for key in episodes]

    def failure_of(self, rows: Sequence[Row]) -> RigError | None:
        """Return the error to raise if any of these episodes has no score."""
        errors = [row for row in rows if not row.scored]
        often = f" {TRIES} times" if all(row.tries >= TRIES for row in errors) else ""
        problem = f"{len(errors):,} of {len(rows):,} episodes ended in an error{often}"
        advice = "Once that is mended, run again to retry them."
        return self._explained(f"{problem}, and have no score.", errors, advice) if errors else None

    @abstractmethod
    def _attempts(
        self, episodes: Sequence[EpisodeKey], turn_for: TurnFor
    ) -> tuple[int, Iterator[list[Attempt]]]:
        """Return how many episodes are in flight at once, and their tries as they end."""

    def _drop_tries(self) -> None:  # noqa: B027
        """End the tries that are under way, if they would hold up a question to the policy."""

    def _check_before_stopping(self, guard: GuardedFolder) -> None:
        with status("Checking that the policy hasn't changed, which Ctrl-C skips"):
            self._drop_tries()
            guard.check_again()

    def _opened_for(self, episodes: Sequence[EpisodeKey]) -> GuardedFolder:
        if not self._guard:
            self._guard = GuardedFolder(self.folder, self.plan, self._asker, episodes, self._held)
        return self._guard

    def _play(
        self,
        guard: GuardedFolder,
        episodes: Sequence[EpisodeKey],
        spec_for: SpecFor,
        rows: dict[EpisodeKey, Row],
        earlier: dict[EpisodeKey, np.ndarray],
        advance: Callable[[int], Any],
    ) -> None:
        expected = guard.expected_contents

        def turn_for(key: EpisodeKey) -> Turn:
            return Turn(spec_for(key), self.plan.seed, earlier.get(key, NO_ACTIONS), expected)

        in_flight, ended = self._attempts(episodes, turn_for)
        # One hiccup of a server fails everything in flight, which is no reason to stop.
        stop_after = self.plan.resources.stop_after
        stop_after = 20 + 2 * in_flight if stop_after is None else stop_after
        left, streak = len(episodes), list[Row]()
        for attempts in ended:
            finished = sum(attempt.is_last for attempt in attempts)
            left -= finished
            records = [self._record_of(attempt, rows, earlier) for attempt in attempts]
            for row, attempt in zip(guard.store(records, is_end=not left), attempts, strict=True):
                # An episode's retries don't count again.
                is_news = row.key not in self.played and not isinstance(attempt.error, CapError)
                if row.scored and not row.flag:
                    streak.clear()
                elif row.scored or is_news:
                    streak.append(row)
                rows[row.key] = row
                self.played.add(row.key)
            advance(finished)
            if left and 0 < stop_after <= len(streak):
                if guard.may_have_changed and any(row.scored for row in streak):
                    self._check_before_stopping(guard)
                raise self._explained(
                    f"Stopped after {len(streak)} errors or flagged failures in a row.",
                    streak,
                    "Mend that and run again, or carry on regardless with `stop_after` 0.",
                )

    def _record_of(
        self, attempt: Attempt, rows: dict[EpisodeKey, Row], earlier: dict[EpisodeKey, np.ndarray]
    ) -> Record:
        key, record = attempt.ticket, attempt.result
        if error := attempt.error:
            cause = self._asker.cause_of(error)
            self._tracebacks[cause] = error.traceback
            earlier[key] = np.vstack([earlier.get(key, NO_ACTIONS), *attempt.notes])
            row = Row.of(key, "error", cause=cause, finished_at=time.time())
            record = Record(row, actions=earlier[key], traceback=error.traceback)
        tries = rows[key].tries + 1 if key in rows else 1
        return record._replace(row=record.row._replace(tries=tries))

    def _explained(self, problem: str, rows: Sequence[Row], advice: str) -> RigError:
        ((cause, _),) = Counter(row.cause or FLAG_CAUSES[row.flag] for row in rows).most_common(1)
        error = RigError(f"{problem} Most often: {cause.rstrip('.')}. {advice}")
        if traceback := self._tracebacks.get(cause):
            error.add_note(traceback)
        return error


def _stored_rows(
    folder: RunFolder, episodes: Sequence[EpisodeKey], spec_for: SpecFor
) -> dict[EpisodeKey, Row]:
    wanted = set(episodes)
    rows = {key: row for row in folder.rows() if (key := row.key) in wanted}
    # The provenance vouches for the manifest's episodes alone.
    for key in (key for key, row in rows.items() if key.variant and row.scored):
        held, asked = folder.trace(rows[key]).setup, spec_for(key)
        read = partial(EpisodeSpec.from_json, key)
        classes = {fault.axis: type(fault) for fault in asked.faults}
        if held != asked.to_json() and read(held, classes) != read(asked.to_json(), classes):
            raise InputError(
                f"{folder.path} holds {key} with other faults or settings. Give another `out`."
            )
    return rows
