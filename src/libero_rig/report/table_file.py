"""Reads a table of episodes, as another harness or a spreadsheet saved it."""

import csv
import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import TextIO

from libero_rig.analysis import COLUMNS
from libero_rig.analysis.outcomes import Tally, identifier
from libero_rig.errors import InputError, require_name
from libero_rig.report.terms import SCOPES, Terms
from libero_rig.suites import NOMINAL

SEPARATORS = ",;\t|"
MAX_LINES_ABOVE_HEADER = 20
MAX_LINE_LENGTH = 100_000
# Fifty policies' whole exports, with timings, take 1.6 GB.
MAX_FILE_BYTES = 2 * 10**9


@dataclass(frozen=True)
class Layout:
    """Where a table keeps our columns: under another name, or nowhere, with one value for all."""

    renamed: Mapping[str, str] = field(default_factory=dict)
    filled: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, renamed: Mapping[str, str], filled: Mapping[str, str]) -> "Layout":
        def checked(given: Mapping[str, str]) -> dict[str, str]:
            if not all(given.values()):
                raise InputError("A --column or --fill has no value. Write it as KEY=VALUE.")
            return {require_name("column", _name(key), COLUMNS): given[key] for key in given}

        return cls(checked(renamed), checked(filled))

    def place(self, column: str, header: list[str]) -> int | None:
        """Tables that use our own name for a column can be read beside those that don't."""
        for name in (_name(self.renamed.get(column, column)), column):
            if name in header:
                return header.index(name)
        return None

    def fill(self, column: str) -> str | None:
        all_nominal = _name(self.filled.get("axis", "")) == NOMINAL
        return self.filled.get(column, "0" if column == "level" and all_nominal else None)


def add_table(path: Path, layout: Layout, tally: Tally, terms: Terms) -> bool:
    """Add the table's episodes, and say whether it states its ladders."""
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is over {MAX_FILE_BYTES // 10**9} GB. Drop its other columns.")
    with path.open(encoding="utf-8-sig", newline="") as file:
        try:
            rest = _lines(file)
            top = [next(rest, "") for _ in range(MAX_LINES_ABOVE_HEADER + 1)]
            above, separator, header = _find_header(top, layout)
            places, constants = _places(path, header, layout)
            lines = itertools.chain(top[above + 1 :], rest)
            reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
            try:
                rows = _whole_rows(reader, header, constants)
                tally.add(_episodes(rows, header, places, partial(terms.declare, str(path))))
            except InputError as error:
                raise InputError(f"{path}, line {above + 1 + reader.line_num}: {error}") from None
        except UnicodeDecodeError:
            raise InputError(f"{path} isn't UTF-8 text. Save the table as CSV in UTF-8.") from None
        except csv.Error as error:
            raise InputError(f"Can't read {path}: {error}. Look for an unclosed quote.") from None
    return "ladders_digest" in header


def _lines(file: TextIO) -> Iterator[str]:
    while line := file.readline(MAX_LINE_LENGTH + 1):
        if len(line) > MAX_LINE_LENGTH:
            raise InputError(
                f"{file.name} has a line of over {MAX_LINE_LENGTH:,} characters. "
                "Give a table with one episode on each line."
            )
        yield line


def _find_header(top: list[str], layout: Layout) -> tuple[int, str, list[str]]:
    """The line and separator that name the most of our columns, and the names on it."""
    candidates = [
        (above, separator, [_name(cell) for cell in next(csv.reader([line], delimiter=separator))])
        for above, line in enumerate(top)
        for separator in SEPARATORS
    ]
    return max(
        candidates,
        key=lambda found: sum(layout.place(column, found[2]) is not None for column in COLUMNS),
    )


def _places(path: Path, header: list[str], layout: Layout) -> tuple[list[int], list[str]]:
    """Where each column is, in a row that has the constants added at its end."""
    places, absent = [], []
    constants: list[str] = []
    for column in COLUMNS:
        place, value = layout.place(column, header), layout.fill(column)
        if place is not None and header.count(header[place]) > 1:
            raise InputError(f"{path} has two columns named {header[place]!r}. Rename one.")
        if place is not None:
            places.append(place)
        elif value is not None:
            constants.insert(0, value)
            places.append(-len(constants))
        else:
            absent.append(layout.renamed.get(column, column))
    if absent:
        raise InputError(
            f"{path} has no column {', '.join(map(repr, absent))}. Name yours, as in "
            "--column policy=model, or give one value for all rows, as in --fill axis=nominal."
        )
    return places, constants


def _whole_rows(
    rows: Iterator[list[str]], header: list[str], constants: list[str]
) -> Iterator[list[str]]:
    """The rows that aren't blank, with the constants at their ends."""
    size, named = len(header), max(index + 1 for index, name in enumerate(header) if name)
    for row in rows:
        if len(row) != size or not row[0].strip():
            if not "".join(row).strip():
                continue
            if len(row) < named or "".join(row[size:]).strip():
                raise InputError(f"The row has {len(row)} fields and the header {size}. Mend it.")
        yield row + constants if constants else row


def _episodes(
    rows: Iterator[list[str]], header: list[str], places: list[int], declare: Callable[..., None]
) -> Iterator[tuple[str, ...]]:
    """The benchmark's episodes in the order of `COLUMNS`, declaring each new set of terms."""
    stated = [term for term in SCOPES if term in header]
    episode, terms_of = itemgetter(*places), itemgetter(*places[:2], *map(header.index, stated))
    variant = header.index("variant") if "variant" in header and stated else None
    seen = set()
    for row in rows:
        # In an export, a variant is a study's own condition, outside the benchmark.
        if variant is not None and row[variant].strip():
            continue
        if (terms := terms_of(row)) not in seen:
            seen.add(terms)
            declare(*terms[:2], dict(zip(stated, terms[2:], strict=True)))
        yield episode(row)


def _name(cell: str) -> str:
    return identifier(cell.strip().strip('"'))
