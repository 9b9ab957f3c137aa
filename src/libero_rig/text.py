"""Text from users, files and servers, made safe for the place where it is shown."""

import unicodedata

# Some scripts can't be spelled without these.
_JOINERS = "\u200c\u200d"


def printable(text: str) -> str:
    """Without the control characters that steer a terminal, break a row or spoil XML."""
    if text.isprintable():
        return text
    return "".join(
        "\ufffd" if unicodedata.category(c)[0] == "C" and c not in _JOINERS else c for c in text
    )


def one_line(text: object, limit: int = 500) -> str:
    return printable(" ".join(str(text)[: 4 * limit].split())[:limit])


def for_spreadsheet(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell
