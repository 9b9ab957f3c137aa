"""One spelling for each name and number, whatever a person or a spreadsheet made of it."""

import re
import unicodedata
from contextlib import suppress
from typing import Any


def policy_name(value: Any) -> str:
    """Return a name without stray spaces, or the quote that keeps a spreadsheet from running it."""
    name = unicodedata.normalize("NFC", " ".join(str(value).split()))
    return re.sub(r"^'(?=[-=+@])", "", name)


def folded(name: str) -> str:
    """Return a form that is equal for names that a reader would take for one."""
    return unicodedata.normalize("NFKC", name).casefold().rstrip(".")


def natural_order(name: str) -> list[str]:
    """Return a key that sorts "step-750" before "step-1500"."""
    return [re.sub(r"[0-9]+", lambda number: number[0].zfill(20), name), name]


def identifier(value: Any) -> str:
    """Return a name as we spell it: "LIBERO-Goal" is "libero_goal"."""
    return re.sub(r"[-\s]", "_", str(value).strip().lower())


def suite_name(value: Any) -> str:
    """Return a suite's name as we spell it. Papers call `libero_10` LIBERO-Long."""
    name = identifier(value)
    return "libero_10" if name == "libero_long" else name


def whole_number(value: Any) -> Any:
    """Return a whole number, also as a spreadsheet writes it, and anything else as it came."""
    with suppress(ValueError):
        if (number := float(str(value).replace(",", "."))).is_integer():
            return int(number)
    return value
