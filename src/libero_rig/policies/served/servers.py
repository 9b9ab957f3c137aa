"""The addresses of a policy's servers, and which of them gets the next episode."""

import contextlib
import hashlib
import itertools
import socket
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from urllib.parse import SplitResult, urlsplit

from filelock import FileLock, Timeout

from libero_rig.cache import cache_root
from libero_rig.errors import InputError, require_name
from libero_rig.policies.served.session import Greeting
from libero_rig.policies.served.wire import endpoint

POLL_S = 0.02


@dataclass(frozen=True)
class Server:
    url: SplitResult
    # None until the user or the server names them.
    suites: tuple[str, ...] | None
    greeting: Greeting | None = None
    exclusive: bool = False


def parse_server(text: str, schemes: Sequence[str], suites: Sequence[str]) -> Server:
    """From `[SUITE=]URL`."""
    if "@" in text or "?" in text:
        # The address is stored with the results and quoted in errors, so it must hold no secret.
        raise InputError("A server's address can't hold a password or a query. Use an SSH tunnel.")
    suite, _, address = text.strip().rpartition("=")
    example = f"Write it as {schemes[0]}://127.0.0.1:8000."
    try:
        url = urlsplit(address if "://" in address else f"{schemes[0]}://{address}")
        if not url.hostname or url.port == 0:
            raise ValueError("no host or port")
        url.hostname.encode("idna")
    except ValueError as error:
        raise InputError(f"{address!r} isn't an address ({error}). {example}") from error
    if url.scheme not in schemes:
        raise InputError(f"This model's server doesn't speak {url.scheme}://. {example}")
    named = (require_name("suite of this model", suite, suites),) if suite else None
    return Server(url._replace(path=url.path.rstrip("/"), fragment=""), named)


@contextlib.contextmanager
def claim(servers: Sequence[Server]) -> Iterator[Server]:
    """The server with the fewest of this machine's episodes; waits while all are taken.

    Places are file locks, so every worker and run sees them, and a crash frees them.
    """
    if len(servers) == 1 and not servers[0].exclusive:
        yield servers[0]
        return
    folder = cache_root() / "servers"
    folder.mkdir(parents=True, exist_ok=True)
    stems = [_lock_stem(server.url) for server in servers]
    shared = not all(server.exclusive for server in servers)
    for place in itertools.count() if shared else itertools.repeat(0):
        for server, stem in zip(servers, stems, strict=True):
            if place and server.exclusive:
                continue
            try:
                held = FileLock(folder / f"{stem}-{place}.lock", thread_local=False).acquire(0)
            except Timeout:
                continue
            with held:
                yield server
            return
        if not shared:
            time.sleep(POLL_S)


def _lock_stem(url: SplitResult) -> str:
    host, port = endpoint(url)
    with contextlib.suppress(OSError):
        host = socket.gethostbyname(host)
    # The cache may be shared by machines, each with a loopback of its own.
    if host.startswith("127.") or host in ("0.0.0.0", "::1"):
        host = socket.gethostname()
    return hashlib.sha256(f"{host}:{port}".encode()).hexdigest()[:16]
