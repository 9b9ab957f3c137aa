"""What the guard of a folder needs of whatever can question the policy."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from libero_rig._support.text import one_line
from libero_rig.policies.base import PolicyError, PolicySpec
from libero_rig.policies.fingerprint import MAX_ANSWERS, Answers
from libero_rig.run.folder import RunFolder
from libero_rig.run.records import Answer, Fingerprint
from libero_rig.spec import EpisodeKey

# A new run of this few episodes may put its questions off to its end, if it has any left by then.
SHORT_RUN_EPISODES = 16


class Asker(Protocol):
    """Puts questions to a run's policy. Its methods raise `PolicyError` if it fails to answer."""

    @property
    def spec(self) -> PolicySpec:
        """What the runner must know of the policy."""

    @property
    def is_free(self) -> bool:
        """Whether the policy can be asked now, with episodes still to come."""
        return True

    def stated(self) -> Fingerprint:
        """Return the fingerprint that the policy has before any question."""

    def known_in(self, run: RunFolder) -> dict[str, Answers]:
        """Return, by suite, the folder's answers that the policy is to be held to."""

    def examine(
        self, episodes: Sequence[EpisodeKey], known: Mapping[str, Answers]
    ) -> tuple[Fingerprint, bool]:
        """Return the policy's fingerprint, and whether its answers differ from the known ones."""

    def answers_differ(self, known: Mapping[str, Answers]) -> bool:
        """Say whether the policy now answers otherwise than is known."""

    def can_wait(self, episodes: Sequence[EpisodeKey]) -> bool:
        """Say whether a new run should begin these episodes before it has any answer."""
        return False

    def are_answered_by(self, episodes: Sequence[EpisodeKey]) -> bool:
        """Say whether these episodes give two answers to each question that would be asked."""
        return False

    def cause_of(self, error: PolicyError) -> str:
        """Return an error's cause in one line."""
        return one_line(error)


def as_stored(answers: Answers) -> list[Answer]:
    """Return the first few answers to each question, as a fingerprint holds them."""
    return [Answer(*q, given.tolist()) for q in answers for given in answers[q][:MAX_ANSWERS]]
