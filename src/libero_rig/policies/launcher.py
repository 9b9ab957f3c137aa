"""Serve a Python policy to libero-rig from the policy's own environment.

    python rig_launcher.py FILE.py:NAME [--arg NAME=VALUE] [--port 8000]

This one file needs Python 3.8 or later and NumPy. libero-rig loads policies with it too, so a
policy behaves the same in both places. `GET /` describes the policy, `POST /` is a query, and a
connection is an episode.
"""

from __future__ import annotations

import argparse
import contextlib
import functools
import importlib
import inspect
import json
import math
import queue
import sys
import threading
import traceback
import types
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import numpy as np

PROTOCOL = 1
# What a policy may declare about itself, as attributes.
DECLARATIONS = ("absolute", "cameras", "image_size", "suites")
BATCH_SIZE = 16
MAX_REQUEST_BYTES = 64 * 2**20


class UsageError(Exception):
    """The policy can't be loaded as it was named."""


def import_target(place: str, name: str, text: bytes | None = None) -> Any:
    """`name` from the module `place`, or from the file `place`, whose `text` may be given."""
    if place.endswith(".py"):
        path = Path(place).expanduser().absolute()
        module = types.ModuleType(f"libero_rig_policy_{path.stem}")
        module.__file__ = str(path)
        # As when the file is run, its neighbours can be imported.
        sys.path.insert(0, str(path.parent))
        sys.modules[module.__name__] = module
        code = compile(path.read_bytes() if text is None else text, path, "exec", dont_inherit=True)
        exec(code, vars(module))
    else:
        module = importlib.import_module(place)
    if not hasattr(module, name):
        own = [k for k, v in vars(module).items() if getattr(v, "__module__", 0) == module.__name__]
        raise UsageError(f"{place} has no {name!r}. It defines: {', '.join(own) or 'nothing'}.")
    return getattr(module, name)


