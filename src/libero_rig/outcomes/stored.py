"""Finds the whole rows behind an episode table, which itself holds a byte for each episode."""

from contextlib import suppress
from functools import lru_cache
from operator import attrgetter

import numpy as np

from libero_rig.conditions import Condition
from libero_rig.errors import InputError
from libero_rig.outcomes.builder import RUN
from libero_rig.outcomes.table import Outcomes
from libero_rig.run.folder import RunFolder
from libero_rig.run.records import Row, row_after

_start_of = attrgetter("suite", "task", "start")


class StoredRows:
    """The scored rows of one of a table's policies, read a condition at a time as they are needed.

    A table of a CSV file has none, and nor has a folder that has gone since the table was read.
    """

    def __init__(self, outcomes: Outcomes, policy: str) -> None:
        self._outcomes, self._policy = outcomes, policy
        self.folders = run_folders(outcomes, policy)
        self._retractions = [found for folder in self.folders for found in folder.retractions()]
        self._whole: dict[Condition, list[Row]] = {}
        for row in outcomes.whole_rows.get(policy, ()):
            self._whole.setdefault(Condition(row.axis, row.level, row.variant), []).append(row)
        # Enough for nominal and the conditions at hand. A whole run's rows would take 100 MB.
        self.under = lru_cache(4)(self._under)

    def folder_of(self, row: Row) -> RunFolder | None:
        """Return the folder that holds this row's actions."""
        held = ((folder, folder.row(row.key)) for folder in self.folders)
        return next((folder for folder, own in held if own and own.digest == row.digest), None)

    def _under(self, condition: Condition, suites: tuple[str, ...]) -> list[Row]:
        rows = [row for row in self._whole.get(condition, ()) if row.suite in suites]
        if not condition.variant:
            # A folder may hold more than the table: it was run further, or for other tasks too.
            wanted = self._scored(condition)
            for database in (database for folder in self.folders for database in folder.databases):
                found = database.rows_under(condition, suites)
                rows += (row for row in found if _start_of(row) in wanted)
        if self._retractions:
            rows = [row_after(self._retractions, row) for row in rows]
        # Of an episode's copies, the first score stands.
        rows.sort(key=attrgetter("finished_at"), reverse=True)
        standing = {_start_of(row): row for row in rows if row.outcome != "error"}
        return [standing[key] for key in sorted(standing)]

    def _scored(self, condition: Condition) -> set[tuple[str, int, int]]:
        table = self._outcomes
        place = table.policies.index(self._policy), table.axes.index(condition.axis)
        found = np.argwhere(table.scored[*place, condition.level]).tolist()
        return {(table.suites[suite], task, start) for suite, task, start in found}


def run_folders(outcomes: Outcomes, policy: str) -> list[RunFolder]:
    """Return those of a policy's run folders that are still there. A table may outlive them."""
    folders = []
    paths = (s.path for s in outcomes.sources if s.kind == RUN and s.policy == policy)
    for path in dict.fromkeys(paths):
        with suppress(InputError, OSError):
            folders.append(RunFolder(path))
    return folders
