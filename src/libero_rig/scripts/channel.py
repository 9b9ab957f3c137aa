"""How a service and its simulators reach the process that launched them. The script never can."""

import contextlib
import os
import socket
from functools import cache
from multiprocessing.connection import Connection
from typing import Any

from libero_rig.errors import InputError, RigError

# To the service: Ctrl-C was pressed.
INTERRUPT = b"interrupt"
# From a simulator: it has opened an environment; here is a connection of its own.
OPENED, CONNECT = b"opened", b"connect"
_ERRORS = {b"input": InputError, b"other": RigError}

# The socket to the launcher, which the service sets and its simulators inherit. Once the launcher
# has shut its end, or has died, they all end.
control: Any = None


def notify(notice: bytes) -> None:
    """Send the launcher a notice, if it is still there."""
    with contextlib.suppress(OSError):
        control.send(notice)


def report_error(error: RigError) -> None:
    """Have the launcher raise this error."""
    kind = b"input" if isinstance(error, InputError) else b"other"
    notify(kind + b" " + str(error).encode(errors="replace"))


def error_of(notice: bytes) -> RigError:
    """Return the error that `report_error` sent."""
    kind, _, message = notice.partition(b" ")
    return _ERRORS[kind](message.decode(errors="replace"))


def ask(message: Any) -> Any:
    """From a simulator, call the launcher's `on_message` with this, and return its reply."""
    try:
        connection = _connection()
        connection.send(message)
        return connection.recv()
    except (EOFError, OSError) as error:
        raise RigError("libero-rig has stopped, so this script can't go on.") from error


def receive(connection: Connection) -> Any:
    """Return what a simulator asks next, or None if it has ended."""
    with contextlib.suppress(EOFError, OSError):
        return connection.recv()
    return None


@cache
def _connection() -> Connection:
    ours, theirs = socket.socketpair()
    with theirs:
        socket.send_fds(control, [CONNECT], [theirs.fileno()])
    return Connection(ours.detach())


# A copy that held its parent's connection open would hide that parent's end.
os.register_at_fork(after_in_child=_connection.cache_clear)
