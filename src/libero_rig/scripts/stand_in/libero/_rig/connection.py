"""This process's connection to its simulator. When the process forks, so does the simulator."""

from __future__ import annotations

import array
import contextlib
import json
import mmap
import os
import socket
import struct
import threading
import zlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Tuple

import numpy as np

from libero._rig.lacking import Unsupported

# A reply is a checksum of its rest, a header, its values, and perhaps JSON. The header has its
# request's number, the bytes of its values, success and done.
HEADER, CHECKSUM_BYTES = struct.Struct("<IQI??2x"), 4
# The shared memory holds this many images, each in an equal share of it.
SLOTS = 8
MAX_REQUEST_BYTES, MAX_REPLY_BYTES = 2**16, 2**17
# As many as surely fit in one request.
MAX_RELEASED = 2000
ERRORS = {"unsupported": Unsupported, "input": ValueError, "other": RuntimeError}
GONE = "libero-rig's simulator has ended. If it was not stopped, check the free memory."
DAMAGED = "A reply from libero-rig's simulator is damaged or out of turn. Open a new environment."
# The shape and the dtype of an image.
ImageType = Tuple[Tuple[int, ...], str]


class Reply(NamedTuple):
    """A reply. Its values are float64 as bytes."""

    number: int
    success: bool
    done: bool
    values: bytearray
    images: list[np.ndarray]
    fields: dict[str, Any]


def request(do: str, **fields: Any) -> bytes:
    """Return a request as JSON."""
    return json.dumps({"do": do, **fields}).encode()


class Held:
    """An environment or an observation that the simulator keeps for as long as this exists."""

    def __init__(self, connection: Connection, number: int) -> None:
        self.connection, self.number = connection, number
        connection.held.add(number)

    def release(self) -> None:
        """Have the next request release it. That is safe at any time, even in mid-request."""
        if self.number in self.connection.held:
            self.connection.held.remove(self.number)
            self.connection.released.append(self.number)

    def __del__(self) -> None:
        self.release()


