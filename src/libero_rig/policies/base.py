"""What the runner needs of a policy, wherever the policy lives."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec
from numpy.typing import ArrayLike

from libero_rig.episode import Episode
from libero_rig.errors import InputError, RigError
from libero_rig.policies.fingerprint import Contents
from libero_rig.render import ImageSize
from libero_rig.spec import Settings
from libero_rig.suites import CAMERAS, KNOWN_SUITES, is_file_suite, suite_named


class PolicyError(RigError):
    """The policy or its server failed in one episode, which is then retried and never scored."""

    def __init__(self, cause: str, traceback: str = "") -> None:
        super().__init__(cause)
        self.traceback = traceback


class UnreachableError(PolicyError):
    """The server is down or silent, which waiting may cure."""


@dataclass(frozen=True)
class PolicySpec:
    """Plain data about a policy: which it is, what it needs, and how it may be run."""

    # Labels its results.
    name: str
    # What must match for two sets of results to be one policy's: a profile, a file's digest.
    identity: Mapping[str, Any] = field(default_factory=dict)
    # Stored for the reader and free to change between resumptions: addresses, server metadata.
    notes: Mapping[str, Any] = field(default_factory=dict)
    # By suite, the digest of what its servers say of themselves, if they say anything.
    descriptions: Mapping[str, str] = field(default_factory=dict)
    suites: tuple[str, ...] = tuple(KNOWN_SUITES)
    # Whether its checkpoint is for one of `suites`, and only the user knows which.
    single_suite: bool = False
    # Whether it is plain which of its checkpoints would play a user's BDDL file.
    takes_files: bool = True
    absolute: bool = False
    cameras: tuple[str, ...] = CAMERAS
    image_size: ImageSize = 256
    depth: bool = False
    segmentation: bool = False
    camera_matrices: str | None = None
    # How many steps are run for each action that it gives. Only diagnostics change this.
    steps_per_action: float = 1.0
    # Whether it is given the simulator's true state. Only built-in policies are.
    privileged: bool = False
    # A built-in policy's identity tells all about it. Any other is examined before it is scored.
    is_built_in: bool = False
    # Whether it is the user's Python, here or behind the launcher, which is seeded and digested.
    is_python: bool = False
    # Where its servers are. With none, each worker holds a copy and runs one episode at a time.
    address: str = ""
    # The episodes that keep its servers busy, and how many queries one answers at once.
    in_flight: int = 1
    batch_size: int = 1

    @property
    def is_served(self) -> bool:
        """Whether it runs behind a server that all workers share."""
        return bool(self.address)

    def settings(self, base: Settings | None = None) -> Settings:
        """Return `base`, with the kind of command and the cameras that this policy needs."""
        return replace(base or Settings(), **{name: getattr(self, name) for name in _NEEDS})

    def takes(self, suite: str) -> bool:
        """Return whether it can play a suite. No checkpoint is for a BDDL file, so any may try."""
        return self.takes_files if is_file_suite(suite) else suite in self.suites

    def require_suites(self, suites: Iterable[str]) -> None:
        """Raise unless one run may give this policy all of `suites`."""
        files = set(filter(is_file_suite, asked := set(suites)))
        if files and not self.takes_files:
            raise InputError(
                f"{self.name} has a checkpoint for each of several suites. For a BDDL file, give "
                "only the `server` that is to play it."
            )
        asked -= files
        if lacking := sorted(asked - set(self.suites)):
            raise InputError(
                f"{self.name} has no checkpoint or server for {', '.join(lacking)}. "
                f"Choose `suite` from: {', '.join(self.suites)}."
            )
        if self.single_suite and len(asked) > 1:
            raise InputError(
                "A server of this model serves one suite. Name it with `suite`, "
                "or give each suite's server as `server` SUITE=URL."
            )


@dataclass(frozen=True)
class TaskInfo:
    """What a policy is told as an episode begins."""

    suite: str
    instruction: str
    # For whatever it samples. It is the same under every fault.
    seed: int = 0
    # Only for a privileged policy.
    episode: Episode | None = None


class Actor(ABC):
    """A policy within one episode. All history lives here, so none can cross episodes."""

    # Whether `watch` is to be called after every step.
    watches_every_step = False

    @abstractmethod
    def act(self, observation: Mapping[str, Any]) -> ArrayLike:
        """Return the next (n, 7) actions, all of which are run before the next query."""

    def watch(self, observation: Mapping[str, Any]) -> None:  # noqa: B027
        """See the observation after a step."""

    def contents(self) -> Contents | None:
        """Return digests of what a Python policy has read and holds. Ask after a query."""
        return None

    def close(self) -> None:  # noqa: B027
        """Free what the episode held. This is called once, however the episode ends."""


class Policy(ABC):
    """Something that acts in episodes. It is sent to each worker, and loads its model there."""

    @property
    @abstractmethod
    def spec(self) -> PolicySpec:
        """What the runner must know of it."""

    @abstractmethod
    def begin(self, task: TaskInfo) -> Actor:
        """Start an episode. Several threads may call this at once."""

    @property
    def must_be_imported(self) -> bool:
        """Whether `spec` and `started` would run the user's code, and so are left to a worker."""
        return False

    def load(self) -> bool:
        """Load the model if it isn't yet, and say whether it can act in two episodes at once."""
        return True

    @contextmanager
    def started(self) -> Iterator["Policy"]:
        """Wait for its servers, or host its model, and yield the policy that workers are sent."""
        yield self

    def each_server(self, suite: str) -> Sequence["Policy"]:
        """Return the policy as each server of `suite` alone has it, or itself if it has none."""
        return [self]

    def shown(self, observation: Mapping[str, Any]) -> dict[str, Any]:
        """Return what the model is given for this observation, under the names that it knows."""
        return dict(observation)


