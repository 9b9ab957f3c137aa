"""Estimates as a reader sees them."""

import math

from libero_rig.analysis.rates import Rate
from libero_rig.analysis.samples import Bounds, Estimate

# A ratio's upper limit beyond this tells a reader nothing but that few episodes ran.
MAX_RATIO_SHOWN = 10


def settled(value: float) -> float:
    """Return a rate without the noise of summing, which could round one tie two ways."""
    return round(float(value), 9)


def percentage(value: float, bounds: Bounds | None = None, digits: int = 1) -> str:
    """Return a rate as "62.0%", or as "55.0–70.0%" where errors leave only its bounds."""
    value, bounds = settled(value), bounds and (bounds[0], settled(bounds[1]))
    if not bounds:
        return f"{value:.{digits}%}"
    if math.isinf(bounds[1]):
        return f"{value:.{digits}%} or more"
    return f"{100 * value:.{digits}f}–{bounds[1]:.{digits}%}"


def with_interval(found: Estimate | Rate, digits: int = 1) -> str:
    """Return a rate or its bounds, and then its interval."""
    value = percentage(found.rate if isinstance(found, Rate) else found.value, found.bounds, digits)
    return f"{value} {limits(found, digits)}"


def limits(found: Estimate | Rate, digits: int = 1) -> str:
    """Return a rate's interval in percent, in brackets."""
    high = "or more" if found.high > MAX_RATIO_SHOWN else f"to {100 * found.high:.{digits}f}"
    return f"({100 * found.low:.{digits}f} {high})"


def signed(value: float, digits: int = 1) -> str:
    """Return a difference of rates in points, with its sign even if it rounds to zero."""
    return f"{round(100 * (settled(value) + 0), digits):+.{digits}f}".replace("-", "−")


def points(gap: Estimate, digits: int = 1) -> str:
    """Return a difference or its bounds, and then its interval."""
    low, high = signed(gap.low, digits), signed(gap.high, digits)
    value = " to ".join(signed(part, digits) for part in gap.bounds or [gap.value])
    return f"{value} ({low} to {high})"
