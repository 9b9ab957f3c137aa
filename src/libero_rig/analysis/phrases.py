"""Estimates as a reader sees them."""

from libero_rig.analysis.rates import Rate
from libero_rig.analysis.samples import Estimate


def with_interval(found: Estimate | Rate, digits: int = 1) -> str:
    value = found.rate if isinstance(found, Rate) else found.value
    return f"{value:.{digits}%} ({100 * found.low:.{digits}f} to {100 * found.high:.{digits}f})"


def signed(value: float, digits: int = 1) -> str:
    """A difference of rates, in points."""
    return f"{round(100 * value, digits) + 0:+.{digits}f}".replace("-", "−")


def points(gap: Estimate, digits: int = 1) -> str:
    value, low, high = (signed(part, digits) for part in (gap.value, gap.low, gap.high))
    return f"{value} ({low} to {high})"
