"""The process that simulates for one of a script's processes, and ends with it."""

import contextlib
import ctypes
import json
import mmap
import os
import re
import select
import signal
import socket
import struct
import traceback
import zlib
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
from libero_rig.scripts.responder import Responder, Response
from libero_rig.spec import EpisodeKey, Settings
from libero_rig.suites import KNOWN_SUITES, NOMINAL
from libero_rig.tasks.scene import scene_folder

if TYPE_CHECKING:
    from libero_rig.scripts.launch import MakeEnv

MAX_REQUEST_BYTES = 2**16
# A reply is a checksum of its rest, this header, its values, and perhaps JSON. The header has its
# request's number, the bytes of its values, success and done.
CHECKSUM, HEADER = struct.Struct("<I"), struct.Struct("<QI??2x")
# The largest image, at four bytes a pixel. Only the pages that get used are ever resident.
SLOT_BYTES = IMAGE_SIZES[-1] ** 2 * 4
SHARED_BYTES = requests.SLOTS * SLOT_BYTES
# Its stove has a mirror and its wine is in glass, which call every kernel of the renderer.
WARM_UP_TASK = ("libero_goal", 0)
OUT_OF_STEP = "The simulator got a message that is not the next request. Open a new environment."
_MFD_CLOEXEC = 1
_DESCRIPTOR = struct.Struct("i")
_ROOM_FOR_ONE, _TRUNCATED = socket.CMSG_LEN(_DESCRIPTOR.size), int(socket.MSG_TRUNC)
# Read apart from the rest, so that the refusal of a request that is no JSON can still name it.
_NUMBER = re.compile(rb'{"number": ?(\d{1,18}),')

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
        self._responder, self._latest_number = Responder(make_env), 0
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
                self._responder.close()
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
        found = _NUMBER.match(message)
        if not found or (number := int(found[1])) <= self._latest_number:
            self._send(0, _refusal(InputError(OUT_OF_STEP)))
            return False
        self._latest_number = number
        try:
            envelope, values = _parsed(message, is_truncated=bool(flags & _TRUNCATED))
            self._responder.release(envelope.release)
            if type(envelope.request) is requests.Fork:
                self._fork(descriptors)
            answer = self._responder.answer(number, envelope.request, values)
        except Exception as error:
            answer = _refusal(error)
        self._send(number, answer)
        return True

    def _send(self, number: int, answer: Response) -> None:
        fields, values, images, success, done = answer
        for slot, image in enumerate(images):
            self._shared.seek(slot * SLOT_BYTES)
            self._shared.write(np.ascontiguousarray(image).data)
        # Unlike msgspec's, this JSON keeps an infinite `horizon`.
        text = json.dumps(fields, default=msgspec.to_builtins).encode() if fields else b""
        reply = HEADER.pack(number, len(values), success, done) + values + text
        self._client.send(CHECKSUM.pack(zlib.crc32(reply)) + reply)

    def _fork(self, descriptors: list[int]) -> None:
        if not descriptors:
            raise InputError("The request can't be used: it brings no socket for the copy.")
        self._responder.require_forkable()
        self._copies = [copy for copy in self._copies if not os.waitpid(copy, os.WNOHANG)[0]]
        with socket.socket(fileno=os.dup(descriptors[0])) as client:
            if copy := os.fork():
                self._copies.append(copy)
                return
            try:
                self._client.close()
                os.close(descriptors[0])
                self._copies = []
                self._responder.forked()
                self.serve_and_exit(client)
            finally:
                os._exit(1)


def _parsed(message: bytes, is_truncated: bool) -> tuple[requests.Envelope, bytes]:
    """Return a message's envelope and its values, or raise `InputError`."""
    text, _, values = message.partition(b"\0")
    try:
        if is_truncated or len(values) % 8:
            raise ValueError("it is cut short")
        return _decode(text), values
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        cause = one_line(error, 200).rstrip(".")
        raise InputError(f"The request can't be used: {cause}.") from error


def _refusal(error: Exception) -> Response:
    if isinstance(error, RigError | OSError):
        kinds = {Unsupported: "unsupported", InputError: "input"}
        kind = next((name for type_, name in kinds.items() if isinstance(error, type_)), "other")
        return Response({"error": one_line(error, 2000), "kind": kind})
    # A plug-in's defect or ours, which only its traceback explains.
    return Response({"error": "".join(traceback.format_exception(error))[-8000:], "kind": "other"})
