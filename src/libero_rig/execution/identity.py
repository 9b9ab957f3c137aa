"""Find out which policy the workers hold, by visiting it or each of its servers."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from libero_rig._support.plain import as_plain
from libero_rig.errors import InputError
from libero_rig.execution.asker import SHORT_RUN_EPISODES, Asker, as_stored
from libero_rig.execution.player import Alter, Player
from libero_rig.execution.policy_workers import PolicyWorkers
from libero_rig.policies.base import Policy, PolicyError, PolicySpec
from libero_rig.policies.examination import Visit, VisitResult, questions_on
from libero_rig.policies.fingerprint import Answers, Contents, changed_contents
from libero_rig.run.agreement import OTHER_ANSWERS, PolicyEvidence, question_of
from libero_rig.run.folder import RunFolder
from libero_rig.run.records import Answer, Fingerprint
from libero_rig.spec import EpisodeKey, Settings
from libero_rig.suites import TaskId

# A policy is tried for memory on this many tasks, in case only the instruction shows it.
MEMORY_TASKS = 3


@dataclass(frozen=True)
class WorkerAsker(Asker):
    """Questions a policy on its workers."""

    workers: PolicyWorkers
    policy: Policy
    alter: Alter | None
    settings: Settings
    seed: int

    @property
    def spec(self) -> PolicySpec:
        return self.policy.spec

    def cause_of(self, error: PolicyError) -> str:
        return self.workers.cause_of(error)

    def known_in(self, run: RunFolder) -> dict[str, Answers]:
        return PolicyEvidence(run).answers()

    def stated(self) -> Fingerprint:
        spec = self.policy.spec
        values = {f"{suite}/description": [text] for suite, text in spec.descriptions.items()}
        return Fingerprint(as_plain(dict(spec.identity)), values=values)

    def can_wait(self, episodes: Sequence[EpisodeKey]) -> bool:
        """A few episodes may answer the questions, and others can share batches with them."""
        spec, suites = self.policy.spec, {key.suite for key in episodes}
        is_worth_it = len(episodes) <= SHORT_RUN_EPISODES or spec.batch_size > 1
        is_one_server = all(len(self.policy.each_server(suite)) == 1 for suite in suites)
        return is_worth_it and is_one_server and not spec.is_python

    def are_answered_by(self, episodes: Sequence[EpisodeKey]) -> bool:
        counts = Counter(map(question_of, episodes))
        firsts = {key.suite: key.task_id for key in sorted(episodes, reverse=True)}.values()
        return all(counts[question] >= 2 for task in firsts for question in questions_on(task))

    def examine(
        self, episodes: Sequence[EpisodeKey], known: Mapping[str, Answers]
    ) -> tuple[Fingerprint, bool]:
        spec, stated = self.policy.spec, self.stated()
        tasks, known = sorted({key.task_id for key in episodes}), dict(known)
        suites = [suite for suite, _ in tasks]
        # The one checkpoint of a single-suite server is not meant for the folder's other suites.
        suites += [s for s in known if spec.takes(s) and not (spec.single_suite and tasks)]
        contents, differs = Contents({}, stated.values), False
        answers: list[Answer] = []
        for visit, scope in self._visits(suites, known, tasks):
            findings = self._make(visit)
            found = (findings.contents or Contents({}, {})).within(scope)
            # The suite's first server either agreed with the folder, or gave the known answers.
            is_unlike = findings.differs and visit.server and not differs
            if change := changed_contents(contents, found) or (is_unlike and OTHER_ANSWERS):
                raise InputError(
                    f"Server {visit.server + 1} of {visit.suite} holds another checkpoint than the "
                    f"first: its {change}. Start them with the same one, or give each its own run."
                )
            contents = contents.with_rest_of(found)
            differs |= findings.differs
            if not visit.server:
                own = {q: given for q, given in findings.answers.items() if q.suite == visit.suite}
                known.setdefault(visit.suite, own)
                answers += as_stored(own)
        return Fingerprint(stated.identity, *contents, answers), differs

    def answers_differ(self, known: Mapping[str, Answers]) -> bool:
        return any(self._make(visit).differs for visit, _ in self._visits(list(known), known, None))

    def _visits(
        self, suites: Sequence[str], known: Mapping[str, Answers], tasks: Sequence[TaskId] | None
    ) -> Iterator[tuple[Visit, str]]:
        """Each server is visited once, and again for each further suite that has answers."""
        visited = set()
        for suite in dict.fromkeys(suites):
            for number, server in enumerate(p.spec for p in self.policy.each_server(suite)):
                answers, chosen = known.get(suite, {}), []
                if server.address not in visited and tasks is not None:
                    chosen = [t for t in tasks if t[0] == suite] + [q.task_id for q in answers]
                    chosen += [task for task in tasks if server.takes(task[0])]
                visited.add(server.address)
                if chosen or answers:
                    few = list(dict.fromkeys(chosen))[:MEMORY_TASKS]
                    # Servers of different suites may rightly hold different checkpoints.
                    scope = suite if server.is_served and len(server.suites) == 1 else ""
                    yield Visit(suite, number, self.settings, self.seed, few, answers), scope

    def _make(self, visit: Visit) -> VisitResult:
        executor = self.workers.executor_for(visit.all_tasks, 1, self.settings)
        found = executor.call(Player.examine, (visit, self.alter))
        if isinstance(found, PolicyError):
            raise found
        return found
