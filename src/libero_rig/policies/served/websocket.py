"""MessagePack over a WebSocket, on the caller's thread. The library's client adds a thread."""

import contextlib
import ssl
import time
from collections import deque
from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np
from websockets.client import ClientProtocol
from websockets.exceptions import InvalidStatus
from websockets.frames import DATA_OPCODES, CloseCode, Frame, Opcode
from websockets.protocol import State
from websockets.uri import parse_uri

from libero_rig.policies.served import wire
from libero_rig.policies.served.secrets import ServerUrl, authorization
from libero_rig.policies.served.waiting import Deadline

# A server that drops a handshake after this long was too busy for it; sooner, it won't have it.
BUSY_HANDSHAKE_S = 0.5


class HangUpError(ConnectionError):
    """The server closed the connection."""


def encode_array(array: np.ndarray) -> dict[Any, Any]:
    """Return an array as openpi and vla-eval send one."""
    layout = {"dtype": array.dtype.str, "shape": array.shape}
    # MessagePack takes the view as bytes, which saves a copy of every frame.
    return {"__ndarray__": True, "data": np.ascontiguousarray(array).data, **layout}


class WebSocket:
    """One connection. It sends no keep-alive pings, which a server's running model would block.

    `key_scheme` is the word before the API key in the `Authorization` header.
    """

    def __init__(self, url: ServerUrl, timeout_s: float, key_scheme: str) -> None:
        self._url, self._timeout_s = url, timeout_s
        deadline = Deadline(url, timeout_s)
        while True:
            began = time.monotonic()
            try:
                self._open(deadline, key_scheme)
                return
            except (HangUpError, ConnectionResetError):
                if time.monotonic() - began < BUSY_HANDSHAKE_S:
                    raise

    def send(self, *messages: Any, encode: Callable[[np.ndarray], Any] = encode_array) -> None:
        """Send the messages, with each array as `encode` gives it."""
        bodies = [msgspec.msgpack.encode(message, enc_hook=encode) for message in messages]
        # A pong must not queue behind a query, which may block the server for long.
        self.require_open()
        for body in bodies:
            self._protocol.send_binary(body)
        try:
            self._talk_until(lambda: True)
        except ConnectionError:
            # A server that hangs up on a request, as for its size, may have said why.
            self.require_open()
            raise

    def receive(self, kind: Any = Any) -> Any:
        """Return the next message as a `kind`. A text message is the server's error report."""
        if not self.has_message():
            self._talk_until(self.has_message)
        frames = [self._frames.popleft()]
        while not frames[-1].fin:
            frames.append(self._frames.popleft())
        message = b"".join(frame.data for frame in frames)
        if frames[0].opcode == Opcode.TEXT:
            # openpi sends a traceback, whose last line is the cause.
            raise wire.RefusalError(message.decode(errors="replace").strip().rpartition("\n")[2])
        return msgspec.msgpack.decode(message, type=kind)

    def has_message(self) -> bool:
        """Return whether a whole message has been read and waits for `receive`."""
        return any(frame.fin for frame in self._frames)

    def idle(self, seconds: float) -> None:
        """Wait until the server sends something, or for `seconds`, and answer its pings."""
        self._socket.settimeout(seconds)
        try:
            with contextlib.suppress(TimeoutError, BlockingIOError, ssl.SSLWantReadError):
                self._read()
        finally:
            self._socket.settimeout(None)

    def require_open(self) -> None:
        """Read what has arrived, answer its pings, and raise if the connection has ended."""
        self.idle(0.0)
        self._raise_if_ended()

    def ping(self) -> float:
        """Return the seconds that the server takes to answer a ping, or to send a message."""
        self._raise_if_ended()
        began, self._ponged = time.monotonic(), False
        self._protocol.send_ping(b"")
        self._talk_until(lambda: self._ponged or self.has_message())
        return time.monotonic() - began

    def close(self) -> None:
        """Hang up, without waiting for the server."""
        with contextlib.suppress(*wire.LINK_ERRORS), self._socket:
            self._socket.setblocking(False)
            self._protocol.send_close(CloseCode.NORMAL_CLOSURE)
            self._flush()

    def _open(self, deadline: Deadline, key_scheme: str) -> None:
        protocol = ClientProtocol(parse_uri(self._url.geturl()), max_size=wire.MAX_REPLY_BYTES)
        self._protocol, self._frames = protocol, deque[Frame]()
        request = protocol.connect()
        request.headers.update(authorization(key_scheme))
        protocol.send_request(request)
        began = time.monotonic()
        self._socket = wire.dial(self._url, self._timeout_s)
        # About one round trip on the network.
        self.connect_s = time.monotonic() - began
        with contextlib.ExitStack() as undo:
            undo.callback(self.close)
            self._talk_until(lambda: protocol.state != State.CONNECTING, deadline)
            if protocol.handshake_exc:
                self._raise_if_ended()
            undo.pop_all()

    def _talk_until(self, done: Callable[[], bool], deadline: Deadline | None = None) -> None:
        with (deadline or Deadline(self._url, self._timeout_s)).enforced(self._socket):
            self._flush()
            while not done():
                self._read()

    def _read(self) -> None:
        self._raise_if_ended()
        if not (data := self._socket.recv(2**16)):
            if self._protocol.state == State.CONNECTING:
                # A refusal that gives no length ends only here.
                self._protocol.receive_eof()
                if isinstance(self._protocol.handshake_exc, InvalidStatus):
                    self._raise_if_ended()
            raise HangUpError("it hung up")
        if self._protocol.state == State.CONNECTING:
            wire.refuse_zeromq(data)
        self._protocol.receive_data(data)
        for event in self._protocol.events_received():
            if isinstance(event, Frame) and event.opcode in DATA_OPCODES:
                self._frames.append(event)
            elif isinstance(event, Frame) and event.opcode == Opcode.PONG:
                self._ponged = True
        # Answers to the server's pings. If it has gone, its last words still count.
        with contextlib.suppress(ConnectionError):
            self._flush()

    def _raise_if_ended(self) -> None:
        """Raise the cause if what has been read shows that the connection has ended."""
        failure = self._protocol.handshake_exc or self._protocol.parser_exc
        if isinstance(failure, InvalidStatus):
            status, body = failure.response.status_code, bytes(failure.response.body or b"")
            kind = wire.UnauthorizedError if status in wire.KEY_STATUSES else ConnectionError
            raise kind(f"HTTP {status}, {body.decode(errors='replace')}")
        if close := self._protocol.close_rcvd:
            raise HangUpError(f"it closed the connection with code {close}")
        if failure:
            raise ConnectionError(failure)

    def _flush(self) -> None:
        # Only the first holds images, which joining would copy once more.
        pieces = self._protocol.data_to_send()
        for data in filter(None, (*pieces[:1], b"".join(pieces[1:]))):
            self._socket.sendall(data)