@dataclass(frozen=True)
class Respecified(Policy):
    """Another policy, with some fields of its spec replaced."""

    policy: Policy
    changes: Mapping[str, Any]

    @property
    def spec(self) -> PolicySpec:
        return replace(self.policy.spec, **self.changes)

    def begin(self, task: TaskInfo) -> Actor:
        return self.policy.begin(task)

    @property
    def must_be_imported(self) -> bool:
        return self.policy.must_be_imported

    def load(self) -> bool:
        return self.policy.load()

    @contextmanager
    def started(self) -> Iterator[Policy]:
        with self.policy.started() as started:
            yield replace(self, policy=started)

    def each_server(self, suite: str) -> Sequence[Policy]:
        return [replace(self, policy=one) for one in self.policy.each_server(suite)]

    def shown(self, observation: Mapping[str, Any]) -> dict[str, Any]:
        return self.policy.shown(observation)


class _Declared(msgspec.Struct, frozen=True):
    absolute: bool = False
    cameras: tuple[str, ...] = CAMERAS
    image_size: ImageSize = 256
    depth: bool = False
    segmentation: bool = False
    camera_matrices: str | None = None
    suites: tuple[str, ...] | None = None


# The fields of `Settings` that a policy decides.
_NEEDS = tuple(name for name in _Declared.__struct_fields__ if name != "suites")


def read_declared(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """Return the fields of its spec that a Python policy declares, or raise if one is unusable."""
    try:
        declared = msgspec.convert(attributes, _Declared)
    except msgspec.ValidationError as error:
        raise InputError(
            f"An attribute of the policy can't be used: {str(error).replace('$.', '')}. "
            "Mend it, or rename it if it is not meant for libero-rig."
        ) from error
    for suite in declared.suites or ():
        suite_named(suite)
    checked = Settings(**{name: getattr(declared, name) for name in _NEEDS})
    return {name: getattr(checked, name) for name in _NEEDS} | {"suites": declared.suites}
