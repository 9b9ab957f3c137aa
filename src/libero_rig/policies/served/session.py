"""One episode's conversation with a server, whatever the protocol."""

import contextlib
import time
import tokenize
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, ClassVar

import msgspec
import numpy as np

from libero_rig._support.computing import waiting
from libero_rig.errors import RigError
from libero_rig.policies.base import Actor, PolicyError, TaskInfo, UnreachableError
from libero_rig.policies.served.conversion import build_request, take_rows, to_commands
from libero_rig.policies.served.profile import Profile
from libero_rig.policies.served.secrets import KEY_VARIABLE, ServerUrl, api_key
from libero_rig.policies.served.servers import Greeting, describe, difference, quote
from libero_rig.policies.served.waiting import note_alive
from libero_rig.policies.served.wire import LINK_ERRORS, RefusalError, ReplyError, UnauthorizedError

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


class ServerSession(Actor):
    """One episode's link to a server, which the first `act` begins."""

    # The URL schemes of the protocol; the first is assumed where none is given.
    schemes: ClassVar[tuple[str, ...]]

    def __init__(self, url: ServerUrl, profile: Profile, task_info: TaskInfo) -> None:
        self.url, self.profile, self.task_info = url, profile, task_info
        self.timeout_s = profile.options.timeout_s
        # Closed with the episode, last in first.
        self.held = contextlib.ExitStack()
        self._last_pose: np.ndarray | None = None
        self._answered = False

    @abstractmethod
    def greet(self) -> Greeting:
        """Connect, and return what the server says of itself."""

    def meet(self, expected: Greeting | None = None) -> Greeting:
        """Greet the server, and return a greeting that is fit to compare, show and store.

        A server whose greeting is not the `expected` one is refused.
        """
        with self.explained():
            greeting = self.greet()
            self.greeting = greeting = replace(greeting, about=describe(greeting.about, self.url))
        if expected and expected != greeting:
            alike = expected.about == greeting.about
            what = "its settings differ" if alike else difference(expected.about, greeting.about)
            raise PolicyError(
                f"The server at {self.url} now holds another model than when the run began "
                f"({what}). Start the first one again."
            )
        return greeting

    @abstractmethod
    def query(self, request: dict[str, Any]) -> np.ndarray:
        """Return the model's actions for this request, as it gives them."""

    def batch_size(self) -> int | None:
        """Return the server's batch size, if that takes a further question. A run asks once."""
        return None

    @classmethod
    def agreed(cls, profile: Profile, asks: Mapping[str, Any]) -> Profile:
        """Return the profile, changed as the servers ask."""
        return profile

    @classmethod
    def request(cls, profile: Profile, observation: Mapping[str, Any]) -> dict[str, Any]:
        """Return what is sent for this observation."""
        return build_request(profile, observation)

    def act(self, observation: Mapping[str, Any]) -> np.ndarray:
        request = self.request(self.profile, observation)
        if self._last_pose is not None:
            for key in self.profile.states:
                request[key][: len(self._last_pose)] = self._last_pose
        began = time.monotonic()
        with self.explained(), waiting():
            rows = take_rows(self.query(request), self.profile.actions, self.profile.options.steps)
            note_alive(self.url, time.monotonic() - began)
        self._answered = True
        if self.profile.options.predicted_state:
            self._last_pose = rows[-1, :-1]
        return to_commands(rows, self.profile.actions)

    def close(self) -> None:
        with contextlib.suppress(*LINK_ERRORS), waiting():
            self.held.close()

    @contextlib.contextmanager
    def explained(self) -> Iterator[None]:
        """Turn whatever goes wrong on the wire into one line.

        The original exception is left out of tracebacks, because its text may quote a secret.
        """
        try:
            yield
        except RigError:
            raise
        except (UnauthorizedError, RefusalError, *LINK_ERRORS, *GARBAGE_ERRORS) as error:
            if isinstance(error, ConnectionRefusedError):
                note_alive(self.url)
            kind = UnreachableError if isinstance(error, LINK_ERRORS) else PolicyError
            raise kind(f"The server at {self.url} {self._complaint(error)}") from None

    def _complaint(self, error: Exception) -> str:
        match = f" Check that it speaks the {self.profile.protocol} protocol and suits the profile."
        # A server that has answered a query speaks the right protocol.
        doubt = "" if self._answered else match
        if isinstance(error, TimeoutError):
            advice = "If it is just slow, raise timeout_s in `arguments`."
            return f"didn't answer within {self.timeout_s:g} s. See its log.{doubt} {advice}"
        if isinstance(error, ConnectionRefusedError):
            advice = "If it is still loading, allow more time with `wait_s`."
            return f"isn't up. Start it, or see its log. {advice}"
        words = quote(error, self.url)
        if isinstance(error, UnauthorizedError):
            cause = f"refused the API key in {KEY_VARIABLE}" if api_key() else "wants an API key"
            advice = f"Set {KEY_VARIABLE} to its key, on every machine that runs episodes."
            return f"{cause} ({words}). {advice}"
        if isinstance(error, LINK_ERRORS):
            return f"can't be talked to ({words}). See its log.{doubt}"
        if isinstance(error, RefusalError):
            return f"reported an error ({words}). See its log."
        if isinstance(error, ReplyError):
            return f"replied with {words}.{match}"
        return f"sent an unreadable reply ({words}).{match}"
