"""Reading the small files that people write, and replacing a file whole."""

import re
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from libero_rig.errors import InputError
from libero_rig.text import one_line

MAX_TOML_LENGTH = 64 * 1024
# Ours go three deep. Python's parser takes time and memory by the square of a key's depth.
MAX_TOML_DEPTH = 100


def read_toml(path: Path, advice: str) -> dict[str, Any]:
    """`advice` ends the message if the file can't be read."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_TOML_LENGTH + 1)
        if len(text) > MAX_TOML_LENGTH:
            raise ValueError(f"it is over {MAX_TOML_LENGTH // 1024} KB")
        if re.search(rf"(\.[^.\n]+){{{MAX_TOML_DEPTH}}}", text):
            raise ValueError(f"a key has over {MAX_TOML_DEPTH} parts")
        return tomllib.loads(text)
    except RecursionError:
        raise InputError(f"Can't read {path}: it is nested too deeply. {advice}") from None
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise InputError(f"Can't read {path}: {one_line(cause, 200)}. {advice}") from error


def with_lower_keys(table: dict[str, Any]) -> dict[str, Any]:
    lowered = {}
    for key, value in table.items():
        if key.lower() in lowered:
            raise InputError(f"{key!r:.80} stands twice, in different letter case. Keep one.")
        lowered[key.lower()] = value
    return lowered


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Say which file an error is about."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A file to write in place of `path`, which is left as it was unless the block ends well."""
    if path.is_symlink() or (path.exists() and not path.is_file()):
        # Such as /dev/stdout, which a rename would destroy.
        yield path
        return
    draft = path.with_name(f".{path.stem}.partial{path.suffix}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_whole(path: Path, content: bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(content)


def readable_json(value: Any) -> bytes:
    """Indented, with NumPy's values as plain ones."""
    compact = msgspec.json.encode(value, enc_hook=lambda array: array.tolist())
    return msgspec.json.format(compact, indent=1) + b"\n"
