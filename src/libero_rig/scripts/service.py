"""The process that starts a script, forks a simulator for each of its processes, and clears up.

It adopts every orphan below it, so it can end all that the script started, however that ended. Its
socket has no file and frames are in nameless memory, so there is nothing to delete.
"""

import contextlib
import ctypes
import fcntl
import gc
import os
import pickle
import secrets
import signal
import socket
import struct
import subprocess
import sys
import time
from collections.abc import Iterator
from multiprocessing import connection
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from libero_rig._support.host import start_lightly
from libero_rig._support.text import one_line
from libero_rig.errors import InputError, RigError
from libero_rig.scripts import channel

if TYPE_CHECKING:
    from libero_rig.scripts.launch import MakeEnv

ADDRESS_VARIABLE = "LIBERO_RIG_SOCKET"
# Between SIGTERM and SIGKILL.
GRACE_S = 3.0
STOP_SIGNALS = (signal.SIGTERM, signal.SIGHUP)
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_CREDENTIALS = struct.Struct("iII")


def main() -> NoReturn:
    """Run the job that the launcher has handed over, and exit with the script's status."""
    channel.control = socket.socket(fileno=int(sys.argv[1]))
    channel.control.setblocking(True)
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)
    start_lightly()
    status = 1
    try:
        with _ending_with_launcher(), os.fdopen(int(sys.argv[2]), "rb") as job:
            from libero_rig.scripts.simulator import warm_up

            command, environment, make_env = pickle.load(job)
            warm_up()
        gc.freeze()
        status = _Service(make_env).run(command, environment)
    except RigError as error:
        channel.report_error(error)
    finally:
        _end_descendants()
    # At once: there is nothing to save, and unloading Numba takes a while.
    os._exit(status)


@contextlib.contextmanager
def _ending_with_launcher() -> Iterator[None]:
    """Die silently on Ctrl-C or on any word from the launcher, even inside the compiler."""
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    # The socket then sends SIGIO, which is fatal.
    fcntl.fcntl(channel.control, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(channel.control, fcntl.F_SETFL, os.O_ASYNC)
    try:
        if connection.wait([channel.control], 0):
            os._exit(128 + signal.SIGTERM)
        yield
    finally:
        fcntl.fcntl(channel.control, fcntl.F_SETFL, 0)


class _Service:
    def __init__(self, make_env: "MakeEnv") -> None:
        self._make_env = make_env
        self._address = f"libero-rig-{secrets.token_hex(16)}"
        self._listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._listener.bind(f"\0{self._address}")
        self._listener.listen(socket.SOMAXCONN)
        self._signals, wakeup = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
        for number in (signal.SIGCHLD, signal.SIGINT, signal.SIGQUIT, *STOP_SIGNALS):
            # What is ignored, as under nohup, stays so for the script.
            if number == signal.SIGCHLD or signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, lambda *_: None)

    def run(self, command: list[str], environment: dict[str, str]) -> int:
        """Serve the script until it ends or we are told to stop, and return its exit status."""
        self._script = _start(command, environment | {ADDRESS_VARIABLE: self._address})
        # Each SIGINT of our own came to the whole group, so the script has had it already.
        interrupts = 0
        while True:
            ready = connection.wait([self._signals, channel.control, self._listener])
            received = os.read(self._signals, 4096) if self._signals in ready else b""
            interrupts += received.count(signal.SIGINT)
            if (status := _reap().get(self._script.pid)) is not None:
                return status if status >= 0 else 128 - status
            if any(number in received for number in STOP_SIGNALS):
                return 128 + signal.SIGTERM
            if channel.control in ready:
                if _next_order() != channel.INTERRUPT:
                    return 128 + signal.SIGTERM
                if not interrupts:
                    os.kill(self._script.pid, signal.SIGINT)
                interrupts = max(0, interrupts - 1)
            if self._listener in ready:
                self._accept()

    def _accept(self) -> None:
        from libero_rig.scripts.simulator import Simulator

        if client := accept_own_user(self._listener):
            # If there is no room for a process, the script is told that its simulator has ended.
            with client, contextlib.suppress(OSError):
                if os.fork() == 0:
                    self._listener.close()
                    signal.set_wakeup_fd(-1)
                    Simulator(self._make_env).serve_and_exit(client)


def accept_own_user(listener: socket.socket) -> socket.socket | None:
    """Return the next connection, or close it unread if it is another user's."""
    client, _ = listener.accept()
    # A socket without a file has no permissions, so the kernel is asked who this is.
    peer = client.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
    if _CREDENTIALS.unpack(peer)[1] == os.geteuid():
        return client
    client.close()
    return None


def _start(command: list[str], environment: dict[str, str]) -> subprocess.Popen[bytes]:
    try:
        return subprocess.Popen(
            command, env=environment, preexec_fn=lambda: _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        )
    except OSError as error:
        raise InputError(
            f"Can't run {one_line(command[0], 200)}: {error.strerror}. "
            "Give a command that works in your shell, such as `python script.py`."
        ) from error


def _next_order() -> bytes:
    with contextlib.suppress(OSError):
        return channel.control.recv(64)
    return b""


def _prctl(option: int, value: int) -> None:
    ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))


def _reap() -> dict[int, int]:
    """Return the exit status of each child that has ended since the last call."""
    ended = {}
    with contextlib.suppress(ChildProcessError):
        while (child := os.waitpid(-1, os.WNOHANG))[0]:
            ended[child[0]] = os.waitstatus_to_exitcode(child[1])
    return ended


def _end_descendants() -> None:
    """Signal children until none is left. Those of each one that ends become ours."""
    deadline = time.monotonic() + GRACE_S
    asked: set[int] = set()
    # Those that we may not signal, such as one under sudo.
    others: set[int] = set()
    while children := _children() - others:
        is_late = time.monotonic() > deadline
        for child in children if is_late else children - asked:
            try:
                os.kill(child, signal.SIGKILL if is_late else signal.SIGTERM)
            except PermissionError:
                others.add(child)
        asked |= children
        time.sleep(0.01)
        _reap()


def _children() -> set[int]:
    found = set()
    for name in filter(str.isdigit, os.listdir("/proc")):  # noqa: PTH208 (far quicker)
        with contextlib.suppress(OSError, IndexError):
            # The state and the parent follow the program's name, which may hold anything.
            fields = Path("/proc", name, "stat").read_bytes().rpartition(b")")[2].split()
            if int(fields[1]) == os.getpid():
                found.add(int(name))
    return found