class Connection:
    """Sends one request at a time, from any thread."""

    # Why no request can be sent, if none can.
    failure: str
    _is_busy: bool
    _shared: mmap.mmap
    _views: dict[tuple[int, ImageType], np.ndarray]

    def __init__(self) -> None:
        if "LIBERO_RIG_SOCKET" not in os.environ:
            raise RuntimeError("This `libero` is libero-rig's. Run it under `libero-rig exec`.")
        self.held: set[int] = set()
        self.released: list[int] = []
        self._number = 0
        self._buffer = bytearray(MAX_REPLY_BYTES)
        self._for_copy: socket.socket | str = GONE
        ours = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        ours.setblocking(True)
        with contextlib.suppress(OSError):
            ours.connect("\0" + os.environ["LIBERO_RIG_SOCKET"])
        self._adopt(ours)

    def ask(
        self,
        text: bytes,
        values: bytes = b"",
        images: Sequence[ImageType] = (),
        meanwhile: Callable[[int], None] | None = None,
        attach: int = -1,
    ) -> Reply:
        """Return the reply to a request, or raise the simulator's error.

        `meanwhile` is called with the request's number while the simulator works. Every step comes
        through here with caches that the simulation has emptied, so it needs no JSON library.
        """
        with self._lock:
            if self.failure or self._is_busy:
                raise RuntimeError(self.failure or "A signal's handler can't use LIBERO mid-call.")
            try:
                self._is_busy = True
                self._send(text, values, attach)
                if meanwhile:
                    meanwhile(self._number)
                return self._receive(images)
            except (ConnectionError, EOFError):
                raise self._ended(GONE) from None
            finally:
                self._is_busy = False

    def prepare_fork(self) -> None:
        """Have a copy of the simulator made, if the child could use anything that it holds."""
        self._for_copy = GONE
        if self.held and not self.failure:
            ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
            with theirs:
                try:
                    self.ask(request("Fork"), attach=theirs.fileno())
                    self._for_copy = ours
                except (RuntimeError, ValueError) as error:
                    self._for_copy = str(error)
                    ours.close()

    def finish_fork(self, is_child: bool) -> None:
        """Give the child its copy of the simulator. Neither process keeps the other's socket."""
        for_copy, self._for_copy = self._for_copy, GONE
        if is_child:
            self._socket.close()
            self._adopt(for_copy)
        elif not isinstance(for_copy, str):
            for_copy.close()

    def _adopt(self, ours: socket.socket | str) -> None:
        """Take a socket and the shared memory that first comes on it, or the reason for none."""
        self._lock, self._is_busy, self._views = threading.RLock(), False, {}
        self.failure = ours if isinstance(ours, str) else GONE
        if isinstance(ours, socket.socket):
            self._socket = ours
            with contextlib.suppress(OSError):
                ours.setblocking(True)
                for _, _, attached in ours.recvmsg(16, socket.CMSG_LEN(4))[1]:
                    (descriptor,) = array.array("i", attached)
                    self._shared = mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ)
                    os.close(descriptor)
                    self.failure = ""

    def _send(self, text: bytes, values: bytes, attach: int) -> None:
        self._number += 1
        released = self.released[:MAX_RELEASED]
        envelope = b'{"number":%d,"release":%a,"request":%b}\0' % (self._number, released, text)
        if len(envelope) + len(values) > MAX_REQUEST_BYTES:
            raise ValueError("The arguments of this call are too long. Give fewer or shorter ones.")
        if attach < 0:
            self._socket.send(envelope + values)
        else:
            rights = socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", [attach])
            self._socket.sendmsg([envelope], [rights])
        del self.released[: len(released)]

    def _receive(self, images: Sequence[ImageType]) -> Reply:
        buffer, number = self._buffer, -1
        # An earlier one answers a request that Ctrl-C or an alarm cut short. 0 is no request's.
        while number not in (self._number, 0):
            size = self._socket.recv_into(buffer)
            if not size:
                raise EOFError
            checksum, number, count, success, done = HEADER.unpack_from(buffer)
            is_whole = size >= HEADER.size and checksum == zlib.crc32(buffer[CHECKSUM_BYTES:size])
            if not is_whole or number > self._number:
                raise self._ended(DAMAGED)
        end = HEADER.size + count
        fields = json.loads(buffer[end:size]) if size > end else {}
        if not number:
            raise self._ended(fields["error"])
        if "error" in fields:
            raise ERRORS[fields["kind"]](fields["error"])
        copies = []
        for place in enumerate(images):
            if place not in self._views:
                offset = place[0] * len(self._shared) // SLOTS
                self._views[place] = np.ndarray(*place[1], self._shared, offset)
            # A copy is the script's own to change or keep, and frees the memory for the next.
            copies.append(self._views[place].copy())
        return Reply(number, success, done, buffer[HEADER.size : end], copies, fields)

    def _ended(self, failure: str) -> RuntimeError:
        """Hang up, which ends the simulator, and return the error that every call now raises."""
        self.failure = failure
        self._socket.close()
        return RuntimeError(failure)


class _Process:
    def __init__(self) -> None:
        self.current: Connection | None = None
        # Held throughout a fork too.
        self.lock = threading.RLock()

    def before_fork(self) -> None:
        self.lock.acquire()
        if self.current:
            self.current.prepare_fork()

    def after_fork(self, is_child: bool) -> None:
        try:
            if self.current:
                self.current.finish_fork(is_child)
        finally:
            self.lock.release()


def connect() -> Connection:
    """Return this process's connection, which is made anew if its simulator has ended."""
    with _process.lock:
        if not _process.current or _process.current.failure:
            _process.current = Connection()
        return _process.current


_process = _Process()
os.register_at_fork(
    before=_process.before_fork,
    after_in_parent=lambda: _process.after_fork(is_child=False),
    after_in_child=lambda: _process.after_fork(is_child=True),
)
