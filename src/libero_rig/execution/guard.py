"""Keep a folder to one policy: check before a command adds to it, and again while it does."""

import secrets
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import msgspec

from libero_rig._support.plain import as_plain
from libero_rig._support.progress import status
from libero_rig.errors import InputError, RigError
from libero_rig.execution.asker import SHORT_RUN_EPISODES, Asker
from libero_rig.execution.plan import Plan
from libero_rig.manifest import Selection
from libero_rig.policies.base import PolicyError
from libero_rig.policies.fingerprint import Contents
from libero_rig.run.agreement import OTHER_ANSWERS, PolicyEvidence, question_of
from libero_rig.run.folder import RunFolder
from libero_rig.run.records import Record, Row, Session
from libero_rig.run.writer import existing_run, writing
from libero_rig.spec import EpisodeKey

# A run is checked this often, this soon again after errors, and at its end after this many queries.
CHECK_EVERY_S, AFTER_ERROR_S, END_QUERIES = 300.0, 30.0, 100


class GuardedFolder:
    """One command's hold on a run folder, which stores only the episodes of the folder's policy."""

    def __init__(
        self,
        path: Path,
        plan: Plan,
        asker: Asker,
        episodes: Sequence[EpisodeKey],
        held: ExitStack,
    ) -> None:
        """Examine the policy on the tasks of these episodes, and open the folder or refuse it."""
        self._path, self._plan, self._asker, self._spec = path, plan, asker, asker.spec
        self._fingerprint, self._is_examined = asker.stated(), self._spec.is_built_in
        self._sessions: list[Session] = []
        self._overruled = ""
        self._put_off: Sequence[EpisodeKey] = ()
        # Why the policy failed to answer when it had to.
        self._error: PolicyError | None = None
        # Up to this Unix time, the command's episodes are known to be the one policy's.
        self._confirmed_at, self._asked_at = time.time(), 0.0
        self._queries, self._had_error = 0, False
        self._first_rows: dict[str, Row] = {}

        provenance, run = plan.provenance(self._spec), existing_run(path)
        has_scores = run is not None and any(row.scored for row in run.rows())
        # Any other difference is the writer's to refuse, and the policy need not be asked.
        is_other = bool(run and run.provenance.difference_from(provenance, "identity"))
        self._seen = {session.id for session in run.sessions()} if run else set()
        change = None
        if not (is_other and has_scores):
            change = self._examine(None if is_other else run, episodes)
        if change and has_scores:
            self._refuse_or_overrule(change)

        def is_stale(now: RunFolder) -> bool:
            # Another shard of this policy may have begun the folder anew in the meantime.
            is_untouched = not self._seen or any(s.id in self._seen for s in now.sessions())
            return bool(change) and not has_scores and is_untouched

        opening = writing(path, provenance, str(plan.shard), afresh=is_stale)
        self._database = held.enter_context(opening)

    @property
    def expected_contents(self) -> bytes:
        """What each worker's own copy of the policy must hold, as JSON."""
        found = Contents(self._fingerprint.files, self._fingerprint.values)
        return b"" if self._spec.is_served else msgspec.json.encode(found)

    def read(self) -> RunFolder:
        """Return the folder as it is now, or raise if it has been moved or replaced."""
        self._database.require_held()
        return RunFolder(self._path)

    def begin_session(self, folder: RunFolder, selection: Selection | None, *, adds: bool) -> None:
        """Record what is asked for now, unless nothing is added and the folder knows of it."""
        stored = [as_plain(session.selection) for session in folder.sessions()]
        if stored and not (
            adds or self._overruled or (selection and as_plain(selection) not in stored)
        ):
            return
        # The first session of a command speaks for the rest.
        fingerprint = None if self._sessions else self._fingerprint
        notes, overruled, self._overruled = as_plain(dict(self._spec.notes)), self._overruled, ""
        notes |= {"command": list(self._plan.command)} if self._plan.command else {}
        facts = time.time(), selection, str(self._plan.shard), notes, fingerprint, overruled
        self._sessions.append(ours := Session(secrets.token_hex(6), *facts))
        self._database.add([], [ours])
        if fingerprint:
            self._compare_with_shards(ours, known=self._seen)

    def store(self, records: list[Record], *, is_end: bool) -> list[Row]:
        """Store finished tries and return their rows. Raise if the policy has become another."""
        if len(self._put_off) > SHORT_RUN_EPISODES:
            self._examine_beside_episodes()
        rows = [record.row._replace(session=self._sessions[-1].id) for record in records]
        scored = [row for row in rows if row.scored]
        if scored and not self._is_examined:
            # It failed to answer at the start, and is examined before its first score.
            if change := self._examine(self.read(), [row.key for row in scored]):
                self._refuse_or_overrule(change)
            self.require_confirmed()
            self._store_fingerprint()
        self._database.add(r._replace(row=row) for r, row in zip(records, rows, strict=True))
        for row in filter(question_of, scored):
            self._first_rows.setdefault(row.suite, row)
        self._queries += sum(row.queries for row in scored)
        self._had_error |= self._spec.is_served and len(scored) < len(rows)
        if (scored or is_end or not rows) and self._is_check_due(is_end):
            self.check_again()
        if is_end and self._put_off and self._first_rows:
            episodes, self._put_off = self._put_off, ()
            with suppress(PolicyError):
                if not self._asker.are_answered_by(episodes):
                    self._fingerprint, _ = self._asker.examine(episodes, {})
                    self._store_fingerprint()
        return rows

    @property
    def may_have_changed(self) -> bool:
        """Whether a server has scores from after its last check."""
        return self._spec.is_served and self._queries > 0

    def check_again(self) -> None:
        """Question the policy. If it has become another, withdraw its latest scores and raise."""
        self._asked_at = time.time()
        # A run that put its questions off has only its first episodes to go by.
        rows = [] if self._fingerprint.answers else self._first_rows.values()
        known = PolicyEvidence(self.read(), self._sessions[:1], rows).answers()
        try:
            has_changed = self._asker.answers_differ(known)
        except PolicyError as error:
            self._error = error if self._had_error else None
            return
        if has_changed:
            cause = "The policy changed during the run, so this episode's score was withdrawn."
            for session in self._sessions:
                self._database.retract(session.id, self._confirmed_at, cause)
            raise RigError(
                f"{self._spec.name} became another policy during the run: it now gives other "
                "actions for the same observations. The scores since it was last checked are "
                "withdrawn. Bring the first one back and run again, or give another `out`."
            )
        self._confirmed_at, self._error = self._asked_at, None
        self._queries, self._had_error = 0, False

    def require_confirmed(self) -> None:
        """Raise if the policy failed to answer when it had to show that it is the folder's."""
        if self._error:
            refusal = RigError(
                f"Can't confirm that {self._spec.name} is the policy that {self._path} holds. "
                f"{self._asker.cause_of(self._error).rstrip('.')}. Mend that and run again."
            )
            refusal.__notes__ = [self._error.traceback] * bool(self._error.traceback)
            raise refusal

    def _examine(self, run: RunFolder | None, episodes: Sequence[EpisodeKey]) -> str | None:
        """Take the policy's fingerprint, and name how it differs from the folder's, if it does."""
        evidence, differs = PolicyEvidence(run) if run else None, False
        if not self._is_examined:
            known, self._confirmed_at = self._asker.known_in(run) if run else {}, time.time()
            self._put_off = episodes if not known and self._asker.can_wait(episodes) else ()
            try:
                if not self._put_off:
                    with status("Checking which policy this is"):
                        self._fingerprint, differs = self._asker.examine(episodes, known)
                self._is_examined, self._error = True, None
            except PolicyError as error:
                self._error = error
        change = evidence.change_in(self._fingerprint) if evidence else None
        return change or (OTHER_ANSWERS if differs else None)

    def _examine_beside_episodes(self) -> None:
        """Ask the questions that were put off, as the episodes begin and before any is stored."""
        episodes, self._put_off = self._put_off, ()
        try:
            self._fingerprint, _ = self._asker.examine(episodes, {})
        except PolicyError as error:
            self._is_examined, self._error = False, error
        else:
            self._store_fingerprint()
            # Even a shard that was seen at the start had no answers then.
            self._compare_with_shards(self._sessions[0], known=set())

    def _refuse_or_overrule(self, change: str) -> None:
        if not self._plan.same_policy:
            raise InputError(
                f"{self._path} holds another run: its {change}. Match that, or give another `out`. "
                "If the change can't affect the policy's actions, add `same_policy=True`."
            )
        self._overruled = change

    def _store_fingerprint(self) -> None:
        first, self._overruled, overruled = self._sessions[0], "", self._overruled
        changes = {"fingerprint": self._fingerprint, "overruled": first.overruled or overruled}
        self._sessions[0] = msgspec.structs.replace(first, **changes)
        self._database.add([], self._sessions[:1])

    def _compare_with_shards(self, ours: Session, known: set[str]) -> None:
        """Of two shards that start together, at least one finds the other's session here."""
        if self._plan.same_policy:
            return
        folder = self.read()
        others = [s for s in folder.sessions() if s.id not in {ours.id, *known}]
        own = PolicyEvidence(folder, [ours], rows=[])
        if others and (change := PolicyEvidence(folder, others, rows=[]).difference_from(own)):
            self._database.add([], [msgspec.structs.replace(ours, fingerprint=None)])
            self._refuse_or_overrule(change)

    def _is_check_due(self, is_end: bool) -> bool:
        if self._spec.is_built_in or not self._queries:
            return False
        if is_end:
            return self._had_error or self._queries > END_QUERIES
        is_due = self._had_error or time.time() > self._confirmed_at + CHECK_EVERY_S
        return is_due and self._asker.is_free and time.time() > self._asked_at + AFTER_ERROR_S