def typed_arguments(target: Any, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Text that reads as JSON becomes that value, unless its parameter is a `str`."""
    if not (callable(target) or hasattr(target, "act") or hasattr(target, "act_batch")):
        raise UsageError(f"A {type(target).__name__} is no policy. Name a function or a class.")
    if not (inspect.isclass(target) or inspect.isroutine(target)):
        if arguments:
            raise UsageError("This policy is already built, so it takes no --arg. Name its class.")
        return {}
    signature = inspect.signature(target)
    observation = () if inspect.isclass(target) else (None,)
    try:
        signature.bind(*observation, **arguments)
    except TypeError as error:
        raise UsageError(
            f"Can't call {target.__name__}{signature}: {error}. A function takes the observation "
            "first; give each other value as --arg NAME=VALUE."
        ) from error
    return {key: _typed(text, signature.parameters.get(key)) for key, text in arguments.items()}


def _typed(text: Any, parameter: inspect.Parameter | None) -> Any:
    if parameter and (parameter.annotation in (str, "str") or isinstance(parameter.default, str)):
        return text
    try:
        return json.loads({"True": "true", "False": "false", "None": "null"}.get(text, text))
    except (TypeError, ValueError):
        return text


def declarations(target: Any) -> dict[str, Any]:
    return {key: getattr(target, key) for key in DECLARATIONS if hasattr(target, key)}


def describe(error: BaseException) -> str:
    """One line: the exception, and where it was raised."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    place = "" if frame.filename == __file__ else f" ({Path(frame.filename).name}:{frame.lineno})"
    return " ".join(f"{type(error).__name__}: {error}{place}".split())


class Batcher:
    """Gathers calls from many threads, for the one thread that is in `run`."""

    def __init__(self, run_batch: Callable[[list[Any]], Any], size: int) -> None:
        self._run_batch, self._size = run_batch, size
        self._waiting: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def __call__(self, item: Any) -> Any:
        future: Future[Any] = Future()
        self._waiting.put((item, future))
        return future.result()

    def run(self) -> None:
        stopped = False
        while not stopped:
            # Calls pile up while the last batch runs, so there is no need to wait for more.
            batch = [self._waiting.get()]
            while len(batch) < self._size and not self._waiting.empty():
                batch.append(self._waiting.get())
            stopped = None in batch
            if calls := [call for call in batch if call]:
                self._answer(*map(list, zip(*calls)))

    def stop(self) -> None:
        self._waiting.put(None)

    def _answer(self, items: list[Any], futures: list[Future[Any]]) -> None:
        try:
            results = list(self._run_batch(items))
            if len(results) != len(items):
                raise ValueError(f"{len(results)} replies to a batch of {len(items)}")
        except (Exception, SystemExit) as error:
            for future in futures:
                future.set_exception(error)
        else:
            for index, future in enumerate(futures):
                future.set_result(results[index])


class Model:
    """A loaded policy, which hands each episode a function from an observation to actions."""

    def __init__(self, target: Any, arguments: Mapping[str, Any]) -> None:
        self._batched, self._resets = hasattr(target, "act_batch"), hasattr(target, "reset")
        if self._batched and self._resets:
            raise UsageError("A batch mixes episodes, so `act_batch` can't go with `reset`.")
        bound = functools.partial(target, **arguments) if arguments else target
        policy = bound() if inspect.isclass(target) else bound
        if not (self._batched or callable(policy) or hasattr(policy, "act")):
            raise UsageError("The policy's class needs a method `act(observation)`.")
        self.declared = declarations(policy if inspect.isclass(target) else target)
        self.batch_size = getattr(policy, "batch_size", BATCH_SIZE) if self._batched else 1
        self._build = bound if inspect.isclass(target) and not self._batched else None
        # Whether an episode needs an instance to itself.
        self.stateful = self._resets or self._build is not None
        self._idle: list[Any] = [policy]
        self._turn = threading.Lock()
        self._batcher: Batcher | None = None

    def on_one_thread(self) -> Batcher:
        """Leave every call to the thread that runs the result: frameworks keep state per thread."""
        run_batch = self._idle[0].act_batch if self._batched else lambda calls: [calls[0]()]
        self._batcher = Batcher(run_batch, self.batch_size)
        return self._batcher

    @contextlib.contextmanager
    def episode(self) -> Iterator[Callable[[Any], Any]]:
        if self._batched:
            yield self._batcher or (lambda observation: self._idle[0].act_batch([observation])[0])
            return
        # Episodes take turns where a second instance can't be had, or may not fit on the GPU.
        takes_turns = self.stateful and (self._batcher or not self._build)
        with self._turn if takes_turns else contextlib.nullcontext():
            policy = self._call(self._take)
            act: Any = getattr(policy, "act", policy)
            try:
                yield lambda observation: self._call(functools.partial(act, observation))
            finally:
                # With no `reset`, only a new instance is sure to remember nothing.
                if self._build and self._resets:
                    self._idle.append(policy)
                policy = act = None

    def _take(self) -> Any:
        try:
            policy = self._idle.pop() if self._build else self._idle[0]
        except IndexError:
            policy = self._build()  # type: ignore[misc]
        if self._resets:
            policy.reset()
        return policy

    def _call(self, function: Callable[[], Any]) -> Any:
        return self._batcher(function) if self._batcher else function()


def pack(message: Mapping[str, Any]) -> bytes:
    """A line of JSON, then the bytes of each array."""
    arrays = {key: value for key, value in message.items() if isinstance(value, np.ndarray)}
    header = {
        "values": {key: value for key, value in message.items() if key not in arrays},
        "arrays": [(key, array.dtype.str, array.shape) for key, array in arrays.items()],
    }
    return b"".join([json.dumps(header).encode(), b"\n", *(a.tobytes() for a in arrays.values())])


def unpack(body: bytes) -> dict[str, Any]:
    offset = body.index(b"\n") + 1
    header = json.loads(body[:offset])
    message = dict(header["values"])
    for key, dtype, shape in header["arrays"]:
        message[key] = np.frombuffer(body, dtype, math.prod(shape), offset).reshape(shape).copy()
        offset += message[key].nbytes
    return message


class Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, model: Model, about: Mapping[str, Any], host: str, port: int) -> None:
        super().__init__((host, port), _Episode)
        self.model, self.calls = model, model.on_one_thread()
        self.url = f"http://{host}:{self.server_port}"
        self.greeting = {
            "launcher": PROTOCOL,
            "about": about,
            "declared": model.declared,
            "batch_size": model.batch_size,
            "exclusive": model.stateful,
        }
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()


class _Episode(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    # A client that vanished must not hold the model for ever.
    timeout = 3600
    server: Server

    def handle(self) -> None:
        self._act: Callable[[Any], Any] | None = None
        with contextlib.suppress(ConnectionError), contextlib.ExitStack() as self._open:
            super().handle()

    def do_GET(self) -> None:
        self._reply(200, pack(self.server.greeting))

    def do_POST(self) -> None:
        try:
            length = int(self.headers.get("Content-Length", 0))
            if not 0 < length <= MAX_REQUEST_BYTES:
                raise ValueError(f"a request must have 1 to {MAX_REQUEST_BYTES} bytes")
            observation = unpack(self.rfile.read(length))
            self._act = self._act or self._open.enter_context(self.server.model.episode())
            reply = self._act(observation)
            status, body = 200, pack({"actions": np.asarray(reply, dtype=float)})
        except (Exception, SystemExit) as error:
            traceback.print_exc()
            status, body, self.close_connection = 500, describe(error).encode(), True
        self._reply(status, body)

    def _reply(self, status: int, body: bytes) -> None:
        self.send_response_only(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def main() -> None:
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
    try:
        target = import_target(*options.policy.rsplit(":", 1))
        model = Model(target, typed_arguments(target, arguments))
        about = {"policy": Path(options.policy).name, "arguments": arguments}
        server = Server(model, about, options.host, options.port)
    except (UsageError, OSError) as error:
        sys.exit(f"error: {error}")
    print(f"Serving {options.policy} at {server.url}", flush=True)
    with contextlib.suppress(KeyboardInterrupt):
        server.calls.run()


if __name__ == "__main__":
    main()
