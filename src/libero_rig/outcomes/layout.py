"""Where a table from another harness keeps our columns."""

from collections.abc import Mapping

from libero_rig.errors import InputError, require_name
from libero_rig.outcomes.builder import COLUMNS
from libero_rig.outcomes.spelling import identifier
from libero_rig.suites import NOMINAL

# A table may have these, which tell of its time limit.
OPTIONAL_COLUMNS = ("steps", "max_steps")


class TableLayout:
    """Where a table keeps our columns: under another name, or nowhere, with one value for all."""

    def __init__(self, renamed: Mapping[str, str], filled: Mapping[str, str]) -> None:
        if "" in (*renamed.values(), *filled.values()):
            raise InputError("A `columns` or `fill` has no value. Write it as KEY=VALUE.")
        known = COLUMNS + OPTIONAL_COLUMNS
        self.renamed, self.filled = (
            {require_name("column", column_name(key), known): str(given[key]) for key in given}
            for given in (renamed, filled)
        )
        # Each option and column that has applied to some table.
        self.used: set[tuple[str, str]] = set()

    def place(self, column: str, header: list[str]) -> int | None:
        """Return a column's index in a header, under the user's name for it or else our own."""
        for name in (column_name(self.renamed.get(column, column)), column):
            if name in header:
                return header.index(name)
        return None

    def fill(self, column: str) -> str | None:
        """Return the value of a column that a table lacks, if one was given."""
        all_nominal = column_name(self.filled.get("axis", "")) == NOMINAL
        return self.filled.get(column, "0" if column == "level" and all_nominal else None)

    def require_used(self) -> None:
        """Refuse an option that applied to no table, since the user meant something else."""
        for column, name in self.renamed.items():
            if ("column", column) not in self.used:
                raise InputError(
                    f"No table has the column {name!r} of `columns` {column}={name}. "
                    "Mend its spelling, or leave it out."
                )
        for column, value in self.filled.items():
            if ("fill", column) not in self.used:
                raise InputError(
                    f"Can't use `fill` {column}={value}: every source has its own {column}. "
                    f"Leave it out{', and name a source as NAME=SOURCE' * (column == 'policy')}."
                )


def column_name(cell: str) -> str:
    """Return a header's cell as we spell it."""
    return identifier(cell.strip().strip('"'))
