"""The errors that users see."""

import difflib
import re
from collections.abc import Collection
from numbers import Integral

MAX_COUNT = 100_000


class RigError(Exception):
    """The base of libero-rig's own errors. Its message is one line: the cause, then the fix."""


class InputError(RigError, ValueError):
    """A name, value or file that can't be used as given."""


def require_name(kind: str, name: object, known: Collection[str]) -> str:
    """Return `name` if it is known; otherwise raise with the nearest match and the choices."""
    if isinstance(name, str) and name in known:
        return name
    hint = _hint(str(name)[:80].lower(), known)
    raise InputError(f"Unknown {kind} {name!r:.80}.{hint} Choose from: {', '.join(known)}.")


def _hint(name: str, known: Collection[str]) -> str:
    if any(choice.startswith("libero_") for choice in known):
        # Spelling misleads here: the nearest to libero_long is libero_goal, another suite.
        short = re.sub(r"libero|no.?noops|[\W_]", "", name)
        if short.startswith("long") or difflib.get_close_matches(short, ["long"], cutoff=0.75):
            return " LIBERO-Long is named 'libero_10'."
        if short == "100":
            return " LIBERO-100 is 'libero_90' and 'libero_10'."
        if short == "90":
            return " LIBERO-90 is named 'libero_90'." if "libero_90" in known else ""
    nearest = difflib.get_close_matches(name, list(known), n=1)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""


def require_index(kind: str, value: object, allowed: range) -> int:
    """Return `value` if it is a whole number in `allowed`."""
    if isinstance(value, Integral) and int(value) in allowed:
        return int(value)
    raise InputError(
        f"There is no {kind} {value!r:.80}. Give a whole number from {allowed[0]} to {allowed[-1]}."
    )


def require_type(kind: type | tuple[type, ...], wanted: str, /, **values: object) -> None:
    """Raise, naming the parameter, unless each value is of this kind or was not given."""
    for parameter, value in values.items():
        if value is not None and not isinstance(value, kind):
            raise InputError(f"`{parameter}` can't be {value!r:.80}. Give {wanted}.")


def require_count(parameter: str, value: int | None) -> int | None:
    """Return a parameter's value if it is a whole number from 1 up, or was not given."""
    if value is not None and not (isinstance(value, Integral) and 1 <= int(value) <= MAX_COUNT):
        raise InputError(
            f"`{parameter}` can't be {value!r}. Give a whole number from 1 to {MAX_COUNT:,}."
        )
    return value
