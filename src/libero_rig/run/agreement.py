"""Whether run folders, and the policy that is about to add to one, are one policy run one way."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from libero_rig._support.plain import as_json, as_plain
from libero_rig.faults import FAULTS, Fault
from libero_rig.policies.fingerprint import (
    MAX_ANSWERS,
    MAX_QUESTIONS,
    Answers,
    Contents,
    Question,
    changed_contents,
    differ,
)
from libero_rig.policies.launcher.arguments import describe_arguments
from libero_rig.run.folder import RunFolder
from libero_rig.run.header import differences
from libero_rig.run.records import Fingerprint, Row, Session
from libero_rig.spec import EpisodeKey
from libero_rig.suites import NOMINAL, is_file_suite
from libero_rig.tasks.bddl import can_be_played

OTHER_ANSWERS = "policy gives other actions for the same observations"


def difference(run: RunFolder, other: RunFolder, *, same_policy: bool = False) -> str | None:
    """Return the first thing that keeps the two from being pooled, apart from their names.

    The text follows "its", as in "renderer is 'cpu', not 'gl'". With `same_policy`, the user has
    declared that both hold one policy, so only the way that they were run is compared.
    """
    found = run.provenance.difference_from(other.provenance, "policy", "identity")
    if found or same_policy:
        return found
    return PolicyEvidence(run).difference_from(PolicyEvidence(other))


def question_of(episode: EpisodeKey | Row) -> Question | None:
    """Return the question that the episode's first actions answer, if there is one."""
    as_nominal = episode.axis == NOMINAL or FAULTS.get(episode.axis, Fault).starts_as_nominal
    if episode.variant or not as_nominal:
        return None
    return Question(episode.suite, episode.task, episode.start)


class PolicyEvidence:
    """What a folder shows of its policy, since the user last overruled a refusal."""

    def __init__(
        self,
        folder: RunFolder,
        sessions: Sequence[Session] | None = None,
        rows: Iterable[Row] | None = None,
    ) -> None:
        """Take the evidence of these sessions and rows, or by default of all."""
        sessions = folder.sessions() if sessions is None else sessions
        overruled = [i for i, s in enumerate(sessions) if s.overruled and s.fingerprint]
        sessions = sessions[max(overruled, default=0) :]
        self._folder, self._rows = folder, rows
        # Rows count only if they are of these sessions; with None, all do.
        self._session_ids = {session.id for session in sessions} if overruled else None
        found = [session.fingerprint for session in sessions if session.fingerprint]
        self._fingerprints = found or [Fingerprint(folder.provenance.identity)]
        # Most sessions repeat one another, but for their answers.
        distinct = {as_json([f.identity, f.files, f.values]): f for f in self._fingerprints}
        self._distinct = list(distinct.values())

    def change_in(self, new: Fingerprint) -> str | None:
        """Name a part of the policy's code, arguments, files or values that is another in `new`."""
        return next(filter(None, (_change(old, new) for old in self._distinct)), None)

    def difference_from(self, other: "PolicyEvidence") -> str | None:
        """Name what shows that the other's policy is not this one, if anything does."""
        if change := next(filter(None, map(self.change_in, other._distinct)), None):
            return change
        ours, theirs = self._sources(), other._sources()
        absolute = bool(self._folder.provenance.settings.get("absolute"))
        for questions in _by_suite(q for q in ours if q in theirs).values():
            answers = self._read(ours, questions), other._read(theirs, questions)
            if differ(*answers, absolute=absolute):
                return OTHER_ANSWERS
        return None

    def answers(self) -> dict[str, Answers]:
        """Return, for each suite, the answers to a few questions from all through the run."""
        sources = self._sources()
        if any(is_file_suite(question.suite) for question in sources):
            self._folder.keep_task_files()
            sources = {q: given for q, given in sources.items() if can_be_played(q.suite)}
        return {suite: self._read(sources, found) for suite, found in _by_suite(sources).items()}

    def _sources(self) -> dict[Question, list[Row | np.ndarray]]:
        """Each answer, or the row that holds it. Those that were asked for outright come first."""
        sources: dict[Question, list[Row | np.ndarray]] = defaultdict(list)
        for answer in (a for found in self._fingerprints for a in found.answers if a.actions):
            if all(len(action) == 7 for action in answer.actions):
                question = Question(answer.suite, answer.task, answer.start)
                sources[question].append(np.array(answer.actions, float))
        rows = self._folder.rows() if self._rows is None else self._rows
        for row in sorted(filter(question_of, rows), key=lambda row: row.finished_at):
            if row.scored and row.steps and row.session in (self._session_ids or [row.session]):
                sources[Question(row.suite, row.task, row.start)].append(row)
        return sources

    def _read(
        self, sources: dict[Question, list[Row | np.ndarray]], questions: list[Question]
    ) -> Answers:
        def actions(source: Row | np.ndarray) -> np.ndarray:
            if not isinstance(source, Row):
                return source
            return self._folder.trace(source).actions[: -(-source.steps // max(source.queries, 1))]

        return {q: [actions(source) for source in sources[q][:MAX_ANSWERS]] for q in questions}


def _by_suite(questions: Iterable[Question]) -> dict[str, list[Question]]:
    """Keep a few of each suite's, ordered so that any first few of them reach from end to end."""
    by_suite = defaultdict(list)
    for question in questions:
        by_suite[question.suite].append(question)
    for suite, own in by_suite.items():
        places = np.linspace(0, len(own) - 1, min(len(own), MAX_QUESTIONS)).round().astype(int)
        by_suite[suite] = [own[p] for p in dict.fromkeys([*places[::-1][::3], *places])]
    return by_suite


def _change(old: Fingerprint, new: Fingerprint) -> str | None:
    # An argument that names a file stands for that file's contents, wherever it lies.
    named = set.intersection(
        *({n.partition("=")[0] for n in f.files if "=" in n} for f in (old, new))
    )
    # An object's values are compared one by one, which leaves out its counters.
    ignored = {"object"} | ({"sha256"} if "object" in old.identity.keys() & new.identity else set())

    def comparable(identity: dict[str, Any]) -> Any:
        kept = {key: value for key, value in identity.items() if key not in ignored}
        if isinstance(arguments := kept.get("arguments"), dict):
            # Format 1 has them in clear.
            described = describe_arguments(arguments)
            kept["arguments"] = {k: v for k, v in described.items() if k not in named}
        return as_plain(kept)

    found = next(differences("policy", comparable(old.identity), comparable(new.identity)), None)
    contents = (Contents(each.files, each.values) for each in (old, new))
    return found or changed_contents(*contents)
