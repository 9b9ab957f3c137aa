"""What `tolerance` prints and writes."""

import math
from collections.abc import Iterator
from typing import Any

from rich.console import RenderableType
from rich.text import Text

from libero_rig._support.text import printable
from libero_rig.analysis.phrases import with_interval
from libero_rig.analysis.verdicts import BREAKS, HOLDS, MIN_NOMINAL, UNKNOWN
from libero_rig.report import headline
from libero_rig.report.advice import UNSEEN_CAUSES
from libero_rig.report.terminal import text_table
from libero_rig.studies.tolerance import BreakingPoint, Tolerances


def tolerances_summary(found: Tolerances) -> Iterator[RenderableType]:
    """Yield where the policy holds and breaks under each fault, with the estimate between."""
    rows: list[list[str | int]] = [
        [f"{p.scale.kind.axis} {p.scale.side}", _text(p) + _estimate(p), p.episodes]
        for p in found.points
    ]
    yield Text.assemble((printable(found.policy), "bold"), f": {found.episodes:,} episodes")
    yield f"Success with no fault: {with_interval(found.nominal)}"
    yield text_table(["Fault", "Verdict, and breaking point (95% interval)", "Episodes"], rows)
    if found.nominal.most < MIN_NOMINAL:
        yield "\n- ".join(["Check the wiring. Likely causes:", *UNSEEN_CAUSES])
        return
    yield Text(headline.rule(found.share), "dim")
    if any(_verdict(point) == UNKNOWN for point in found.points):
        yield "To learn more, repeat the command with a larger `per_task`, or with more suites."


def tolerances_data(found: Tolerances) -> dict[str, Any]:
    """Return the findings as plain values. A size is its fault's fields, or None."""

    def described(point: BreakingPoint) -> dict[str, Any]:
        size = point.size
        sizes = {"at": size.value, "low": size.low, "high": size.high} if size else {}
        sizes |= {"holds_at": point.holds_at, "breaks_at": point.breaks_at}
        return (
            {"axis": point.scale.kind.axis, "side": point.scale.side, "verdict": _verdict(point)}
            | dict.fromkeys(("at", "low", "high", "holds_at", "breaks_at"))
            | {name: point.scale.magnitudes(s) for name, s in sizes.items() if s and s < math.inf}
            | {"text": _text(point), "episodes": point.episodes}
        )

    return vars(found) | {"points": list(map(described, found.points))}


def _verdict(point: BreakingPoint) -> str:
    if point.size is None:
        return "fails at nominal"
    if point.breaks_at:
        return "breaks at once" if point.size.value == 0 else BREAKS
    return "never breaks" if point.size.low == math.inf else UNKNOWN


def _text(point: BreakingPoint) -> str:
    if point.size is None:
        return "already fails at nominal"
    ends = {HOLDS: point.holds_at, BREAKS: point.breaks_at}
    parts = [f"{verdict} at {_label(point, size)}" for verdict, size in ends.items() if size]
    if _verdict(point) == UNKNOWN:
        parts.append(f"beyond that, {UNKNOWN}" if parts else UNKNOWN)
    return "; ".join(parts)


def _estimate(point: BreakingPoint) -> str:
    if not (size := point.size):
        return ""
    value, low, high = (_label(point, end) for end in (size.value, size.low, size.high))
    return f"\n{value}" + f" ({low} to {high})" * (low != high)


def _label(point: BreakingPoint, size: float) -> str:
    if 0 < size < math.inf:
        return point.scale.label(size).replace("σ ", "")
    return f"{'past' if size else 'short of'} {_label(point, point.scale.sizes[-bool(size)])}"
