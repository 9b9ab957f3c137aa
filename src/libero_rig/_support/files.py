"""Reading the small files that people write, and replacing a file whole."""

import errno
import os
import re
import secrets
import stat
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from libero_rig._support.text import one_line
from libero_rig.errors import InputError

MAX_TEXT_LENGTH = 64 * 1024
# Ours go three deep. Python's parser takes time and memory by the square of a key's depth.
MAX_TOML_DEPTH = 100
MAX_LINKS = 40


def read_small_text(path: Path) -> str:
    """Return a UTF-8 file's text, or raise ValueError with the cause for which it can't be read."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_TEXT_LENGTH + 1)
    except OSError as error:
        raise ValueError(error.strerror) from error
    if len(text) > MAX_TEXT_LENGTH:
        raise ValueError(f"it is over {MAX_TEXT_LENGTH // 1024} KB")
    return text


def read_toml(path: Path, advice: str) -> dict[str, Any]:
    """Return a small TOML file's tables. If it can't be read, `advice` ends the message."""
    try:
        text = read_small_text(path)
        if re.search(rf"(\.[^.\n]+){{{MAX_TOML_DEPTH}}}", text):
            raise ValueError(f"a key has over {MAX_TOML_DEPTH} parts")
        return tomllib.loads(text)
    except RecursionError:
        raise InputError(f"Can't read {path}: it is nested too deeply. {advice}") from None
    except ValueError as error:
        raise InputError(f"Can't read {path}: {one_line(error, 200)}. {advice}") from error


def with_lower_keys(table: dict[str, Any]) -> dict[str, Any]:
    """Return the table with its keys in lower case, and refuse two that then agree."""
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


def _is_stream(path: Path) -> bool:
    """Whether the path is a pipe, a device or an open descriptor, which a rename would destroy."""
    if path.exists() and not path.is_file():
        return True
    # /dev/stdout leads to a plain file when the shell redirects it, and the shell holds that open.
    for _ in range(MAX_LINKS):
        if re.fullmatch(r"/dev/fd|/proc/.+/fd", os.path.realpath(path.parent)):
            return True
        if not path.is_symlink():
            return False
        path = path.parent / path.readlink()
    raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), str(path))


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a draft that replaces `path` if the block ends well, and leave `path` alone otherwise.

    A link is followed and kept, and so is an existing file's mode. A stream is yielded itself.
    """
    if _is_stream(path):
        yield path
        return
    target = Path(os.path.realpath(path))
    # Some writers choose their format by the suffix.
    draft = target.with_name(f".{target.stem[:40]}.{secrets.token_hex(4)}.partial{path.suffix}")
    try:
        mode = stat.S_IMODE(target.stat().st_mode) if target.exists() else None
        # The draft of a private file is private from the start.
        draft.touch(0o666 if mode is None else mode | 0o600, exist_ok=False)
        yield draft
        # A network file system may not report a full disk until the data is flushed.
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        if mode is not None:
            # Some file systems have no modes.
            with suppress(PermissionError):
                draft.chmod(mode)
        draft.replace(target)
    except OSError as error:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        if error.filename == str(draft) or (is_full and not error.filename):
            error.filename = str(path)
        raise
    finally:
        with suppress(OSError):
            draft.unlink()


def write_whole(path: Path, content: bytes) -> None:
    """Write the file whole, or leave it as it was."""
    with replacing(path) as draft:
        draft.write_bytes(content)
