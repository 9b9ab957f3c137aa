"""Serve a model over HTTP. `GET` describes it, `POST` queries it; a connection is an episode."""

from __future__ import annotations

import argparse
import contextlib
import faulthandler
import hmac
import json
import math
import os
import sys
import threading
from collections.abc import Mapping
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import numpy as np

from libero_rig.policies.launcher.arguments import describe_arguments, secrets_among
from libero_rig.policies.launcher.loading import UsageError, explain, import_target, typed_arguments
from libero_rig.policies.launcher.model import Model, Rollout

PROTOCOL = 2
MAX_REQUEST_BYTES = 64 * 2**20
# No web page can send this type without the server's consent.
CONTENT_TYPE = "application/octet-stream"
# Keys that a request has beside the observation, or in its place.
SEED_KEY, CONTENTS_KEY = "libero-rig seed", "libero-rig contents"


def pack(message: Mapping[str, Any]) -> bytes:
    """Encode a message as a line of JSON, followed by the bytes of each array."""
    arrays = {key: value for key, value in message.items() if isinstance(value, np.ndarray)}
    header = {
        "values": {key: value for key, value in message.items() if key not in arrays},
        "arrays": [(key, array.dtype.str, array.shape) for key, array in arrays.items()],
    }
    data = (np.ascontiguousarray(array).data for array in arrays.values())
    return b"".join([json.dumps(header).encode(), b"\n", *data])


def unpack(body: bytes) -> dict[str, Any]:
    """Decode what `pack` made."""
    offset = body.index(b"\n") + 1
    header = json.loads(body[:offset])
    message = dict(header["values"])
    for key, dtype, shape in header["arrays"]:
        message[key] = np.frombuffer(body, dtype, math.prod(shape), offset).reshape(shape).copy()
        offset += message[key].nbytes
    return message


class Server(ThreadingHTTPServer):
    """Listens at once, and answers while some thread is in `calls.run()`.

    Only requests for `path` are answered, so a secret path shuts out the machine's other users.
    """

    request_queue_size = 1024

    def __init__(
        self, model: Model, about: Mapping[str, Any], host: str, port: int, path: str = ""
    ) -> None:
        super().__init__((host, port), _Connection)
        self.model, self.calls, self.path = model, model.on_one_thread(), path
        self.url = f"http://{host}:{self.server_port}{path}"
        self.greeting = {
            "launcher": PROTOCOL,
            "about": about,
            "declared": model.declared,
            "batch_size": model.batch_size,
            "exclusive": model.stateful,
        }
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()


class _Connection(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    # A client that vanished must not hold the model for ever.
    timeout = 3600
    server: Server

    def handle(self) -> None:
        self._rollout: Rollout | None = None
        with contextlib.suppress(ConnectionError), contextlib.ExitStack() as self._open:
            super().handle()

    def do_GET(self) -> None:
        if self._is_admitted():
            self._reply(200, pack(self.server.greeting))

    def do_POST(self) -> None:
        if not self._is_admitted():
            return
        try:
            body = pack(self._answer())
        except (Exception, SystemExit) as error:
            line, whole = explain(error, self.server.model.secrets)
            if not self.server.path:
                print(whole, file=sys.stderr)
            body, self.close_connection = pack({"error": line, "traceback": whole}), True
        self._reply(200, body)

    def _answer(self) -> dict[str, Any]:
        length, model = int(self.headers.get("Content-Length", 0)), self.server.model
        if not 0 < length <= MAX_REQUEST_BYTES:
            raise ValueError(f"a request must have 1 to {MAX_REQUEST_BYTES} bytes")
        request = unpack(self.rfile.read(length))
        seed = request.pop(SEED_KEY)
        self._rollout = self._rollout or self._open.enter_context(model.episode(seed))
        if CONTENTS_KEY in request:
            return model.contents(self._rollout)
        return {"actions": np.asarray(model.act(self._rollout, request), dtype=float)}

    def _is_admitted(self) -> bool:
        # A browser names the page's origin in every POST, and our client never does.
        is_ours = "Origin" not in self.headers and self.headers["Content-Type"] == CONTENT_TYPE
        secret = self.server.path.encode()
        if is_ours and (not secret or hmac.compare_digest(self.path.encode(), secret)):
            return True
        self.close_connection = True
        self._reply(404, b"This launcher answers only libero-rig.")
        return False

    def _reply(self, status: int, body: bytes) -> None:
        self.send_response_only(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def main() -> None:
    """Load the policy that the command line names, and serve it until Ctrl-C."""
    parser = argparse.ArgumentParser(description="Serve a Python policy to libero-rig.")
    parser.add_argument("policy", help="FILE.py:NAME or MODULE:NAME")
    parser.add_argument("--arg", action="append", default=[], metavar="NAME=VALUE")
    parser.add_argument("--host", default="127.0.0.1", help="0.0.0.0 lets other machines in")
    parser.add_argument("--port", type=int, default=8000, help="0 takes a free one")
    options = parser.parse_args()
    if ":" not in options.policy or not all("=" in pair for pair in options.arg):
        parser.error("give the policy as FILE.py:NAME, and each argument as --arg NAME=VALUE")
    arguments = dict(pair.split("=", 1) for pair in options.arg)
    sys.path.insert(0, str(Path.cwd()))
    del sys.argv[1:]
    faulthandler.enable()
    # A file that an argument names is known by its contents, wherever it lies.
    settings = {k: v for k, v in arguments.items() if not os.path.isfile(Path(v))}  # noqa: PTH113
    about = {"policy": Path(options.policy).name, "arguments": describe_arguments(settings)}
    try:
        place, name = options.policy.rsplit(":", 1)
        target, files = import_target(place, name)
        model = Model(target, typed_arguments(target, arguments), files)
        server = Server(model, about, options.host, options.port)
    except UsageError as error:
        sys.exit(f"error: {error}")
    except Exception as error:
        sys.exit("{1}error: {0}".format(*explain(error, secrets_among(arguments))))
    print(f"Serving {options.policy} at {server.url}", flush=True)
    with contextlib.suppress(KeyboardInterrupt):
        server.calls.run()


if __name__ == "__main__":
    main()
