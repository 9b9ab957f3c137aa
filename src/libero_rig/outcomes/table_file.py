"""Reads a table of episodes, as another harness or a spreadsheet saved it."""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple, TextIO

from libero_rig.errors import InputError
from libero_rig.outcomes.builder import COLUMNS, TABLE, Source, TableBuilder
from libero_rig.outcomes.layout import OPTIONAL_COLUMNS, TableLayout, column_name
from libero_rig.outcomes.spelling import policy_name
from libero_rig.outcomes.table_rows import episodes

SEPARATORS = ",;\t|"
MAX_LINES_ABOVE_HEADER = 20
MAX_LINE_LENGTH = 100_000
# Fifty policies' whole exports, with timings, take 1.6 GB.
MAX_FILE_BYTES = 2 * 10**9
UNSTATED = "It doesn't state its ladders, so those of this report are assumed."


class _Header(NamedTuple):
    """A line that names columns."""

    lines_above: int
    separator: str
    names: list[str]


def add_table(builder: TableBuilder, path: Path, layout: TableLayout, name: str | None) -> None:
    """Add a CSV file's episodes, under `name` if one is given."""
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is over {MAX_FILE_BYTES // 10**9} GB. Drop its other columns.")
    with path.open(encoding="utf-8", newline="") as file:
        try:
            states_ladders = _Reader(builder, path, layout, name).add(file)
        except UnicodeDecodeError:
            raise InputError(f"{path} isn't UTF-8 text. Save the table as CSV in UTF-8.") from None
        except csv.Error as error:
            raise InputError(f"Can't read {path}: {error}. Look for an unclosed quote.") from None
    builder.credit(Source(str(path), TABLE, {} if states_ladders else {"Terms": UNSTATED}))


class _Reader:
    """Reads one file, which may hold several tables end to end, each under its own header."""

    def __init__(
        self, builder: TableBuilder, path: Path, layout: TableLayout, name: str | None
    ) -> None:
        self.builder, self.path, self.layout, self.name = builder, path, layout, name
        self.next_header: _Header | None = None
        self.own_names: set[str] = set()

    def add(self, file: TextIO) -> bool:
        """Add the episodes, and return whether every table states its ladders."""
        rest = _lines(file)
        top = [next(rest, "") for _ in range(MAX_LINES_ABOVE_HEADER + 1)]
        if not "".join(top).strip():
            raise InputError(f"{self.path} is empty. Save the table of episodes again.")
        header = self.next_header = self._find_header(top)
        above, stated = header.lines_above + 1, True
        lines = itertools.chain(top[above:], rest)
        while self.next_header:
            header, self.next_header = self.next_header, None
            places, constants = self._places(header.names)
            reader = csv.reader(lines, delimiter=header.separator, skipinitialspace=True)
            rows = self._whole_rows(reader, header, places, constants)
            for column, value in self.layout.filled.items():
                if places[column] >= 0:
                    rows = self._as_filled(rows, column, places[column], value)
            found = episodes(rows, header.names, places, self._declare)
            named = found if self.name is None else ((self.name, *e[1:]) for e in found)
            try:
                self.builder.add(named)
            except InputError as error:
                raise InputError(f"{self.path}, line {above + reader.line_num}: {error}") from None
            above += reader.line_num
            stated &= "ladders_digest" in header.names
        return stated

    def _declare(self, policy: str, suite: str, stated: Mapping[str, object]) -> None:
        self.own_names.add(policy_name(policy))
        if self.name is not None and len(self.own_names) > 1:
            raise InputError(f"Can't call several policies {self.name!r}. Leave the name out.")
        self.builder.pooling.declare(str(self.path), self.name or policy, suite, stated)

    def _named(self, names: list[str]) -> int:
        return sum(self.layout.place(column, names) is not None for column in COLUMNS)

    def _find_header(self, lines: Iterable[str]) -> _Header:
        """The line and separator that name the most of our columns."""
        candidates = (
            _Header(above, mark, list(map(column_name, next(csv.reader([line], delimiter=mark)))))
            for above, line in enumerate(lines)
            for mark in SEPARATORS
        )
        return max(candidates, key=lambda header: self._named(header.names))

    def _places(self, header: list[str]) -> tuple[dict[str, int], list[str]]:
        """Where each column is, in a row that has the constants added at its end."""
        places, absent, layout = {}, [], self.layout
        constants: list[str] = []
        for column in COLUMNS + OPTIONAL_COLUMNS:
            place, value = layout.place(column, header), layout.fill(column)
            value = value or (self.name if column == "policy" else None)
            if place is not None and header.count(header[place]) > 1:
                raise InputError(
                    f"{self.path} has two columns named {header[place]!r}. Rename one."
                )
            if place is not None:
                places[column] = place
                if header[place] == column_name(layout.renamed.get(column, "")):
                    layout.used.add(("column", column))
            elif value is not None:
                constants.insert(0, value)
                places[column] = -len(constants)
                layout.used.add(("fill", column))
            elif column in COLUMNS:
                absent.append(layout.renamed.get(column, column))
        if absent:
            raise InputError(
                f"{self.path} has no column {', '.join(map(repr, absent))}. Name yours, as in "
                "`columns` policy=model, or give one value for all rows, as in `fill` axis=nominal."
            )
        return places, constants

    def _whole_rows(
        self,
        rows: Iterator[list[str]],
        header: _Header,
        places: dict[str, int],
        constants: list[str],
    ) -> Iterator[list[str]]:
        """The rows up to the next header that aren't blank, with the constants at their ends."""
        size = len(header.names)
        named = max((index + 1 for index, name in enumerate(header.names) if name), default=0)
        # A header has no number here, so only a row with a new value needs a closer look.
        probe = next((places[c] for c in ("start", "task", "success") if places[c] >= 0), 0)
        seen, enough = set(), max(min(3, self._named(header.names)), 1)
        for row in rows:
            if len(row) != size or row[probe] not in seen or not row[0].strip():
                if not "".join(row).strip():
                    continue
                if len(row) != size or row[probe] not in seen:
                    found = self._find_header([re.sub("[\r\n]", " ", header.separator.join(row))])
                    if self._named(found.names) >= enough:
                        self.next_header = found
                        return
                if len(row) < named or "".join(row[size:]).strip():
                    raise InputError(
                        f"The row has {len(row)} fields and the header {size}. Mend it."
                    )
                if row[probe].strip():
                    seen.add(row[probe])
            yield row + constants if constants else row

    def _as_filled(
        self, rows: Iterator[list[str]], column: str, place: int, value: str
    ) -> Iterator[list[str]]:
        """A `fill` of a column that the table has is harmless if the two agree."""
        values = set()
        for row in rows:
            values.add(row[place])
            yield row
        if set(map(column_name, values)) == {column_name(value)}:
            self.layout.used.add(("fill", column))


def _lines(file: TextIO) -> Iterator[str]:
    while line := file.readline(MAX_LINE_LENGTH + 1):
        if len(line) > MAX_LINE_LENGTH:
            raise InputError(
                f"{file.name} has a line of over {MAX_LINE_LENGTH:,} characters. "
                "Give a table with one episode on each line."
            )
        # Each of the files that were joined may begin with a byte-order mark.
        yield line.removeprefix("\ufeff")
