"""One episode's conversation with a server, whatever the protocol."""

import contextlib
import tokenize
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar
from urllib.parse import SplitResult

import msgspec
import numpy as np

from libero_rig.errors import RigError
from libero_rig.policies.base import Actor, Briefing, PolicyError
from libero_rig.policies.served.actions import take_rows, to_commands
from libero_rig.policies.served.arrays import ReplyError
from libero_rig.policies.served.profile import Profile
from libero_rig.policies.served.request import build_request
from libero_rig.policies.served.wire import LINK_ERRORS, RefusalError
from libero_rig.text import one_line

MAX_QUOTE = 300
# What decoding raises on bytes that are not the expected reply.
GARBAGE_ERRORS = (
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
    OverflowError,
    RecursionError,
    msgspec.DecodeError,
    # From the header of a .npy array.
    SyntaxError,
    tokenize.TokenError,
)


class UnreachableError(PolicyError):
    """The server is down or silent, which waiting may cure."""


@dataclass(frozen=True)
class Greeting:
    """What a server says of itself."""

    # What bears on its requests and actions, so all of one policy's servers must agree on it.
    asks: Mapping[str, Any] = field(default_factory=dict)
    # Which checkpoint it holds, as far as it tells; this must not change during a run.
    about: Any = None
    suites: tuple[str, ...] | None = None
    exclusive: bool = False
    batch_size: int = field(default=1, compare=False)


class Session(Actor):
    """Opening one and greeting disturbs no other episode; the first `act` begins this one."""

    # The URL schemes of the protocol; the first is assumed where none is given.
    schemes: ClassVar[tuple[str, ...]]

    def __init__(self, url: SplitResult, profile: Profile, briefing: Briefing) -> None:
        self.url, self.profile, self.briefing = url, profile, briefing
        self.timeout_s = profile.options.timeout_s
        # Closed with the episode, last in first.
        self.held = contextlib.ExitStack()
        self._last_pose: np.ndarray | None = None

    @abstractmethod
    def greet(self) -> Greeting:
        """Connect."""

    @abstractmethod
    def query(self, request: dict[str, Any]) -> np.ndarray:
        """The model's actions for this request, as it gives them."""

    def batch_size(self) -> int | None:
        """The server's, if that takes a further question. Asked once in a run."""
        return None

    @classmethod
    def agreed(cls, profile: Profile, asks: Mapping[str, Any]) -> Profile:
        """The profile, changed as the servers ask."""
        return profile

    @classmethod
    def request(cls, profile: Profile, observation: Mapping[str, Any]) -> dict[str, Any]:
        return build_request(profile, observation)

    def act(self, observation: Mapping[str, Any]) -> np.ndarray:
        request = self.request(self.profile, observation)
        if self._last_pose is not None:
            for key in self.profile.states:
                request[key][: len(self._last_pose)] = self._last_pose
        with self.explained():
            rows = take_rows(self.query(request), self.profile.actions, self.profile.options.steps)
        if self.profile.options.predicted_state:
            self._last_pose = rows[-1, :-1]
        return to_commands(rows, self.profile.actions)

    def close(self) -> None:
        with contextlib.suppress(*LINK_ERRORS):
            self.held.close()

    @contextlib.contextmanager
    def explained(self) -> Iterator[None]:
        """Turn whatever goes wrong on the wire into one line."""
        server = f"The server at {self.url.geturl()}"
        match = f"Check that it speaks the {self.profile.protocol} protocol and suits the profile."
        try:
            yield
        except RigError:
            raise
        except TimeoutError as error:
            raise UnreachableError(
                f"{server} didn't answer within {self.timeout_s:g} s. "
                f"{match} If it is just slow, raise --arg timeout_s=SECONDS."
            ) from error
        except ConnectionRefusedError as error:
            raise UnreachableError(
                f"{server} isn't up. Start it, or give --wait SECONDS while it loads."
            ) from error
        except LINK_ERRORS as error:
            raise UnreachableError(
                f"{server} can't be talked to ({quote(error)}). See its log. {match}"
            ) from error
        except RefusalError as error:
            raise PolicyError(
                f"{server} reported an error ({quote(error)}). See its log."
            ) from error
        except ReplyError as error:
            raise PolicyError(f"{server} replied with {quote(error)}. {match}") from error
        except GARBAGE_ERRORS as error:
            raise PolicyError(
                f"{server} sent an unreadable reply ({quote(error)}). {match}"
            ) from error


def quote(text: object) -> str:
    """A server's words as one short line, with nothing that a terminal would obey."""
    return one_line(text, MAX_QUOTE) or type(text).__name__
