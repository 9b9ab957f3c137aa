"""The process that simulates for one of a script's processes, and ends with it."""

import contextlib
import ctypes
import mmap
import os
import select
import signal
import socket
import struct
import traceback
from typing import TYPE_CHECKING, NoReturn

import msgspec
import numpy as np

from libero_rig._support import spinning
from libero_rig._support.text import one_line
from libero_rig.episode import Episode
from libero_rig.errors import InputError, RigError
from libero_rig.manifest import Manifest
from libero_rig.render import IMAGE_SIZES
from libero_rig.render.software.assets import assets_folder
from libero_rig.scripts import channel, requests
from libero_rig.scripts.objects import read_objects
from libero_rig.scripts.options import Unsupported
from libero_rig.scripts.session import Reply, Session
from libero_rig.spec import EpisodeKey, Settings
from libero_rig.suites import KNOWN_SUITES, NOMINAL
from libero_rig.tasks.scene import scene_folder

if TYPE_CHECKING:
    from libero_rig.scripts.launch import MakeEnv

MAX_REQUEST_BYTES = 2**16
# A reply: its request's number, the bytes of its values, success and done. JSON may end it.
HEADER = struct.Struct("<QI??2x")
# The largest image, at four bytes a pixel. Only the pages that get used are ever resident.
SLOT_BYTES = IMAGE_SIZES[-1] ** 2 * 4
SHARED_BYTES = requests.SLOTS * SLOT_BYTES
# Its stove has a mirror and its wine is in glass, which call every kernel of the renderer.
WARM_UP_TASK = ("libero_goal", 0)
_MFD_CLOEXEC = 1
_DESCRIPTOR = struct.Struct("i")
_ROOM_FOR_ONE, _TRUNCATED = socket.CMSG_LEN(_DESCRIPTOR.size), int(socket.MSG_TRUNC)
_MALFORMED = (ValueError, RecursionError, msgspec.DecodeError)

_decode = msgspec.json.Decoder(requests.Envelope).decode


def warm_up() -> None:
    """Load the compiled kernels, on a task that is in the cache, so that no fork has to."""
    tasks = [(name, task) for name, suite in KNOWN_SUITES.items() for task in suite.tasks]
    for task in (WARM_UP_TASK, *tasks):
        if scene_folder(*task).is_dir() and assets_folder(*task).is_dir():
            settings = Settings(settle_steps=0, image_size=32)
            # A damaged task must stop only a script that asks for it.
            with contextlib.suppress(RigError):
                dict(Episode(Manifest().spec(EpisodeKey(*task, NOMINAL, 0, 0), settings)).observe())
            break
    read_objects(np.empty(0, int), np.empty((0, 12)), np.empty((0, 4)), np.empty(3), np.empty(4))
    spinning.load_kernels()


class Simulator:
    """Serves one socket, a request at a time. Nothing that arrives on it is trusted."""

    def __init__(self, make_env: "MakeEnv") -> None:
        self._session = Session(make_env)
        self._copies: list[int] = []

    def serve_and_exit(self, client: socket.socket) -> NoReturn:
        """Answer until the script's process or the launcher has gone, and end this process."""
        try:
            # A script may still use its environments while it handles one of these.
            for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP):
                signal.signal(number, signal.SIG_IGN)
            with contextlib.suppress(ConnectionError):
                self._serve(client)
            with contextlib.suppress(RigError):
                self._session.close()
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(0)

    def greet(self, client: socket.socket) -> None:
        """Take a socket to serve, and send on it the memory in which images will come."""
        # Through libc, since Pythons that were built for old systems lack `os.memfd_create`.
        descriptor = ctypes.CDLL(None).memfd_create(b"libero-rig", _MFD_CLOEXEC)
        os.ftruncate(descriptor, SHARED_BYTES)
        self._client, self._shared = client, mmap.mmap(descriptor, SHARED_BYTES)
        socket.send_fds(client, [b"ready"], [descriptor])
        os.close(descriptor)

    def answer_next(self) -> bool:
        """Answer the next message, and return whether to wait for another."""
        message, attached, flags, _ = self._client.recvmsg(MAX_REQUEST_BYTES, _ROOM_FOR_ONE)
        descriptors = [_DESCRIPTOR.unpack(data)[0] for _, _, data in attached] if attached else []
        try:
            return bool(message) and self._answer(message, descriptors, flags)
        finally:
            for descriptor in descriptors:
                os.close(descriptor)

    def _serve(self, client: socket.socket) -> None:
        self.greet(client)
        waiting = select.poll()
        waiting.register(client, select.POLLIN)
        waiting.register(channel.control, select.POLLRDHUP)
        while channel.control.fileno() not in dict(waiting.poll()) and self.answer_next():
            pass

    def _answer(self, message: bytes, descriptors: list[int], flags: int) -> bool:
        """Send the reply to a message, and return whether the sender speaks our protocol."""
        text, _, values = message.partition(b"\0")
        try:
            envelope = _decode(text)
            if len(values) % 8 or flags & _TRUNCATED:
                raise ValueError("its values are cut short")
        except _MALFORMED as error:
            number = 0
            with contextlib.suppress(*_MALFORMED):
                number = msgspec.json.decode(text, type=requests.Numbered).number
            cause = one_line(error, 200).rstrip(".")
            self._send(number, _refusal(InputError(f"The request can't be used: {cause}.")))
            return number > 0
        try:
            self._session.release(envelope.release)
            if type(envelope.request) is requests.Fork:
                self._fork(descriptors)
            reply = self._session.answer(envelope.number, envelope.request, values)
        except Exception as error:
            reply = _refusal(error)
        self._send(envelope.number, reply)
        return True

    def _send(self, number: int, reply: Reply) -> None:
        fields, values, images, success, done = reply
        for slot, image in enumerate(images):
            self._shared.seek(slot * SLOT_BYTES)
            self._shared.write(np.ascontiguousarray(image).data)
        header = HEADER.pack(number, len(values), success, done)
        self._client.send(header + values + (msgspec.json.encode(fields) if fields else b""))

    def _fork(self, descriptors: list[int]) -> None:
        if not descriptors:
            raise InputError("The request can't be used: it brings no socket for the copy.")
        self._session.require_forkable()
        self._copies = [copy for copy in self._copies if not os.waitpid(copy, os.WNOHANG)[0]]
        with socket.socket(fileno=os.dup(descriptors[0])) as client:
            if copy := os.fork():
                self._copies.append(copy)
                return
            try:
                self._client.close()
                os.close(descriptors[0])
                self._copies = []
                self._session.forked()
                self.serve_and_exit(client)
            finally:
                os._exit(1)


def _refusal(error: Exception) -> Reply:
    if isinstance(error, RigError | OSError):
        kinds = {Unsupported: "unsupported", InputError: "input"}
        kind = next((name for type_, name in kinds.items() if isinstance(error, type_)), "other")
        return Reply({"error": one_line(error, 2000), "kind": kind})
    # A plug-in's defect or ours, which only its traceback explains.
    return Reply({"error": "".join(traceback.format_exception(error))[-8000:], "kind": "other"})
