"""The episodes behind each size of a report, with the causes that older folders get by replay."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property
from itertools import chain, islice, zip_longest
from numbers import Integral
from pathlib import Path
from typing import TypeVar

from libero_rig.analysis.verdicts import SizeVerdict
from libero_rig.conditions import Condition
from libero_rig.errors import InputError
from libero_rig.outcomes.stored import StoredRows
from libero_rig.report.view import WORST_SHOWN, View
from libero_rig.run.folder import RunFolder
from libero_rig.run.records import Row
from libero_rig.studies.failures import Replays, count_without_accounts

T = TypeVar("T")

# How many episodes of older folders a report simulates again, unless it is told otherwise.
REPLAYS = 48


class FailureRows:
    """Gives the scored rows of a view's size, or with None for the size, of its nominal rig."""

    def __init__(self, views: Sequence[View], max_replays: int | None) -> None:
        if max_replays is not None and not (isinstance(max_replays, Integral) and max_replays >= 0):
            raise InputError(
                f"`max_replays` can't be {max_replays!r}. Give a whole number from 0 up."
            )
        self._views, self._max_replays = views, max_replays
        self.of_policy = cache(lambda policy: StoredRows(views[0].outcomes, policy))

    def stored(self, view: View, size: SizeVerdict | None) -> list[Row]:
        """Return the rows as they are stored."""
        rows = self.of_policy(view.policy).under(
            size.condition if size else Condition(), view.suites
        )
        if size is None or size.parity is None:
            return rows
        return [row for row in rows if size.takes(row.start)]

    def explained(self, view: View, size: SizeVerdict | None) -> list[Row]:
        """Return the rows with all that replays have added to them."""
        rows = self.stored(view, size)
        for replays in self._replays_of(view):
            rows = replays.all_explained(rows)
        return rows

    def advice(self, view: View) -> str:
        """Say how to get the causes that a view's episodes still lack, if any do."""
        sizes = (None, *view.sizes) if self._replays_of(view) else ()
        if all(row.progress is not None for size in sizes for row in self.explained(view, size)):
            return ""
        lacking = sum(self._lacking_counts.values())
        advice = f"`libero-rig report --max-replays {lacking}` replays them all, once."
        if (self._max_replays or 0) >= lacking:
            advice = "They can't be replayed here, and `verify` says why."
        return f"Some episodes were stored without their causes and offsets. {advice}"

    def needs_replays(self, view: View) -> bool:
        """Return whether any of the view's folders was stored without causes."""
        return bool(self._replays_of(view))

    def _replays_of(self, view: View) -> list[Replays]:
        paths = (folder.path for folder in self.of_policy(view.policy).folders)
        return [self._replays[path] for path in paths if path in self._replays]

    @cached_property
    def _lacking_counts(self) -> dict[RunFolder, int]:
        policies = dict.fromkeys(view.policy for view in self._views)
        folders = (folder for policy in policies for folder in self.of_policy(policy).folders)
        return {folder: count_without_accounts(folder) for folder in folders}

    @cached_property
    def _replays(self) -> dict[Path, Replays]:
        """Those of the folders that lack causes, once the chosen episodes are replayed."""
        older = {folder.path: Replays(folder) for folder, n in self._lacking_counts.items() if n}
        chosen: dict[Path, list[Row]] = {path: [] for path in older}
        limit = REPLAYS if self._max_replays is None else self._max_replays
        for policy, row in islice(self._lacking(), limit if older else 0):
            if (folder := self.of_policy(policy).folder_of(row)) and folder.path in chosen:
                chosen[folder.path].append(row)
        for path, rows in chosen.items():
            older[path].replay(rows, may_download=self._max_replays is not None)
        return older

    def _lacking(self) -> Iterator[tuple[str, Row]]:
        seen = set()
        for view, row in self._by_worth():
            if row.progress is None and (view.policy, row.key) not in seen:
                seen.add((view.policy, row.key))
                yield view.policy, row

    def _by_worth(self) -> Iterator[tuple[View, Row]]:
        """Yield the worst faults' failures, each with its twin; other failures; then the rest."""

        def failures(view: View, size: SizeVerdict | None) -> list[tuple[View, Row]]:
            failed = (row for row in self.stored(view, size) if not row.success)
            return [(view, row) for row in sorted(failed, key=lambda row: row.start)]

        views = self._views
        nominal = {view: {row.key: row for row in self.stored(view, None)} for view in views}
        for view, row in in_turn(failures(own, size) for own in views for size in gravest(own)):
            yield from ((view, each) for each in (row, nominal[view].get(row.key.nominal)) if each)
        every = [(view, size) for view in views for size in (None, *view.sizes)]
        yield from in_turn(failures(*pair) for pair in every)
        yield from ((view, row) for view, size in every for row in self.stored(view, size))


def gravest(view: View) -> Sequence[SizeVerdict | None]:
    """Return the sizes that the headline quotes, or None for nominal if the policy fails there."""
    return [None] if view.is_miswired else view.worst[:WORST_SHOWN]


def in_turn(groups: Iterable[Iterable[T]]) -> Iterator[T]:
    """Yield the first of each group, then the second of each, and so on."""
    return (item for item in chain.from_iterable(zip_longest(*groups)) if item is not None)
