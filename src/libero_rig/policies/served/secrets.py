"""The API key and the path of a server's URL, which are sent to the server and never shown."""

import os
from urllib.parse import SplitResult, unquote

from libero_rig._support.text import MIN_TOKEN_LENGTH, masked
from libero_rig.errors import InputError

KEY_VARIABLE = "LIBERO_RIG_API_KEY"
# A shorter part of a path is a word such as "v1" or "act", and is masked only with the whole path.
MIN_PART_LENGTH = 6
DEFAULT_PORTS = {"ws": 80, "http": 80, "wss": 443, "https": 443, "tcp": 5555}


class ServerUrl(SplitResult):
    """A server's URL. It prints as its scheme, host and port, because its path may hold a token."""

    @property
    def endpoint(self) -> tuple[str, int]:
        """The host and the port to connect to."""
        return self.hostname or "", self.port or DEFAULT_PORTS[self.scheme]

    def __str__(self) -> str:
        return f"{self.scheme}://{self.netloc}"

    def __repr__(self) -> str:
        return f"ServerUrl({str(self)!r})"


def api_key() -> str:
    """Return the key that servers are sent, or an empty string if there is none."""
    key = os.environ.get(KEY_VARIABLE, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"{KEY_VARIABLE} must be one line of ASCII. Set it to the key alone.")
    return key


def authorization(scheme: str) -> dict[str, str]:
    """Return the header for the API key, if any. A key such as `Basic x` names its own scheme."""
    key = api_key()
    return {"Authorization": key if " " in key else f"{scheme} {key}"} if key else {}


def without_secrets(text: str, url: ServerUrl) -> str:
    """Return a server's words without the API key, the URL's path or a token from that path."""
    paths = [url.path, unquote(url.path)]
    tokens = [part for path in paths for part in path.split("/") if len(part) >= MIN_PART_LENGTH]
    secrets = {"key": [api_key().split(" ", 1)[-1]], "path": paths + tokens}
    for values in secrets.values():
        # A server may cut a secret short.
        starts = [value for value in values if value[:MIN_TOKEN_LENGTH] in text]
        values += [value[:n] for value in starts for n in range(MIN_TOKEN_LENGTH, len(value))]
    return masked(text, secrets)
