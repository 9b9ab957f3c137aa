"""A profile and its servers, as a policy."""

import contextlib
import dataclasses
import itertools
import secrets
import socket
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from libero_rig._support.computing import waiting
from libero_rig._support.progress import status
from libero_rig.errors import InputError
from libero_rig.policies import launcher
from libero_rig.policies.base import Policy, PolicySpec, TaskInfo, UnreachableError
from libero_rig.policies.served.conversion import parse_part
from libero_rig.policies.served.profile import Profile, load_profile
from libero_rig.policies.served.protocols import PROTOCOLS
from libero_rig.policies.served.secrets import ServerUrl
from libero_rig.policies.served.servers import ServerInfo, claim, difference, parse_server
from libero_rig.policies.served.session import ServerSession
from libero_rig.suites import is_file_suite

# For each server: one batch runs, one waits, and one more is being simulated.
BATCHES_IN_FLIGHT = 3
MIN_IN_FLIGHT, MAX_IN_FLIGHT = 8, 256
# How long each episode waits for a server that has gone, once `wait_s` is spent.
RESTART_WAIT_S = 3.0
RETRY_PAUSE_S = 0.25
# How long a server that failed is passed over, while another works.
REST_S = 30.0

# Only a hung model takes this long, even if it compiles on its first batch.
HOSTED_OPTIONS = {"timeout_s": 3600}

# Options that mean something only under these protocols.
OPTION_PROTOCOLS = {
    "chunk_size": ("vla-eval",),
    "send_wrist_image": ("vla-eval",),
    "send_state": ("vla-eval",),
    "absolute_action": ("vla-eval",),
    "steps": ("openpi", "http", "groot", "launcher"),
}


def from_profile(
    model: str,
    name: str | None,
    servers: Sequence[str],
    arguments: Mapping[str, Any],
    wait_s: float,
) -> "ServedPolicy":
    """Return the model that a built-in profile or a profile's file describes, on these servers."""
    profile = load_profile(model, arguments)
    _check(profile)
    schemes = PROTOCOLS[profile.protocol].schemes
    if not servers:
        raise InputError(
            f"{model} runs behind a server. Start the model's own server, "
            f"then add `server` {schemes[0]}://HOST:PORT."
        )
    if not name:
        raise InputError(
            "A server doesn't say which checkpoint it holds. Label it with `name`, "
            "so that two checkpoints never share results."
        )
    parsed = dict.fromkeys(parse_server(text, schemes, profile.suites) for text in servers)
    return ServedPolicy(profile, name, tuple(parsed), wait_s)


@contextlib.contextmanager
def hosted(model: launcher.Model, name: str) -> Iterator["ServedPolicy"]:
    """Serve a batched model from this process, at an address that only our own workers are told."""
    with launcher.Server(model, {}, "127.0.0.1", 0, f"/{secrets.token_hex(16)}") as server:
        threading.Thread(target=server.calls.run, daemon=True).start()
        try:
            policy = from_profile("launcher", name, [server.url], HOSTED_OPTIONS, 0)
            with dataclasses.replace(policy, is_hosted=True).started() as started:
                yield started
        finally:
            server.shutdown()
            server.calls.stop()


def _check(profile: Profile) -> None:
    for parts in profile.states.values():
        for part in parts:
            parse_part(part)
    for option, protocols in OPTION_PROTOCOLS.items():
        if getattr(profile.options, option) is not None and profile.protocol not in protocols:
            raise InputError(f"The {profile.protocol} protocol has no use for {option}. Remove it.")
    if profile.options.predicted_state and not profile.actions.absolute:
        raise InputError("Only absolute actions can stand in for a state. Remove predicted_state.")
    if profile.protocol == "lingbot" and profile.options.exclusive is False:
        raise InputError("A LingBot-VA server holds one episode's history. Remove exclusive.")


