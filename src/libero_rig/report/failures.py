"""The report's answer to "why?": each size's causes and offsets, and clips of the worst."""

from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from typing import Any, NamedTuple

from rich.console import RenderableType
from rich.text import Text

from libero_rig._support.host import usable_cores
from libero_rig._support.progress import status
from libero_rig.analysis.accounts import Accounts
from libero_rig.analysis.failures import Breakdown, breakdown
from libero_rig.analysis.verdicts import SizeVerdict
from libero_rig.conditions import Condition
from libero_rig.report import failure_words, words
from libero_rig.report.clips import Clip, clip_of, typical_failure
from libero_rig.report.failure_rows import FailureRows, gravest, in_turn
from libero_rig.report.view import View

CLIPS_A_POLICY, CLIPS_A_PAGE = 3, 9
# Fewer episodes than this are gone through sooner than a worker starts.
LARGE_RUN = 50_000


class Line(NamedTuple):
    """One row of a table of failures. With no size, it is the nominal rig's."""

    size: SizeVerdict | None
    name: str
    found: Breakdown


class FailureReport:
    """Why the policies of these views fail. Nothing is read or simulated until it is asked for.

    Up to `max_replays` episodes stored without a cause are simulated again: by default a few.
    """

    words = failure_words

    def __init__(self, views: Sequence[View], max_replays: int | None = None) -> None:
        self._views, self.rows = views, FailureRows(views, max_replays)
        self._lines: dict[tuple[View, SizeVerdict | None], Line] = {}
        self._nominal = cache(lambda view: Accounts(self.rows.explained(view, None)))

    @cached_property
    def views(self) -> list[View]:
        """The views that have their episodes in full, as one of a CSV file doesn't."""
        stored = self.rows.stored
        return [v for v in self._views if any(stored(v, size) for size in (None, *v.sizes))]

    def work_ahead(self) -> None:
        """Work out the line of every size on all cores, if there are several large runs."""
        large = [view for view in self.views if view.count.scored >= LARGE_RUN]
        left = [v for v in large if (v, None) not in self._lines and not self.rows.needs_replays(v)]
        if len(left) > 2 and (workers := min(len(left), usable_cores())) > 1:
            from libero_rig.execution.pool import parallel_map

            for view, lines in parallel_map(_lines_of, left, workers=workers, label="Summing up"):
                self._lines |= {(view, line.size): line for line in lines}

    def sentence(self, view: View, size: SizeVerdict | None = None) -> str:
        """Say how the episodes of a size fail, or those with no fault. It may be empty."""
        found = self._line(view, size).found
        if size is None:
            return failure_words.summary(found)
        return failure_words.summary(found, f"At {size.size}" if size.size else "On this rig")

    def sentences(self, view: View, size: SizeVerdict) -> list[str]:
        """Say how a harmful fault's episodes fail, on each side of nominal on which it breaks."""
        texts = []
        for own in _quoted(view, size):
            # An offset that the mildest size leaves in doubt may be plain at a harsher one.
            side = view.faults[own.axis][own.side]
            for other in side[side.index(own) :]:
                if offsets := failure_words.offsets(self._line(view, other).found):
                    break
            further = f"At {other.size}, {offsets[0]}." if offsets and other != own else ""
            texts.append(" ".join(filter(None, [self.sentence(view, own), further])))
        return [text for text in texts if text]

    def lines(self, view: View, *, every_size: bool = False) -> list[Line]:
        """Return the nominal rig's line, and one for each side of each fault that has failures.

        A fault is shown at the size that the headline quotes, or else where it fails most often.
        """
        sizes: list[SizeVerdict | None] = [None]
        quoted = [own for size in view.worst for own in _quoted(view, size)]
        for own in (own for sides in view.faults.values() for own in sides.values() if own):
            worst = min(own, key=lambda size: (size not in quoted, size.rate.most))
            sizes += own if every_size else [worst] * (worst.rate.most < 1)
        return [line for size in sizes if (line := self._line(view, size)).found.episodes]

    def clips(self, view: View) -> Iterator[tuple[Line, Clip]]:
        """Yield a typical failure for each of the view's worst faults that can be shown here."""
        for size in (size for own, size in self._filmed if own is view):
            nominal = {row.key: row for row in self.rows.explained(view, None)}
            if row := typical_failure(self.rows.explained(view, size), nominal):
                line, twin = self._line(view, size), nominal.get(row.key.nominal) if size else None
                with status("Replaying a typical failure"):
                    clip = clip_of(self.rows.of_policy(view.policy), row, twin)
                if clip:
                    yield line, clip

    def terminal(self, view: View) -> list[RenderableType]:
        """Return the view's table of causes and its steady offsets, if any cause is known."""
        from libero_rig.report.terminal import new_table

        lines = self.lines(view)
        if not any(line.found.explained for line in lines):
            has_failures = any(line.found.failures for line in lines)
            return [Text(advice)] if has_failures and (advice := self.rows.advice(view)) else []
        table = new_table(
            "Why it fails", "Failed", "Commonest cause", "Against no fault", "Progress"
        )
        table.padding, notes = (0, 1, 0, 0), []
        told = [own for size in gravest(view) if size for own in _quoted(view, size)]
        for size, name, found in lines:
            first = next(iter(found.causes), None)
            cells = [
                name,
                words.unbroken(f"{found.failures:,} of {found.episodes:,}"),
                f"{first.failures:,} {failure_words.CAUSES[first.cause][0]}" if first else "",
                words.unbroken(failure_words.change(first.rate if first else None)),
                f"{words.percent(found.progress.mean.value)}%" if found.progress else "",
            ]
            table.add_row(*map(Text, cells))
            said = self.sentence(view, size) if size in told else ""
            if remarks := " ".join(r for r in failure_words.remarks(found) if r not in said):
                notes.append(f"{name}: {remarks}")
        legend = (
            "Against no fault: how many more of 100 episodes end that way (95% interval). "
            "Progress: how far the episodes got, on average."
        )
        notes = [legend] * any(line.size for line in lines) + [*notes, self.rows.advice(view)]
        return [Text(), table, *(Text(note) for note in notes if note)]

    def data(self) -> list[dict[str, Any]]:
        """Return every number, with an entry for each policy, fault and size."""
        return [about | vars(found) for about, found in self.every_size()]

    def every_size(self) -> Iterator[tuple[dict[str, Any], Breakdown]]:
        """Yield each policy's breakdown at each size, with the columns that say which it is."""
        self.work_ahead()
        for view in self._views:
            about = {"policy": view.policy, "suite": view.suite, "rig": view.verdicts.evidence.rig}
            for size, _, found in self.lines(view, every_size=True):
                axis, level, _ = size.condition if size else Condition()
                sized = {"side": size.side if size else "", "size": size.size if size else ""}
                yield about | {"axis": axis, "level": level} | sized, found

    def _line(self, view: View, size: SizeVerdict | None) -> Line:
        if (view, size) not in self._lines:
            self._lines[view, size] = self._line_of(view, size)
        return self._lines[view, size]

    def _line_of(self, view: View, size: SizeVerdict | None) -> Line:
        if size is None:
            return Line(None, "No fault", breakdown(self._nominal(view)))
        name = ", ".join(filter(None, [view.title(size.axis), words.unbroken(size.size)]))
        own = Accounts(self.rows.explained(view, size))
        return Line(size, name, breakdown(own, self._nominal(view)))

    @cached_property
    def _filmed(self) -> list[tuple[View, SizeVerdict | None]]:
        """Each view's worst fault gets a clip before any view's second does."""
        filmed: list[tuple[View, SizeVerdict | None]] = []
        for view, size in in_turn([(view, size) for size in gravest(view)] for view in self.views):
            if sum(other.policy == view.policy for other, _ in filmed) < CLIPS_A_POLICY:
                filmed.append((view, size))
        return filmed[:CLIPS_A_PAGE]


def _lines_of(view: View) -> list[Line]:
    return FailureReport([view], max_replays=0).lines(view, every_size=True)


def _quoted(view: View, size: SizeVerdict) -> list[SizeVerdict]:
    return view.breaks(size.axis) or [size]
