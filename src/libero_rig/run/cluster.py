"""Workers on a Ray cluster. Results come back through Ray, so nodes need no shared files."""

import contextlib
import logging
import os
import re
import signal
import socket
import tempfile
import threading
from collections.abc import Callable, Iterator
from importlib.metadata import version
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from filelock import FileLock

from libero_rig.errors import InputError, RigError
from libero_rig.progress import status
from libero_rig.run.worker import Assignment, Died, Inbox, Message, failure, serve
from libero_rig.text import one_line

CONNECT_TIMEOUT_S = 10


class Host:
    """The actor, inside which a worker runs just as it does in a local process."""

    def __init__(self, assignment: Assignment, prepare: Callable[[], None], release: str) -> None:
        self._inbox: Inbox = SimpleQueue()
        self._outbox: SimpleQueue[Message] = SimpleQueue()
        threading.Thread(
            target=self._serve, args=(assignment, prepare, release), daemon=True
        ).start()

    def put(self, parcel: bytes | None) -> None:
        self._inbox.put(parcel)

    def next_message(self) -> Message:
        return self._outbox.get()

    def _serve(self, assignment: Assignment, prepare: Callable[[], None], release: str) -> None:
        try:
            _prepare_node(prepare, release)
        except Exception as error:
            self._outbox.put(failure(error))
        else:
            serve(assignment, self._inbox, self._outbox.put)


class RayWorker:
    def __init__(self, ray: Any, actor: Any, report: Callable[[Message], None]) -> None:
        self._ray, self._actor = ray, actor
        self._listener = threading.Thread(target=self._listen, args=(report,), daemon=True)
        self._listener.start()

    def send(self, parcel: bytes | None) -> None:
        self._actor.put.remote(parcel)

    def stop(self, *, gently: bool = False) -> None:
        self._ray.kill(self._actor)

    def wait(self) -> None:
        self._listener.join(CONNECT_TIMEOUT_S)

    def _listen(self, report: Callable[[Message], None]) -> None:
        try:
            while True:
                report(self._ray.get(self._actor.next_message.remote()))
        except Exception as error:  # Ray has many ways to say that an actor is gone.
            last_line = f"{type(error).__name__}\n{error}".strip().splitlines()[-1]
            report(Died(f"The Ray worker was lost ({one_line(last_line, 200)})."))


class Cluster:
    def __init__(self, ray: Any, prepare: Callable[[], None]) -> None:
        self._ray, self._prepare = ray, prepare
        # One call waits for the next message while another delivers work.
        self._hosts = ray.remote(num_cpus=1, max_concurrency=2)(Host)
        self.launched: list[RayWorker] = []

    def cores(self) -> int:
        cores = int(self._ray.cluster_resources().get("CPU", 0))
        if not cores:
            raise RigError(
                "The Ray cluster has no CPUs. Add a node with `ray start --address`, "
                "or give --workers N to wait for nodes."
            )
        return cores

    def launch(self, assignment: Assignment, report: Callable[[Message], None]) -> RayWorker:
        actor = self._hosts.remote(assignment, self._prepare, version("libero-rig"))
        self.launched.append(RayWorker(self._ray, actor, report))
        return self.launched[-1]


@contextlib.contextmanager
def connected(address: str, prepare: Callable[[], None]) -> Iterator[Cluster]:
    """Join a running cluster, or use the one that the caller has joined. This never starts one."""
    try:
        import ray
    except ImportError as error:
        raise RigError("--ray needs Ray. Run `pip install 'libero-rig[ray]'`.") from error
    with contextlib.ExitStack() as stack:
        if not ray.is_initialized():
            with status(f"Connecting to Ray at {address}"):
                _join(ray, address)
            stack.callback(ray.shutdown)
        cluster = Cluster(ray, prepare)
        try:
            yield cluster
        finally:
            # A call that outlives `shutdown` would make Ray start a cluster of its own.
            for worker in cluster.launched:
                worker.wait()


def _join(ray: Any, address: str) -> None:
    match = re.fullmatch(r"(?:ray://)?\[?([^/]+?)\]?:(\d{1,5})", address)
    if not match and address != "auto":
        raise InputError(f"{address!r} is no Ray address. Give the head's HOST:PORT, or auto.")
    on_terminate = signal.getsignal(signal.SIGTERM)
    try:
        if match:
            # Ray itself would try for many minutes.
            socket.create_connection((match[1], int(match[2])), CONNECT_TIMEOUT_S).close()
        ray.init(address, logging_level=logging.ERROR)
    except Exception as error:
        raise RigError(
            f"Can't join Ray at {address} ({one_line(str(error), 200)}). Start it with "
            "`ray start --head`, and run this on one of the cluster's nodes."
        ) from error
    # Ray puts in a handler of its own.
    if on_terminate is not None and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, on_terminate)


def _prepare_node(prepare: Callable[[], None], release: str) -> None:
    if version("libero-rig") != release:
        raise RigError(
            f"A Ray node has libero-rig {version('libero-rig')}. Install {release} on every node."
        )
    # One worker at a time fills its node's cache, since each builder takes over a gigabyte.
    with FileLock(Path(tempfile.gettempdir(), f"libero-rig-{os.getuid()}.lock")):
        prepare()