@dataclass(frozen=True)
class ServedPolicy(Policy):
    """A model that runs behind one or more servers, all of which follow one profile."""

    profile: Profile
    name: str
    servers: tuple[ServerInfo, ...]
    wait_s: float = 0.0
    # Where the run began. The locks that keep episodes apart hold on one machine.
    machine: str = field(default_factory=socket.gethostname)
    # Whether its server is a process of this run, which listens only to this machine.
    is_hosted: bool = False
    # Until when each server that failed is passed over, and since when each set has been down.
    _rests_until: dict[ServerUrl, float] = field(default_factory=dict, compare=False)
    _down_since: dict[tuple[ServerUrl, ...], float] = field(default_factory=dict, compare=False)

    @cached_property
    def spec(self) -> PolicySpec:
        profile, servers = self.profile, self.servers
        return PolicySpec(
            self.name,
            identity={"profile": profile.identity()},
            notes={"servers": [_note(server) for server in servers]},
            descriptions={
                suite: server.description.digest
                for suite in profile.suites
                for server in self.serving(suite)
                if server.description
            },
            address=", ".join(str(server.url) for server in servers),
            suites=tuple(suite for suite in profile.suites if self.serving(suite)),
            absolute=profile.actions.absolute,
            **profile.needs(),
            in_flight=sum({server.url: _in_flight(server) for server in servers}.values()),
            batch_size=min(server.batch_size for server in servers),
            is_python=profile.protocol == "launcher",
            single_suite=profile.server_per_suite and any(not s.suites for s in servers),
            takes_files=self._is_one_checkpoint or any(not s.suites for s in servers),
        )

    def serving(self, suite: str) -> list[ServerInfo]:
        """Return a suite's own servers, or failing those the ones given for every suite."""
        own = [server for server in self.servers if suite in (server.suites or ())]
        if is_file_suite(suite) and self._is_one_checkpoint:
            return list(self.servers)
        return own or [server for server in self.servers if not server.suites]

    @property
    def _is_one_checkpoint(self) -> bool:
        return len({server.suites or () for server in self.servers}) == 1

    def each_server(self, suite: str) -> list["ServedPolicy"]:
        return [dataclasses.replace(self, servers=(server,)) for server in self.serving(suite)]

    def load(self) -> bool:
        if self.machine != socket.gethostname() and self.is_hosted:
            raise InputError(
                "A batched model listens only to this machine. To feed it from others, serve it "
                "with the file that `libero-rig launcher` writes."
            )
        if self.machine != socket.gethostname() and any(s.exclusive for s in self.servers):
            raise InputError(
                "This model's server takes one episode at a time, which only one machine can "
                "ensure. Run without `ray`, or give each `shard` a server of its own."
            )
        return True

    def shown(self, observation: Mapping[str, Any]) -> dict[str, Any]:
        return PROTOCOLS[self.profile.protocol].request(self.profile, observation)

    @contextlib.contextmanager
    def started(self) -> Iterator["ServedPolicy"]:
        deadline = time.monotonic() + self.wait_s
        with status("Waiting for the model's server"):
            servers = tuple(self._meet(server, deadline) for server in self.servers)
        first, *others = (server.greeting.asks for server in servers if server.greeting)
        if differing := [asks for asks in others if asks != first]:
            raise InputError(
                f"One server asks for {first} and another for {differing[0]}. "
                "Start them all with the same model and settings."
            )
        profile = PROTOCOLS[self.profile.protocol].agreed(self.profile, first)
        source = dataclasses.replace(self, profile=profile, servers=servers)
        for suite in profile.suites:
            _require_alike(source.serving(suite))
        yield source

    def _meet(self, server: ServerInfo, deadline: float) -> ServerInfo:
        while True:
            session = PROTOCOLS[self.profile.protocol](server.url, self.profile, TaskInfo("", ""))
            try:
                with contextlib.closing(session), session.explained():
                    greeting = session.meet()
                    batch_size = max(1, session.batch_size() or greeting.batch_size)
                break
            except UnreachableError:
                if time.monotonic() >= deadline:
                    raise
                time.sleep(RETRY_PAUSE_S)
        if server.suites and greeting.suites and not set(server.suites) <= set(greeting.suites):
            raise InputError(
                f"The server at {server.url} holds the checkpoint for "
                f"{', '.join(greeting.suites)}, not {server.suites[0]}. Correct `server`."
            )
        suites, chosen = server.suites or greeting.suites, self.profile.options.exclusive
        exclusive = greeting.exclusive if chosen is None else chosen
        return ServerInfo(server.url, suites, greeting, greeting.about, exclusive, batch_size)

    @waiting()
    def begin(self, task: TaskInfo) -> ServerSession:
        servers = self.serving(task.suite)
        if not servers:
            self.spec.require_suites([task.suite])
        urls, deadline = tuple(server.url for server in servers), None
        while True:
            began = time.monotonic()
            try:
                session = self._open(self._rested(servers) or servers, task)
            except UnreachableError:
                # All episodes share one wait for each outage, or it would be spent many times.
                down_since = self._down_since.setdefault(urls, began)
                deadline = deadline or max(down_since + self.wait_s, began + RESTART_WAIT_S)
                if time.monotonic() >= deadline:
                    raise
                time.sleep(0 if self._rested(servers) else RETRY_PAUSE_S)
            else:
                self._down_since.pop(urls, None)
                return session

    def _rested(self, servers: list[ServerInfo]) -> list[ServerInfo]:
        return [s for s in servers if self._rests_until.get(s.url, 0.0) < time.monotonic()]

    def _open(self, servers: list[ServerInfo], task: TaskInfo) -> ServerSession:
        server = claim(servers, place := contextlib.ExitStack())
        session = PROTOCOLS[self.profile.protocol](server.url, self.profile, task)
        session.held.push(place)
        try:
            session.meet(server.greeting)
        except BaseException as error:
            if isinstance(error, UnreachableError):
                self._rests_until[server.url] = time.monotonic() + REST_S
            session.close()
            raise
        self._rests_until.pop(server.url, None)
        return session


def _require_alike(servers: Sequence[ServerInfo]) -> None:
    for one, other in itertools.pairwise(servers):
        if one.description != other.description:
            raise InputError(
                f"The servers at {one.url} and {other.url} describe different models "
                f"({difference(one.description, other.description)}). Start them with the same "
                "checkpoint, or give each a run of its own."
            )


def _in_flight(server: ServerInfo) -> int:
    wanted = min(max(BATCHES_IN_FLIGHT * server.batch_size, MIN_IN_FLIGHT), MAX_IN_FLIGHT)
    return 1 if server.exclusive else wanted


def _note(server: ServerInfo) -> dict[str, Any]:
    about = server.description.text if server.description else None
    return {"url": str(server.url), "suites": list(server.suites or ()), "about": about}
